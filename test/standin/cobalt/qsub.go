package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/test/standin/internal/site"
)

const qsubSpec = "d/debug v/verbose h/held preemptable run_project n/nodecount= proccount= A/project= cwd= q/queue= " +
	"M/notify= env= t/time= u/umask= O/outputprefix= e/error= o/output= i/inputfile= debuglog= attrs= user_list= " +
	"jobname= mode="

func qsub(args []string) {
	options, command := optparse(qsubSpec, args)
	if len(command) == 0 {
		site.Fail(1, "No executable or script specified\n\nUsage: qsub [options] <executable> [<excutable options>]")
	}
	here, _ := os.Getwd()
	cwd := cmp.Or(byName(options)["cwd"], here)
	j := &job{User: site.User(), State: "queued", Cwd: cwd, Command: slices.Clone(command)}
	j.Command[0] = strings.ReplaceAll(command[0], " ", "") // So no path with a space can be submitted.
	if !filepath.IsAbs(j.Command[0]) {
		j.Command[0] = j.Cwd + "/" + j.Command[0]
	}
	options, _ = optparse(qsubSpec, append(directives(j.Command[0]), args...))
	j.apply(options)
	site.Check(site.Update(func(jobs *[]*job) {
		j.Number = len(*jobs) + 1
		j.Submitted = time.Now()
		j.expandID()
		*jobs = append(*jobs, j)
	}))
	fmt.Println(j.id())
	err := j.log("Jobid: %s\nqsub %s\n%s submitted with cwd set to: %s",
		j.id(), strings.Join(args, " "), date(j.Submitted), j.Cwd)
	if err != nil {
		fmt.Fprintln(os.Stderr, "WARNING: failed to create cobalt log file at:", j.Log)
	}
	if j.Queue == "main" && j.State == "queued" {
		site.Supervise(j.Number)
	}
}

// expandID puts the job's id into its name, files and variables. A job with no name is named after its output.
func (j *job) expandID() {
	expand := strings.NewReplacer("$jobid", j.id(), "$COBALT_JOBID", j.id()).Replace
	for _, field := range []*string{&j.Name, &j.Output, &j.Error, &j.Log} {
		*field = expand(*field)
	}
	for i := range j.Env {
		j.Env[i] = expand(j.Env[i])
	}
	if j.Name == "" {
		j.Name, _, _ = strings.Cut(filepath.Base(j.Output), ".output")
		if j.Name == j.id() {
			j.Name = "N/A"
		}
	}
}

// directives must follow the #! line without a gap. They are cut at spaces, with no quoting.
func directives(path string) (args []string) {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		site.Fail(1, "command %s not found, or is not a file", path)
	}
	script, err := os.ReadFile(path)
	if err != nil || info.Mode()&0o111 == 0 {
		site.Fail(1, "command %s is not executable", path)
	}
	if !strings.HasPrefix(string(script), "#!") {
		return nil
	}
	for _, line := range strings.Split(string(script), "\n")[1:] {
		rest, ok := strings.CutPrefix(line, "#COBALT ")
		if !ok {
			break
		}
		args = append(args, strings.Fields(rest)...)
	}
	if args != nil {
		args = append([]string{"--mode", "script"}, args...)
	}
	return args
}

func checkModes(options []option) {
	mode := ""
	for _, o := range options {
		if o.name != "mode" {
			continue
		}
		switch {
		case mode != "" && mode != o.value:
			site.Fail(1, "Mode already set to '%s' and trying to set it again to '%s'", mode, o.value)
		case o.value == "interactive":
			site.Fail(1, "An executable may not be specified if using the interactive option.")
		case !slices.Contains([]string{"co", "vn", "script"}, o.value):
			site.Fail(1, "Specifed mode '%s' not valid, valid modes are\nco\nvn\nscript\ninteractive", o.value)
		}
		mode = o.value
	}
}

func (j *job) apply(options []option) {
	checkModes(options)
	var env []string
	for _, o := range options {
		if o.name == "env" {
			env = append(env, o.value)
		}
	}
	if env != nil {
		j.Env = parseEnv(strings.Join(env, ":"))
	}
	given := byName(options)
	for _, name := range []string{"time", "nodecount"} {
		if !has(given, name) {
			site.Fail(1, "'%s' not provided", name)
		}
	}
	var err error
	if j.Nodes, err = strconv.Atoi(given["nodecount"]); err != nil {
		usageError("option -n: invalid integer value: '%s'", given["nodecount"])
	}
	if j.Nodes < 1 || j.Nodes > 1024 {
		site.Fail(1, "node count out of realistic range")
	}
	j.Procs, _ = strconv.Atoi(cmp.Or(given["proccount"], given["nodecount"]))
	mask, _ := strconv.ParseInt(cmp.Or(given["umask"], "22"), 8, 0)
	j.Umask = int(mask)
	j.Minutes = parseTime(given["time"])
	j.Name = given["jobname"]
	j.Project = given["project"]
	j.Queue = cmp.Or(given["queue"], "main")
	prefix := cmp.Or(given["outputprefix"], "$jobid")
	j.Output = j.path(cmp.Or(given["output"], prefix+".output"))
	j.Error = j.path(cmp.Or(given["error"], prefix+".error"))
	j.Log = j.path(cmp.Or(given["debuglog"], prefix+".cobaltlog"))
	j.Input = j.path(cmp.Or(given["inputfile"], os.DevNull))
	if has(given, "held") {
		j.State = "user_hold"
	}
	j.admit()
}

// admit makes the checks that the server's components make, whose refusals reach the user as XML-RPC faults.
func (j *job) admit() {
	const invalid = "component error: XMLRPC failure <Fault 1004: '%s'> in system.validate_job\n"
	switch {
	case j.Nodes > len(site.Hosts()):
		site.Fail(1, invalid, "Node count out of realistic range")
	case j.Minutes > 0 && j.Minutes < 5:
		site.Fail(1, invalid, "Walltime less than minimum")
	case !site.IsQueue(j.Queue):
		site.Fail(1, `<Fault 1001: "trying to add job to non-existent queue '%s'">`, j.Queue)
	case j.Minutes == 0:
		site.Fail(1, `<Fault 1001: 'No Max Walltime default or for queue "%s" defined. `+
			`Please contact system administrator'>`, j.Queue)
	}
}

func (j *job) path(path string) string {
	if !filepath.IsAbs(path) {
		path = j.Cwd + "/" + path
	}
	if info, err := os.Stat(filepath.Dir(path)); err != nil || !info.IsDir() {
		site.Fail(1, "directory %s does not exist", path)
	}
	return path
}

// parseEnv cuts only at a colon that is followed by NAME=. Both \: and \= are escapes.
func parseEnv(text string) (env []string) {
	// Control characters stand for the two escapes, and for the colons to cut at.
	text = strings.NewReplacer(`\:`, "\x01", `\=`, "\x02").Replace(text)
	text = regexp.MustCompile(`:(\w+=)`).ReplaceAllString(text, "\x00$1")
	for pair := range strings.SplitSeq(text, "\x00") {
		if !strings.Contains(pair, "=") {
			site.Fail(1, "Improperly formatted argument to env : ['%s']", pair)
		}
		env = append(env, strings.NewReplacer("\x01", ":", "\x02", "=").Replace(pair))
	}
	return env
}

var (
	// timeUnits has the meaning of a time's fields, by their number.
	timeUnits = map[int][]string{
		1: {"minutes"},
		2: {"hours", "minutes"},
		3: {"hours", "minutes", "seconds"},
		4: {"days", "hours", "minutes", "seconds"},
	}
	minutesIn = map[string]int{"seconds": 0, "minutes": 1, "hours": 60, "days": 1440}
)

// parseTime returns minutes. Seconds are checked and then dropped.
func parseTime(text string) (minutes int) {
	parts := strings.Split(text, ":")
	if len(parts) > 4 {
		site.Fail(1, "invalid time specification: time may be specified as minutes, HH:MM, HH:MM:SS, or DD:HH:MM:SS")
	}
	for i, unit := range timeUnits[len(parts)] {
		n, err := strconv.Atoi(parts[i])
		switch {
		case err != nil:
			site.Fail(1, "invalid time specification: illegal value '%s' for %s", parts[i], unit)
		case unit == "seconds" && (n < 0 || n > 59):
			site.Fail(1, "invalid time specification: seconds value '%d' outside range [0, 59]", n)
		case n < 0:
			site.Fail(1, "invalid time specification: %s value must not be negative", unit)
		}
		minutes += n * minutesIn[unit]
	}
	return minutes
}
