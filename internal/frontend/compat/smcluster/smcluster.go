// Package smcluster reads the arguments, variables and files of the script sm_cluster as a Spark cluster.
package smcluster

import (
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
	"github.com/muster-hpc/muster/internal/framework/cluster"
	"github.com/muster-hpc/muster/internal/model/option"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/node/clustertask"
	"github.com/muster-hpc/muster/internal/node/taskenv"
)

// Variables is the part of the help that lists them.
const Variables = `  SM_EXECUTE         a shell command to run against the cluster; its status is the exit code
  SM_WORKER_COUNT    the most nodes that run a worker (default: all)
  SM_WORKER_CORES    cores of each worker (default: its node's)
  SM_WORKER_MEMORY   MB of each worker (default: its node's, less the master's on that one)
  SM_MASTER_MEMORY   MB of the master's heap (default 4096)
  SM_MEMORY_MARGIN   MB to leave out of each worker's default
  SM_VERBOSE         if not empty, print the master's and workers' logs
  SPARK_MASTER_PORT  the master's port (default: 7077 if it is free)
`

const defaultMasterMiB = 4096

// Startup is what `startup` asks for.
type Startup struct {
	Workdir
	Verbose bool
	// environment is the script that every process sources, or "".
	environment string
	settings    taskenv.Variables
}

// Parse reads WORKDIR [ENVIRONMENT], and the variables as that script leaves them.
func Parse(arguments []string) (*Startup, error) {
	if len(arguments) < 1 || len(arguments) > 2 || arguments[0] == "" {
		return nil, errors.New("startup takes a WORKDIR, and may take an ENVIRONMENT script")
	}
	folder, err := filepath.Abs(arguments[0])
	s := &Startup{Workdir: Workdir(folder)}
	if err = cmp.Or(err, s.findEnvironment(arguments[1:])); err == nil {
		err = os.MkdirAll(folder, 0o777)
	}
	if err == nil {
		err = s.readSettings()
	}
	return s, err
}

func (s *Startup) findEnvironment(named []string) (err error) {
	if len(named) > 0 && named[0] != "" {
		if s.environment, err = filepath.Abs(named[0]); err == nil {
			_, err = os.Stat(s.environment)
		}
		return err
	}
	for _, name := range []string{"env.sh", "spark-env.sh"} {
		if _, err := os.Stat(s.file(name)); err == nil {
			s.environment = s.file(name)
			break
		}
	}
	return nil
}

// source keeps the script from seeing the shell's own arguments. Its status is only that of its last line.
func (s *Startup) source() string {
	lines := "export SM_WORKDIR=" + text.ShellJoin(string(s.Workdir)) + "\nsm_next=(\"$@\"); set --\n"
	if s.environment != "" {
		lines += "source " + text.ShellJoin(s.environment) + "\n"
	}
	return lines + "set +eu\n"
}

func (s *Startup) checkEnvironment() error {
	if s.environment == "" {
		return nil
	}
	script, err := os.ReadFile(s.environment)
	switch content := string(script); {
	case err != nil:
		return err
	case strings.Contains(content, "\r") || strings.HasPrefix(content, "\uFEFF") || strings.Contains(content, "\x00"):
		return fmt.Errorf("%s was saved for Windows, and bash would misread it: convert it with dos2unix", s.environment)
	}
	if out, err := exec.Command("bash", "-O", "extglob", "-n", s.environment).CombinedOutput(); err != nil {
		return errors.New(cmp.Or(strings.TrimSpace(string(out)), err.Error()))
	}
	return nil
}

// counts are the variables that hold a number, with the least that each may be.
var counts = []struct {
	name  string
	least int
}{{"SM_WORKER_COUNT", 1}, {"SM_WORKER_CORES", 1}, {"SM_WORKER_MEMORY", 1}, {"SM_MASTER_MEMORY", 1}, {"SM_MEMORY_MARGIN", 0}, {"SPARK_MASTER_PORT", 1}}

func (s *Startup) readSettings() error {
	if err := s.checkEnvironment(); err != nil {
		return err
	}
	const report = `for name in "${!SM_@}" SPARK_MASTER_PORT SPARK_HOME SPARK_CONF_DIR JAVA_HOME; do
	 printf '%s=%s\0' "$name" "${!name}" >&3; done`
	probe := exec.Command("bash", "-c", "exec 3>&1 >&2\n{ "+s.source()+"} 3>&-\n"+report)
	// Files, since a daemon that the script starts would keep a pipe open.
	out, errOut := os.CreateTemp("", "muster-")
	messages, errMessages := os.CreateTemp("", "muster-")
	if err := cmp.Or(errOut, errMessages); err != nil {
		return err
	}
	defer func() {
		_ = errors.Join(out.Close(), messages.Close(), os.Remove(out.Name()), os.Remove(messages.Name()))
	}()
	probe.Stdout, probe.Stderr = out, messages
	if err := probe.Run(); probe.ProcessState == nil {
		return err
	}
	reported, _ := os.ReadFile(out.Name())
	if said, _ := os.ReadFile(messages.Name()); len(reported) == 0 {
		return fmt.Errorf("%s has ended its shell (%s)\n%s", s.environment, probe.ProcessState, strings.Join(text.LastLines(string(said), 5), "\n"))
	}
	s.settings = taskenv.Parse(strings.Split(string(reported), "\x00"))
	for _, count := range counts {
		if _, err := option.Count(count.least)(s.settings[count.name]); err != nil && s.settings[count.name] != "" {
			return fmt.Errorf("%s: %w", count.name, err)
		}
	}
	if s.number("SPARK_MASTER_PORT") > math.MaxUint16 {
		return errors.New("SPARK_MASTER_PORT: it must be at most 65535")
	}
	s.Verbose = s.settings["SM_VERBOSE"] != ""
	return nil
}

func (s *Startup) number(name string) int {
	n, _ := strconv.Atoi(strings.TrimSpace(s.settings[name]))
	return n
}

// Executes reports whether there is a command to run against the cluster.
func (s *Startup) Executes() bool { return s.settings["SM_EXECUTE"] != "" }

// Returns reports whether startup leaves the cluster running, where it would otherwise wait for its end.
func (s *Startup) Returns(system string) bool { return system == "cobalt" && !s.Executes() }

// setup follows the ENVIRONMENT on each node, and turns the variables that hold there into muster's.
const setup = `case $MUSTER_ROLE in
head)
	export SPARK_DAEMON_MEMORY=${SM_MASTER_MEMORY:-$sm_master_memory}m MUSTER_PORT=${SPARK_MASTER_PORT:-$MUSTER_PORT}
	[[ $SPARK_MASTER_PORT ]] || export ` + clustertask.PreferredPort + `=7077
	exec "${sm_next[@]}"
	;;
worker)
	export MUSTER_CPUS=${SM_WORKER_CORES:-${sm_cpus_per_task:-$MUSTER_CPUS}} MUSTER_MEM=${SM_WORKER_MEMORY:-$((MUSTER_MEM - ${SM_MEMORY_MARGIN:-0}))}
	sm_fast=/nvme/$(id -un)/$sm_job
	[[ ! $SPARK_LOCAL_DIRS && -d /nvme ]] && mkdir -p -m 700 "$sm_fast/$$" 2>/dev/null || exec "${sm_next[@]}"
	trap : TERM
	SPARK_LOCAL_DIRS=$sm_fast/$$ "${sm_next[@]}"
	sm_status=$?
	rm -rf "${sm_fast:?}/$$"
	rmdir "$sm_fast" 2>/dev/null
	exit $sm_status
	;;
esac
sm_exports=$("${sm_next[@]}" ` + clustertask.PrintEnv + `) || exit
eval "$sm_exports"
export PYSPARK_MASTER=$` + clustertask.AddressVariable + `
echo "$PYSPARK_MASTER" >"$SM_WORKDIR/` + masterFile + `.$$" && mv -f "$SM_WORKDIR/` + masterFile + `.$$" "$SM_WORKDIR/` + masterFile + `"
eval "$SM_EXECUTE"
`

// Cluster returns the cluster for an allocation of so many nodes. If the WORKDIR names a master that is up, it joins that.
func (s *Startup) Cluster(allocation string, nodes int) cluster.Request {
	// The tasks of a Slurm job do not inherit this.
	given := fmt.Sprintf("sm_cpus_per_task=%s sm_job=%s sm_master_memory=%d\n",
		text.ShellJoin(os.Getenv("SLURM_CPUS_PER_TASK")), text.ShellJoin(filepath.Base(allocation)), defaultMasterMiB)
	request := cluster.Request{
		Framework: "spark", Workers: min(nodes, cmp.Or(s.number("SM_WORKER_COUNT"), nodes)),
		Setup: given + s.source() + setup, Head: &pb.Resources{}, Join: s.liveMaster(),
	}
	if request.Join == nil {
		request.Head.MemoryMib = int64(cmp.Or(s.number("SM_MASTER_MEMORY"), defaultMasterMiB))
	}
	if s.Executes() {
		request.Driver = []string{s.settings["SM_EXECUTE"]}
	}
	return request
}
