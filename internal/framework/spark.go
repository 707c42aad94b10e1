package framework

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"unicode/utf16"

	"github.com/muster-hpc/muster/internal/base/disk"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
)

func init() { register("spark", spark{}) }

// spark is a standalone cluster. It starts the classes directly, as pip's pyspark lacks the scripts that do.
type spark struct{}

// leastExecutorMiB is a little over what an executor refuses to start with.
const leastExecutorMiB = 512

func (spark) Memory() (head, driver, worker int64) { return 512, 1536, leastExecutorMiB }

func (spark) NewSecret() ([]byte, error) { return []byte(rand.Text() + rand.Text()), nil }

func isSparkHome(dir string) bool {
	return dir != "" && exists(dir+"/bin/spark-class") && exists(dir+"/jars")
}

func sparkHome() (string, error) {
	if home := os.Getenv("SPARK_HOME"); home != "" && !isSparkHome(home) {
		return "", &MissingError{"Spark", fmt.Sprintf("SPARK_HOME is %s, which has no bin/spark-class and jars", home)}
	} else if home != "" {
		return home, nil
	}
	if submit, err := exec.LookPath("spark-submit"); err == nil {
		if submit, err = filepath.EvalSymlinks(submit); err == nil && isSparkHome(filepath.Dir(filepath.Dir(submit))) {
			return filepath.Dir(filepath.Dir(submit)), nil
		}
	}
	const find = "import importlib.util as u; print(u.find_spec('pyspark').submodule_search_locations[0], end='')"
	for _, python := range []string{os.Getenv("PYSPARK_PYTHON"), "python3", "python"} {
		if home, _ := exec.Command(python, "-c", find).Output(); isSparkHome(string(home)) {
			return string(home), nil
		}
	}
	return "", &MissingError{"Spark", "set SPARK_HOME, or activate an environment that has pyspark"}
}

// checkJava leaves the question to Spark if the user's spark-env.sh may say where it is.
func checkJava(conf string) error {
	home := os.Getenv("JAVA_HOME")
	script, _ := os.ReadFile(filepath.Join(conf, sparkEnv))
	if regexp.MustCompile(`(?m)^[^#\n]*(JAVA_HOME|PATH|module|source)`).Match(script) {
		return nil
	}
	if home != "" && !exists(home+"/bin/java") {
		return &MissingError{"Java", fmt.Sprintf("JAVA_HOME is %s, which has no bin/java", home)}
	}
	if _, err := exec.LookPath("java"); err != nil && home == "" {
		return &MissingError{"Java", "Spark needs it, so set JAVA_HOME or put java on PATH"}
	}
	return nil
}

const (
	sparkDefaults = "spark-defaults.conf"
	sparkEnv      = "spark-env.sh"
	// originLink leads from a folder that configure has made to the user's own.
	originLink = "muster-origin"
)

// userConf returns the user's folder of settings, and its spark-defaults.conf.
func userConf(home string) (folder, defaults string, err error) {
	if folder = os.Getenv("SPARK_CONF_DIR"); folder == "" && home != "" {
		folder = filepath.Join(home, "conf")
	}
	if origin, err := os.Readlink(filepath.Join(folder, originLink)); err == nil {
		folder = origin
	}
	// This one does not exist, and gives a link that leads nowhere.
	if folder, err = filepath.Abs(cmp.Or(folder, os.DevNull)); err != nil {
		return "", "", err
	}
	content, err := os.ReadFile(filepath.Join(folder, sparkDefaults))
	if errors.Is(err, fs.ErrPermission) {
		return "", "", err
	}
	// Java would take a byte-order mark for part of the first key.
	return folder, strings.TrimPrefix(string(content), "\uFEFF"), nil
}

func sets(defaults, key string) bool {
	return regexp.MustCompile(`(?m)^[ \t]*` + regexp.QuoteMeta(key) + `[\s=:]`).MatchString(defaults)
}

// property writes a line as java.util.Properties reads it.
func property(key, value string) string {
	var line strings.Builder
	for _, unit := range utf16.Encode([]rune(value)) {
		if unit < ' ' || unit > '~' || unit == '\\' {
			fmt.Fprintf(&line, `\u%04x`, unit)
		} else {
			line.WriteByte(byte(unit))
		}
	}
	return key + " " + line.String() + "\n"
}

// configure makes a folder of settings: the user's, with suggestions before them and what must hold after, since
// the last line for a key counts. The secret is in that file, and so in no command line.
func (k spark) configure(s Location, home, suggested, imposed string) (env []string, err error) {
	origin, own, err := userConf(home)
	folder := filepath.Join(s.Folder, "spark-conf")
	if err = cmp.Or(err, os.MkdirAll(folder, 0o700)); err != nil {
		return nil, err
	}
	entries, _ := os.ReadDir(origin)
	for _, entry := range entries {
		if entry.Name() != sparkDefaults && entry.Name() != sparkEnv {
			_ = os.Symlink(filepath.Join(origin, entry.Name()), filepath.Join(folder, entry.Name()))
		}
	}
	_ = os.Symlink(origin, filepath.Join(folder, originLink))
	imposed += property("spark.master", s.Head.Address)
	if len(s.Secret) > 0 {
		pages, err := k.protectPages(s)
		if err != nil {
			return nil, err
		}
		imposed = pages + imposed + property("spark.authenticate", "true") + property("spark.authenticate.secret", string(s.Secret))
	}
	env = []string{"SPARK_CONF_DIR=" + folder}
	if home != "" {
		env = append(env, "SPARK_HOME="+home)
	}
	if s.Address != "" {
		env = append(env, "SPARK_LOCAL_IP="+s.Address, "SPARK_LOCAL_HOSTNAME="+s.Address)
	}
	// Spark sources the user's script again, which could lead it away from these settings, and so from the secret.
	if script := filepath.Join(origin, sparkEnv); exists(script) {
		lines := ". " + text.ShellJoin(script) + "\n" + text.Exports(env)
		if err := disk.Replace(filepath.Join(folder, sparkEnv), strings.NewReader(lines), 0o600); err != nil {
			return nil, err
		}
	}
	if s.Scratch && os.Getenv("SPARK_LOCAL_DIRS") == "" && !sets(own, "spark.local.dir") {
		env = append(env, "SPARK_LOCAL_DIRS="+s.Folder)
	}
	// The blank line ends a last line of the user's that has a backslash.
	return env, disk.Replace(filepath.Join(folder, sparkDefaults), strings.NewReader(suggested+own+"\n\n"+imposed), 0o600)
}

func (k spark) daemon(s Location, imposed, class string, words ...string) (Command, error) {
	home, err := sparkHome()
	if err != nil {
		return Command{}, err
	}
	origin, _, err := userConf(home)
	if err = cmp.Or(err, checkJava(origin)); err != nil {
		return Command{}, err
	}
	plainPort := s.SparePort
	if len(s.Secret) > 0 {
		imposed += property("spark.ssl.standalone.port", s.SparePort)
		plainPort = "0"
	}
	// Neither the REST port nor the pages' buttons ask for the secret.
	env, err := k.configure(s, home, "", imposed+property("spark.master.rest.enabled", "false")+property("spark.ui.killEnabled", "false"))
	start := []string{home + "/bin/spark-class", "org.apache.spark.deploy." + class, "--host", s.Address, "--port", s.Port, "--webui-port", plainPort}
	return Command{Words: append(start, words...), Env: append(env, "TMPDIR="+s.Folder)}, err
}

func (k spark) Head(s Location) (Command, *pb.ClusterNotice, error) {
	s.Head = &pb.ClusterNotice{Address: s.url("spark", s.Port), Dashboard: s.dashboard()}
	// It would move to the next port, where nobody looks for it.
	command, err := k.daemon(s, property("spark.port.maxRetries", "0"), "master.Master")
	return command, s.Head, err
}

func (k spark) Worker(s Location) (Command, error) {
	return k.daemon(s, "", "worker.Worker",
		"--cores", fmt.Sprint(s.Cores), "--memory", fmt.Sprintf("%dm", s.MemoryMiB), "--work-dir", filepath.Join(s.Folder, "work"), s.Head.Address)
}

// Client works without Spark too: the command may bring its own.
func (k spark) Client(s Location) ([]string, error) {
	home, _ := sparkHome()
	_, own, _ := userConf(home)
	suggested := ""
	// Spark's own default of 1g wastes a large worker, and waits for ever on a small one. A quarter is left for Python
	// and for Java itself.
	if least := s.Head.LeastMemoryMib; least > 0 {
		heap := max(least*3/4, min(least, leastExecutorMiB))
		if sets(own, "spark.executor.cores") {
			heap = min(heap, 1024)
		}
		suggested = property("spark.executor.memory", fmt.Sprintf("%dm", heap))
	}
	if s.Scratch && !strings.ContainsAny(s.Folder, `"\`) {
		suggested += property("spark.driver.defaultJavaOptions", `-Djava.io.tmpdir="`+s.Folder+`"`)
	}
	env, err := k.configure(s, home, suggested, "")
	if _, absent := exec.LookPath("spark-submit"); absent != nil && home != "" {
		env = append(env, "PATH="+os.Getenv("PATH")+":"+home+"/bin")
	}
	return env, err
}

func (spark) Survey(ctx context.Context, pages Pages, dashboard string) (workers int, leastMemoryMiB int64, err error) {
	var master struct {
		Status  string
		Workers []struct {
			State  string
			Memory int64
		}
	}
	if err = pages.getJSON(ctx, dashboard+"/json/", &master); err == nil && master.Status != "ALIVE" {
		err = fmt.Errorf("the master is %s", master.Status)
	}
	for _, worker := range master.Workers {
		if worker.State == "ALIVE" {
			workers, leastMemoryMiB = workers+1, min(cmp.Or(leastMemoryMiB, worker.Memory), worker.Memory)
		}
	}
	return workers, leastMemoryMiB, err
}
