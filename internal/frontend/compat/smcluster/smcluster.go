// Package smcluster reads the arguments, variables and files of the script sm_cluster as a Spark cluster.
package smcluster

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/framework/cluster"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/node/clustertask"
	"github.com/muster-hpc/muster/internal/node/taskenv"
)

// Variables is the part of the help that lists the variables.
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
	// settings are the variables as that script leaves them.
	settings taskenv.Variables
}

// Parse reads WORKDIR [ENVIRONMENT], and the variables as that script leaves them. Once the WORKDIR is known, it
// returns the Startup even with an error, so that the caller can record the failure there.
func Parse(arguments []string) (*Startup, error) {
	hasWorkdir := len(arguments) > 0 && arguments[0] != ""
	if !hasWorkdir || len(arguments) > 2 {
		return nil, errors.New("startup takes a WORKDIR, and may take an ENVIRONMENT script")
	}
	folder, err := filepath.Abs(arguments[0])
	if err != nil {
		return nil, err
	}
	s := &Startup{Workdir: Workdir(folder)}
	return s, s.load(arguments[1:])
}

func (s *Startup) load(namedEnvironment []string) (err error) {
	s.environment, err = s.findEnvironment(namedEnvironment)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(string(s.Workdir), 0o777); err != nil {
		return err
	}
	if err := s.checkEnvironment(); err != nil {
		return err
	}
	s.settings, err = s.readSettings()
	if err != nil {
		return err
	}
	s.Verbose = s.settings["SM_VERBOSE"] != ""
	return s.checkSettings()
}

// Executes reports whether there is a command to run against the cluster.
func (s *Startup) Executes() bool { return s.settings["SM_EXECUTE"] != "" }

// Returns reports whether startup leaves the cluster running, where it would otherwise wait for its end.
func (s *Startup) Returns(system string) bool { return system == "cobalt" && !s.Executes() }

// setup runs after the ENVIRONMENT on each node, and turns the variables that hold there into muster's. The head and
// a worker then run their own command, sm_next. The driver goes on to the last lines, which run SM_EXECUTE.
const setup = `case $MUSTER_ROLE in
head)
	export SPARK_DAEMON_MEMORY=${SM_MASTER_MEMORY:-$sm_master_memory}m MUSTER_PORT=${SPARK_MASTER_PORT:-$MUSTER_PORT}
	[[ $SPARK_MASTER_PORT ]] || export ` + clustertask.PreferredPort + `=7077
	exec "${sm_next[@]}"
	;;
worker)
	export MUSTER_CPUS=${SM_WORKER_CORES:-${sm_cpus_per_task:-$MUSTER_CPUS}}
	export MUSTER_MEM=${SM_WORKER_MEMORY:-$((MUSTER_MEM - ${SM_MEMORY_MARGIN:-0}))}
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
echo "$PYSPARK_MASTER" >"$SM_WORKDIR/` + masterFile + `.$$" &&
	mv -f "$SM_WORKDIR/` + masterFile + `.$$" "$SM_WORKDIR/` + masterFile + `"
eval "$SM_EXECUTE"
`

// Cluster returns the cluster for an allocation of so many nodes. If the WORKDIR names a master that is up, it joins
// that.
func (s *Startup) Cluster(allocation string, nodes int) cluster.Request {
	// The tasks of a Slurm job do not inherit SLURM_CPUS_PER_TASK.
	given := fmt.Sprintf("sm_cpus_per_task=%s sm_job=%s sm_master_memory=%d\n",
		text.ShellJoin(os.Getenv("SLURM_CPUS_PER_TASK")), text.ShellJoin(filepath.Base(allocation)), defaultMasterMiB)
	request := cluster.Request{
		Framework: "spark",
		Workers:   min(nodes, cmp.Or(s.number("SM_WORKER_COUNT"), nodes)),
		Setup:     given + s.source() + setup,
		Head:      &pb.Resources{},
		Join:      s.liveMaster(),
	}
	if request.Join == nil {
		request.Head.MemoryMib = int64(cmp.Or(s.number("SM_MASTER_MEMORY"), defaultMasterMiB))
	}
	if s.Executes() {
		request.Driver = []string{s.settings["SM_EXECUTE"]}
	}
	return request
}
