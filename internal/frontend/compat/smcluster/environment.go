package smcluster

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/option"
	"github.com/muster-hpc/muster/internal/node/taskenv"
)

// findEnvironment returns the script that the user has named, or else the one in the WORKDIR, or "".
func (w Workdir) findEnvironment(named []string) (string, error) {
	if len(named) > 0 && named[0] != "" {
		script, err := filepath.Abs(named[0])
		if err != nil {
			return "", err
		}
		_, err = os.Stat(script)
		return script, err
	}
	for _, name := range []string{"env.sh", "spark-env.sh"} {
		if _, err := os.Stat(w.file(name)); err == nil {
			return w.file(name), nil
		}
	}
	return "", nil
}

// source returns the lines that source the script. They keep it from seeing the shell's own arguments, which go to
// sm_next. Its status is passed over, as it is only that of its last line.
func (s *Startup) source() string {
	lines := "export SM_WORKDIR=" + text.ShellJoin(string(s.Workdir)) + "\nsm_next=(\"$@\"); set --\n"
	if s.environment != "" {
		lines += "source " + text.ShellJoin(s.environment) + "\n"
	}
	return lines + "set +eu\n"
}

// checkEnvironment refuses a script that bash cannot read.
func (s *Startup) checkEnvironment() error {
	if s.environment == "" {
		return nil
	}
	script, err := os.ReadFile(s.environment)
	if err != nil {
		return err
	}
	isForWindows := bytes.ContainsAny(script, "\r\x00") || bytes.HasPrefix(script, []byte("\uFEFF"))
	if isForWindows {
		return fmt.Errorf("%s was saved for Windows, and bash would misread it: convert it with dos2unix", s.environment)
	}
	if out, err := exec.Command("bash", "-O", "extglob", "-n", s.environment).CombinedOutput(); err != nil {
		return errors.New(cmp.Or(strings.TrimSpace(string(out)), err.Error()))
	}
	return nil
}

// readSettings has bash source the script, and then print the variables that matter.
func (s *Startup) readSettings() (taskenv.Variables, error) {
	// The output goes to files, since a daemon that the script starts would keep a pipe open.
	stdout, err := os.CreateTemp("", "muster-")
	if err != nil {
		return nil, err
	}
	defer closeAndRemove(stdout)
	stderr, err := os.CreateTemp("", "muster-")
	if err != nil {
		return nil, err
	}
	defer closeAndRemove(stderr)

	// Descriptor 3 is the real standard output, which the script does not get.
	const printVariables = `for name in "${!SM_@}" SPARK_MASTER_PORT SPARK_HOME SPARK_CONF_DIR JAVA_HOME; do
	 printf '%s=%s\0' "$name" "${!name}" >&3; done`
	bash := exec.Command("bash", "-c", "exec 3>&1 >&2\n{ "+s.source()+"} 3>&-\n"+printVariables)
	bash.Stdout = stdout
	bash.Stderr = stderr
	if err := bash.Start(); err != nil {
		return nil, err
	}
	// The variables show whether it came to its end, whatever its status.
	_ = bash.Wait()
	variables, _ := os.ReadFile(stdout.Name())
	if len(variables) == 0 {
		messages, _ := os.ReadFile(stderr.Name())
		lastLines := strings.Join(text.LastLines(string(messages), 5), "\n")
		return nil, fmt.Errorf("%s has ended its shell (%s)\n%s", s.environment, bash.ProcessState, lastLines)
	}
	return taskenv.Parse(strings.Split(string(variables), "\x00")), nil
}

func closeAndRemove(file *os.File) {
	_ = file.Close()
	_ = os.Remove(file.Name())
}

// numberVariables are those that hold a number, with the least that each may be.
var numberVariables = []struct {
	name  string
	least int
}{
	{"SM_WORKER_COUNT", 1},
	{"SM_WORKER_CORES", 1},
	{"SM_WORKER_MEMORY", 1},
	{"SM_MASTER_MEMORY", 1},
	{"SM_MEMORY_MARGIN", 0},
	{"SPARK_MASTER_PORT", 1},
}

func (s *Startup) checkSettings() error {
	for _, variable := range numberVariables {
		value := s.settings[variable.name]
		if value == "" {
			continue
		}
		if _, err := option.Count(variable.least)(value); err != nil {
			return fmt.Errorf("%s: %w", variable.name, err)
		}
	}
	if s.number("SPARK_MASTER_PORT") > math.MaxUint16 {
		return errors.New("SPARK_MASTER_PORT: it must be at most 65535")
	}
	return nil
}

// number is 0 for a variable that is not set.
func (s *Startup) number(name string) int {
	n, _ := strconv.Atoi(strings.TrimSpace(s.settings[name]))
	return n
}
