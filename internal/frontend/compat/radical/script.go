package radical

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/base/lazy"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/framework"
)

// A script is bash that is being written. The functions whose names start with rp_ are in library.sh.
type script struct{ strings.Builder }

func (s *script) line(format string, arguments ...any) {
	_, _ = fmt.Fprintf(s, format+"\n", arguments...)
}

// newScript starts a script that has the library.
func newScript() *script {
	s := &script{}
	s.line(`source "${BASH_SOURCE%%/*}/%s" || exit 1`, libraryName)
	return s
}

// startScript has the variables that both of a task's scripts need.
func (t *task) startScript() *script {
	s := newScript()
	uid := text.ShellJoin(t.uid)
	name := text.ShellJoin(cmp.Or(t.text("name"), t.uid))
	s.line("export RP_TASK_ID=%[1]s RP_UNIT_ID=%[1]s RP_TASK_NAME=%[2]s RP_UNIT_NAME=%[2]s", uid, name)
	s.line("export RP_RANKS=%d RP_CORES_PER_RANK=%v RP_GPUS_PER_RANK=%v", t.ranks, t.cores, t.gpus)
	s.line("export RP_TASK_SANDBOX=%s", t.pathWord("sandbox", t.uid, pilotSandbox))
	return s
}

// pathWord returns the path in a field as a shell word.
func (t *task) pathWord(field, byDefault string, relativeTo base) string {
	return t.session.locate(t.description, field, cmp.Or(t.text(field), byDefault), relativeTo).word()
}

// launchScript runs once for the task. It stages the files, and starts the exec script.
func (t *task) launchScript(usesMPI bool) string {
	s := t.startScript()
	stdout, stderr := t.uid+".out", t.uid+".err"
	if t.isUnit {
		stdout, stderr = "STDOUT", "STDERR"
	}
	s.line("rp_enter")
	t.session.stageAll(s, t.description, "input_staging", taskSandbox)
	t.hooks(s, "pre_launch")
	command := `bash "$rp_scripts/$RP_TASK_ID.exec.sh"`
	if usesMPI {
		command = strings.Join(framework.MpiexecCommand(t.ranks, command), " ")
	}
	stdout = t.pathWord("stdout", stdout, taskSandbox)
	stderr = t.pathWord("stderr", stderr, taskSandbox)
	s.line("rp_launch %s %s %s", stdout, stderr, command)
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

// execScript runs once for each rank. It sets the variables, and runs the task's command.
func (t *task) execScript() string {
	s := t.startScript()
	s.line("rp_become_rank")
	environment, isObject := t.fields["environment"].(map[string]any)
	if !isObject && t.isSet("environment") {
		t.refuse("environment", "it must be an object of names and values")
	}
	// The order is the file's, as a value may use an earlier one.
	for _, name := range t.keysOf("environment") {
		if !variableName().MatchString(name) {
			t.refuse("environment", "%q cannot name a variable", text.Shorten(name, 40))
		}
		value := doubleQuoted(t.word("environment", environment[name]))
		s.line("export %s=%s", name, t.session.moveShell(value))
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

// hooks writes the commands of a field such as pre_exec. They run in the script's own shell, so that what they set
// stays. An entry may be an object, with commands for single ranks.
func (t *task) hooks(s *script, field string) {
	write := func(commands any) {
		for _, command := range t.words(field, commands) {
			command = t.session.moveShell(command)
			if strings.TrimSpace(command) != "" {
				t.session.noteProgram(command, t.description)
				s.line("{ :\n%s\n} || rp_fail %s", command, text.ShellJoin(field+" failed: "+text.Shorten(command, 200)))
			}
		}
	}
	for _, entry := range asList(t.fields[field]) {
		byRank, isObject := entry.(map[string]any)
		if !isObject {
			write(entry)
			continue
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

// Between these days, counted from 1970, RADICAL-Pilot quoted arguments loosely: it dropped the empty ones, and left
// some to the shell.
const firstLooseDay, lastLooseDay = 17106, 18931

var leftUnquoted = lazy.Regexp(`^(>>?|<<?|\|\|?|&&?|'.*'|.*[*?].*)$`)

func (t *task) quotesLoosely() bool {
	day := t.session.day
	if day == 0 {
		return t.isUnit
	}
	return day >= firstLooseDay && day <= lastLooseDay
}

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
	loose := t.quotesLoosely()
	for _, argument := range t.words("arguments", t.fields["arguments"]) {
		switch {
		case field == "command":
		// A shell command takes no arguments.
		case loose && argument == "":
			// It is dropped.
		case loose && leftUnquoted().MatchString(argument):
			words = append(words, argument)
		default:
			words = append(words, doubleQuoted(argument))
		}
	}
	command := t.session.moveShell(strings.Join(words, " "))
	t.session.noteProgram(command, t.description)
	t.session.Commands[t.uid] = text.Printable(command)
	return command
}
