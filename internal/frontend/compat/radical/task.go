package radical

import (
	"math"
	"path/filepath"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/framework"
	"github.com/muster-hpc/muster/internal/model/option"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// taskFields are those that some release of RADICAL-Pilot knows. Many make no difference to a replay.
var taskFields = strings.Fields(`
	uid name mode executable arguments command environment sandbox stdout stderr
	pre_launch pre_exec pre_exec_sync post_exec post_launch input_staging output_staging stage_on_error cleanup
	timeout priority
	ranks ranks_per_node cores_per_rank gpus_per_rank mem_per_rank use_mpi threading_type
	cores mpi cpu_processes cpu_process_type cpu_threads cpu_thread_type gpu_processes mem_per_process
	gpu_type gpu_process_type gpu_threads gpu_thread_type lfs_per_rank lfs_per_process startup_timeout restartable
	pilot metadata kernel
	info_pattern code function args kwargs raptor_id raptor_file raptor_class scheduler worker_file worker_class
`)

var refusedTaskFields = map[string]string{
	"named_env": "a prepared environment: activate one in pre_exec",
	"services":  "a task that uses a service",
	"slots":     "a task that names its own cores",
	"partition": "a task that names a partition of its pilot",
	"tags":      "tags that place tasks",
	"tag":       "tags that place tasks",
}

// A task is a description on its way to a script.
type task struct {
	*description
	session *Session
	uid     string
	ranks   int
	// cores and gpus are for each rank.
	cores, gpus float64
	// isUnit is set for a description from before tasks had that name.
	isUnit bool
}

// mostPerRank bounds a rank's cores and GPUs, and its memory in GiB.
const mostPerRank = 1 << 20

// translate adds a task's two scripts to the session, and returns the group that runs them.
func (s *Session) translate(d *description) *pb.Group {
	d.check(taskFields, refusedTaskFields)
	t := s.newTask(d)
	launchName := t.uid + ".launch.sh"
	execName := t.uid + ".exec.sh"
	template := t.template(scriptsFolder + "/" + launchName)
	usesMPI := t.ranks > 1 || d.flag("use_mpi") || d.flag("mpi") || strings.EqualFold(d.text("cpu_process_type"), "MPI")
	if usesMPI {
		template = t.asGang(template)
		addNeed(s.Programs, framework.Mpiexec, d)
	}
	if _, taken := s.scripts[execName]; taken {
		d.refuse("uid", "another batch has a task %s too", t.uid)
	}
	s.scripts[launchName] = t.launchScript(usesMPI)
	s.scripts[execName] = t.execScript()
	group := &pb.Group{Name: t.uid, Template: template}
	err := spec.Check(&pb.JobSpec{Groups: []*pb.Group{group}, Directory: []byte("/")})
	if err != nil && d.err == nil {
		d.err = &text.LineError{File: d.file, Line: 1, Err: err}
	}
	return group
}

func (s *Session) newTask(d *description) *task {
	ranksField := d.firstSet("cpu_processes", "ranks")
	coresField := d.firstSet("cpu_threads", "cores_per_rank")
	// The oldest descriptions have only cores, which counts the ranks if they use MPI.
	if d.isSet("cores") {
		if d.flag("mpi") {
			ranksField = "cores"
		} else {
			coresField = "cores"
		}
	}
	uid := taskFile().FindStringSubmatch(filepath.Base(d.file))[1]
	return &task{
		description: d,
		session:     s,
		uid:         uid,
		ranks:       max(1, d.count(ranksField, spec.MaxMembers)),
		cores:       float64(max(1, d.count(coresField, mostPerRank))),
		gpus:        d.number(d.firstSet("gpu_processes", "gpus_per_rank"), 0, mostPerRank),
		isUnit:      strings.HasPrefix(uid, "unit."),
	}
}

// template is that of one rank.
func (t *task) template(script string) *pb.Template {
	memoryMiB := t.number(t.firstSet("mem_per_process", "mem_per_rank"), 0, mostPerRank<<10)
	return &pb.Template{
		Command:    text.Bytes([]string{"bash", script}),
		Grace:      int64(5 * time.Second),
		SoftMemory: true,
		Needs: &pb.Resources{
			MilliCpus: units.ToMilli(t.cores),
			MilliGpus: units.ToMilli(t.gpus),
			MemoryMib: int64(math.Ceil(memoryMiB)),
		},
		TimeLimit: int64(t.number("timeout", 0, 1e8) * float64(time.Second)),
		Priority:  int32(t.number("priority", -1e9, 1e9)),
	}
}

// asGang leaves it to the launch script to call mpiexec, since that also has steps to do once for the whole task.
func (t *task) asGang(member *pb.Template) *pb.Template {
	role := &pb.Role{Name: option.DefaultRole, Size: uint32(t.ranks), Template: member}
	gang := &pb.Gang{Mpi: true, OwnMpiexec: new(true), Roles: []*pb.Role{role}}
	if perNode := t.count("ranks_per_node", spec.MaxMembers); perNode > 0 {
		gang.Nodes = uint32(divideUp(t.ranks, perNode))
	}
	return &pb.Template{
		Command:   member.Command,
		Needs:     member.Needs,
		Grace:     member.Grace,
		TimeLimit: member.TimeLimit,
		Priority:  member.Priority,
		Gang:      gang,
	}
}
