package main

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/test/standin/internal/site"
)

const (
	defaultHeader = "JobID:User:WallTime:Nodes:State:Location"
	fullHeader    = "JobID:JobName:User:WallTime:QueuedTime:RunTime:TimeRemaining:Nodes:State:Location:Mode:Procs:" +
		"Preemptable:Queue:StartTime:Index"
	longHeader = "JobID:JobName:User:WallTime:QueuedTime:RunTime:TimeRemaining:Nodes:State:Location:Mode:Procs:" +
		"Preemptable:User_Hold:Admin_Hold:Queue:StartTime:Index:SubmitTime:Path:OutputDir:ErrorPath:OutputPath:Envs:" +
		"Command:Args:Project:Dependencies:Notify"
)

// header returns the titles of the columns. --full overrides --header.
func header(options map[string]string) string {
	switch {
	case has(options, "full") && has(options, "long"):
		return longHeader
	case has(options, "full"):
		return cmp.Or(os.Getenv("CQSTAT_HEADER_FULL"), os.Getenv("QSTAT_HEADER_FULL"), fullHeader)
	}
	return cmp.Or(options["header"], os.Getenv("CQSTAT_HEADER"), os.Getenv("QSTAT_HEADER"), defaultHeader)
}

// selected reports whether qstat lists the job. Each operand is an id or a queue.
func (j *job) selected(options map[string]string, operands []string) bool {
	if j.State == ended {
		return false
	}
	if has(options, "user") && options["user"] != j.User {
		return false
	}
	named := slices.Contains(operands, j.id()) || slices.Contains(operands, j.Queue)
	return named || len(operands) == 0
}

func qstat(args []string) {
	list, operands := optparse("d/debug f/full l/long reverse header= u/user=", args)
	options := byName(list)
	for _, operand := range operands {
		if _, err := strconv.Atoi(operand); err != nil && !site.IsQueue(operand) {
			site.Fail(1, "%s is not a valid jobid or queue name", operand)
		}
	}
	jobs := slices.DeleteFunc(site.Jobs[job](), func(j *job) bool { return !j.selected(options, operands) })
	if len(jobs) == 0 && len(operands) > 0 {
		os.Exit(1)
	}
	titles := strings.Split(header(options), ":")
	rows := [][]string{titles}
	for _, j := range jobs {
		fields := j.fields()
		widestID := jobs[len(jobs)-1].id()
		fields["jobid"] = fmt.Sprintf("%*s", len(widestID), j.id())
		var row []string
		for _, title := range titles {
			value, ok := fields[strings.ToLower(title)]
			if !ok {
				value = "-"
			}
			row = append(row, value)
		}
		rows = append(rows, row)
	}
	if has(options, "reverse") {
		slices.Reverse(rows[1:])
	}
	if has(options, "long") {
		printVertical(rows)
	} else {
		printTable(rows)
	}
}

func date(t time.Time) string { return t.UTC().Format("Mon Jan 02 15:04:05 2006 -0700 (MST)") }

// fields returns the job's cells, by their titles in lower case.
func (j *job) fields() map[string]string {
	walltime := time.Duration(j.Minutes) * time.Minute
	fields := map[string]string{
		"jobname":       j.Name,
		"user":          j.User,
		"walltime":      site.Clock(walltime),
		"nodes":         strconv.Itoa(j.Nodes),
		"procs":         strconv.Itoa(j.Procs),
		"state":         j.State,
		"location":      cmp.Or(compact(j.Hosts), "None"),
		"mode":          "script",
		"queue":         j.Queue,
		"project":       cmp.Or(j.Project, "None"),
		"queuedtime":    site.Clock(cmp.Or(j.Started, time.Now()).Sub(j.Submitted)),
		"runtime":       "N/A",
		"timeremaining": "N/A",
		"starttime":     "N/A",
		"preemptable":   "False",
		"admin_hold":    "False",
		"user_hold":     "False",
		"index":         "None",
		"notify":        "None",
		"dependencies":  "",
		"submittime":    date(j.Submitted),
		"outputdir":     j.Cwd,
		"errorpath":     j.Error,
		"outputpath":    j.Output,
		"envs":          strings.Join(j.Env, " "),
		"command":       j.Command[0],
		"args":          strings.Join(j.Command[1:], " "),
	}
	if j.State == "user_hold" {
		fields["user_hold"] = "True"
	}
	if !j.Started.IsZero() {
		ran := time.Since(j.Started)
		fields["runtime"] = site.Clock(ran)
		fields["timeremaining"] = site.Clock(max(walltime-ran, 0))
		fields["starttime"] = date(j.Started)
	}
	return fields
}

var numberedHost = regexp.MustCompile(`^(\D+)(\d+)$`)

// compact writes runs of numbered hosts as ranges, such as n[01-02].
func compact(hosts []string) string {
	var parts []string
	for len(hosts) > 0 {
		part := hosts[0]
		hosts = hosts[1:]
		if match := numberedHost.FindStringSubmatch(part); match != nil {
			prefix, first := match[1], match[2]
			for number, _ := strconv.Atoi(first); len(hosts) > 0; number++ {
				next := fmt.Sprintf("%0*d", len(first), number+1)
				if hosts[0] != prefix+next {
					break
				}
				part = fmt.Sprintf("%s[%s-%s]", prefix, first, next)
				hosts = hosts[1:]
			}
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, ",")
}

// printTable never cuts a value short, and prints the heading even with no rows.
func printTable(rows [][]string) {
	lines := make([]string, len(rows))
	for column := range rows[0] {
		width := 0
		for _, row := range rows {
			width = max(width, len(row[column]))
		}
		for i, row := range rows {
			lines[i] += fmt.Sprintf("%-*s  ", width, row[column])
		}
	}
	rule := strings.Repeat("=", len(lines[0]))
	fmt.Println(strings.Join(slices.Insert(lines, 1, rule), "\n"))
}

func printVertical(rows [][]string) {
	width := len(slices.MaxFunc(rows[0], func(a, b string) int { return len(a) - len(b) }))
	for _, row := range rows[1:] {
		fmt.Printf("%s: %s\n", rows[0][0], row[0])
		for i := 1; i < len(row); i++ {
			fmt.Printf("    %-*s: %s\n", width+1, rows[0][i], row[i])
		}
		fmt.Println()
	}
}
