package framework

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
)

func isOnPath(program string) bool {
	_, err := exec.LookPath(program)
	return err == nil
}

func isSparkHome(dir string) bool {
	return dir != "" && exists(dir+"/bin/spark-class") && exists(dir+"/jars")
}

// sparkHome finds Spark by SPARK_HOME, else by spark-submit, else by Python's pyspark.
func sparkHome() (string, error) {
	if home := os.Getenv("SPARK_HOME"); home != "" {
		if !isSparkHome(home) {
			return "", &MissingError{"Spark", fmt.Sprintf("SPARK_HOME is %s, which has no bin/spark-class and jars", home)}
		}
		return home, nil
	}
	if home := homeOfSparkSubmit(); isSparkHome(home) {
		return home, nil
	}
	const find = "import importlib.util as u; print(u.find_spec('pyspark').submodule_search_locations[0], end='')"
	for _, python := range []string{os.Getenv("PYSPARK_PYTHON"), "python3", "python"} {
		if home, _ := exec.Command(python, "-c", find).Output(); isSparkHome(string(home)) {
			return string(home), nil
		}
	}
	return "", &MissingError{"Spark", "set SPARK_HOME, or activate an environment that has pyspark"}
}

// homeOfSparkSubmit returns the folder above the one that really holds spark-submit, or "".
func homeOfSparkSubmit() string {
	onPath, err := exec.LookPath("spark-submit")
	if err != nil {
		return ""
	}
	submit, err := filepath.EvalSymlinks(onPath)
	if err != nil {
		return ""
	}
	return filepath.Dir(filepath.Dir(submit))
}

// checkJava leaves the question to Spark if the user's spark-env.sh may say where Java is.
func checkJava(userFolder string) error {
	script, _ := os.ReadFile(filepath.Join(userFolder, sparkEnv))
	if regexp.MustCompile(`(?m)^[^#\n]*(JAVA_HOME|PATH|module|source)`).Match(script) {
		return nil
	}
	home := os.Getenv("JAVA_HOME")
	if home != "" && !exists(home+"/bin/java") {
		return &MissingError{"Java", fmt.Sprintf("JAVA_HOME is %s, which has no bin/java", home)}
	}
	if home == "" && !isOnPath("java") {
		return &MissingError{"Java", "Spark needs it, so set JAVA_HOME or put java on PATH"}
	}
	return nil
}
