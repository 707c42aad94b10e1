package radical

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/base/lazy"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/framework"
	"github.com/muster-hpc/muster/internal/model/option"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
)

var taskFields = strings.Fields(`uid name mode executable arguments command environment sandbox stdout stderr
	pre_launch pre_exec pre_exec_sync post_exec post_launch input_staging output_staging stage_on_error cleanup timeout priority
	ranks ranks_per_node cores_per_rank gpus_per_rank mem_per_rank use_mpi threading_type
	cores mpi cpu_processes cpu_process_type cpu_threads cpu_thread_type gpu_processes mem_per_process
	gpu_type gpu_process_type gpu_threads gpu_thread_type lfs_per_rank lfs_per_process startup_timeout restartable pilot metadata kernel
	info_pattern code function args kwargs raptor_id raptor_file raptor_class scheduler worker_file worker_class`)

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
	session     *Session
	uid         string
	ranks       int
	cores, gpus float64
	// isUnit is set for a description from before tasks had that name.
	isUnit bool
}

func (s *Session) translate(d *description) *pb.Group {
	const most = 1 << 20
	d.check(taskFields, refusedTaskFields)
	t := &task{description: d, session: s, uid: taskFile().FindStringSubmatch(filepath.Base(d.file))[1]}
	t.isUnit = strings.HasPrefix(t.uid, "unit.")
	ranks, cores := d.firstSet("cpu_processes", "ranks"), d.firstSet("cpu_threads", "cores_per_rank")
	if d.isSet("cores") && d.flag("mpi") {
		ranks = "cores"
	} else if d.isSet("cores") {
		cores = "cores"
	}
	t.ranks, t.cores = max(1, d.count(ranks, spec.MaxMembers)), float64(max(1, d.count(cores, most)))
	t.gpus = d.number(d.firstSet("gpu_processes", "gpus_per_rank"), 0, most)
	launch := scriptsFolder + "/" + t.uid + ".launch.sh"
	template := &pb.Template{
		Command: text.Bytes([]string{"bash", launch}), Grace: int64(5 * time.Second), SoftMemory: true,
		Needs: &pb.Resources{
			MilliCpus: units.ToMilli(t.cores), MilliGpus: units.ToMilli(t.gpus),
			MemoryMib: int64(math.Ceil(d.number(d.firstSet("mem_per_process", "mem_per_rank"), 0, most<<10))),
		},
		TimeLimit: int64(d.number("timeout", 0, 1e8) * float64(time.Second)), Priority: int32(d.number("priority", -1e9, 1e9)),
	}
	usesMPI := t.ranks > 1 || d.flag("use_mpi") || d.flag("mpi") || strings.EqualFold(d.text("cpu_process_type"), "MPI")
	if usesMPI {
		template = t.asGang(template)
		s.need(s.Programs, framework.Mpiexec, d)
	}
	if _, taken := s.scripts[t.uid+".exec.sh"]; taken {
		d.refuse("uid", "another batch has a task %s too", t.uid)
	}
	s.scripts[t.uid+".launch.sh"], s.scripts[t.uid+".exec.sh"] = t.launchScript(usesMPI), t.execScript()
	group := &pb.Group{Name: t.uid, Template: template}
	if err := spec.Check(&pb.JobSpec{Groups: []*pb.Group{group}, Directory: []byte("/")}); err != nil && d.err == nil {
		d.err = &text.LineError{File: d.file, Line: 1, Err: err}
	}
	return group
}

// asGang has the script call mpiexec, between what it does once for the whole task.
func (t *task) asGang(member *pb.Template) *pb.Template {
	gang := &pb.Gang{Mpi: true, OwnMpiexec: new(true), Roles: []*pb.Role{{Name: option.DefaultRole, Size: uint32(t.ranks), Template: member}}}
	if each := t.count("ranks_per_node", spec.MaxMembers); each > 0 {
		gang.Nodes = uint32((t.ranks + each - 1) / each)
	}
	return &pb.Template{
		Command: member.Command, Needs: member.Needs, Grace: member.Grace, TimeLimit: member.TimeLimit, Priority: member.Priority, Gang: gang,
	}
}

// script collects lines.
type script struct{ strings.Builder }

func (s *script) line(format string, arguments ...any) {
	_, _ = fmt.Fprintf(s, format+"\n", arguments...)
}

func (t *task) start() *script {
	s := &script{}
	s.line(`source "${BASH_SOURCE%%/*}/%s" || exit 1`, libraryName)
	name := text.ShellJoin(cmp.Or(t.text("name"), t.uid))
	s.line("export RP_TASK_ID=%[1]s RP_UNIT_ID=%[1]s RP_TASK_NAME=%[2]s RP_UNIT_NAME=%[2]s", text.ShellJoin(t.uid), name)
	s.line("export RP_RANKS=%d RP_CORES_PER_RANK=%v RP_GPUS_PER_RANK=%v", t.ranks, t.cores, t.gpus)
	s.line("export RP_TASK_SANDBOX=%s", t.session.locate(t.description, "sandbox", cmp.Or(t.text("sandbox"), t.uid), pilotSandbox).word())
	return s
}

func (t *task) launchScript(usesMPI bool) string {
	s, stdout, stderr := t.start(), t.uid+".out", t.uid+".err"
	if t.isUnit {
		stdout, stderr = "STDOUT", "STDERR"
	}
	s.line("rp_enter")
	t.session.stageAll(s, t.description, "input_staging", taskSandbox)
	t.hooks(s, "pre_launch")
	words := `bash "$rp_scripts/$RP_TASK_ID.exec.sh"`
	if usesMPI {
		words = strings.Join(framework.MpiexecCommand(t.ranks, words), " ")
	}
	s.line("rp_launch %s %s %s", t.session.locate(t.description, "stdout", cmp.Or(t.text("stdout"), stdout), taskSandbox).word(),
		t.session.locate(t.description, "stderr", cmp.Or(t.text("stderr"), stderr), taskSandbox).word(), words)
	t.hooks(s, "post_launch")
	if !t.flag("stage_on_error") {
		s.line(`((RP_RET == 0)) || exit "$RP_RET"`)
	}
	t.session.stageAll(s, t.description, "output_staging", taskSandbox)
	// A sandbox that the description names may hold other tasks' files, or the user's.
	if t.flag("cleanup") && !t.isSet("sandbox") {
		s.line(`((RP_RET != 0)) || { cd .. && rm -rf -- "$RP_TASK_SANDBOX"; }`)
	}
	s.line(`exit "$RP_RET"`)
	return s.String()
}

var variableName = lazy.Regexp(`^[A-Za-z_]\w*$`)

func (t *task) execScript() string {
	s := t.start()
	s.line("rp_become_rank")
	environment, isObject := t.fields["environment"].(map[string]any)
	if !isObject && t.isSet("environment") {
		t.refuse("environment", "it must be an object of names and values")
	}
	// A value may use an earlier one.
	for _, name := range t.keysOf("environment") {
		if !variableName().MatchString(name) {
			t.refuse("environment", "%q cannot name a variable", text.Shorten(name, 40))
		}
		s.line("export %s=%s", name, t.session.shell(doubleQuoted(t.word("environment", environment[name]))))
	}
	t.hooks(s, "pre_exec")
	if t.text(t.firstSet("cpu_thread_type", "threading_type")) == "OpenMP" {
		s.line(`export OMP_NUM_THREADS="$RP_CORES_PER_RANK"`)
	}
	if t.flag("pre_exec_sync") {
		s.line("rp_await_ranks")
	}
	s.line("(\n%s\n)\nRP_RET=$?", t.command())
	t.hooks(s, "post_exec")
	s.line(`exit "$RP_RET"`)
	return s.String()
}

// hooks writes each command in the script's own shell, so that what it sets stays.
func (t *task) hooks(s *script, field string) {
	write := func(commands any) {
		for _, command := range t.words(field, commands) {
			if command = t.session.shell(command); strings.TrimSpace(command) != "" {
				t.session.noteProgram(command, t.description)
				s.line("{ :\n%s\n} || rp_fail %s", command, text.ShellJoin(field+" failed: "+text.Shorten(command, 200)))
			}
		}
	}
	for _, entry := range asList(t.fields[field]) {
		byRank, isObject := entry.(map[string]any)
		if !isObject {
			write(entry)
		}
		for _, key := range slices.Sorted(maps.Keys(byRank)) {
			rank, err := strconv.ParseUint(key, 10, 31)
			if err != nil {
				t.refuse(field, "%q is not the number of a rank", text.Shorten(key, 40))
			}
			s.line("if ((RP_RANK == %d)); then :", rank)
			write(byRank[key])
			s.line("fi")
		}
	}
}

func doubleQuoted(s string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(s) + `"`
}

// Between these days, counted from 1970, arguments were quoted loosely.
const firstLooseDay, lastLooseDay = 17106, 18931

var leftUnquoted = lazy.Regexp(`^(>>?|<<?|\|\|?|&&?|'.*'|.*[*?].*)$`)

func (t *task) command() string {
	field := "executable"
	switch mode := t.text("mode"); mode {
	case "", "task.executable", "task.proc":
	case "task.shell":
		field = "command"
	default:
		t.refuse("mode", "muster replays programs and shell commands, and cannot replay %s", text.Shorten(mode, 40))
	}
	words := []string{t.text(field)}
	if strings.TrimSpace(words[0]) == "" {
		t.refuse(field, "the task has none")
	}
	day := t.session.day
	loose := day == 0 && t.isUnit || day >= firstLooseDay && day <= lastLooseDay
	for _, argument := range t.words("arguments", t.fields["arguments"]) {
		switch {
		case field == "command" || loose && argument == "":
		case loose && leftUnquoted().MatchString(argument):
			words = append(words, argument)
		default:
			words = append(words, doubleQuoted(argument))
		}
	}
	command := t.session.shell(strings.Join(words, " "))
	t.session.noteProgram(command, t.description)
	t.session.Commands[t.uid] = text.Printable(command)
	return command
}
