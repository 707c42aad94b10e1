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
	fullHeader    = "JobID:JobName:User:WallTime:QueuedTime:RunTime:TimeRemaining:Nodes:State:Location:Mode:Procs:Preemptable:Queue:StartTime:Index"
	longHeader    = "JobID:JobName:User:WallTime:QueuedTime:RunTime:TimeRemaining:Nodes:State:Location:Mode:Procs:Preemptable:User_Hold:Admin_Hold:" +
		"Queue:StartTime:Index:SubmitTime:Path:OutputDir:ErrorPath:OutputPath:Envs:Command:Args:Project:Dependencies:Notify"
)

func qstat(args []string) {
	list, operands := optparse("d/debug f/full l/long reverse header= u/user=", args)
	options := byName(list)
	header := cmp.Or(options["header"], os.Getenv("CQSTAT_HEADER"), os.Getenv("QSTAT_HEADER"), defaultHeader)
	if has(options, "full") { // This overrides --header.
		header = cmp.Or(os.Getenv("CQSTAT_HEADER_FULL"), os.Getenv("QSTAT_HEADER_FULL"), fullHeader)
		if has(options, "long") {
			header = longHeader
		}
	}
	for _, operand := range operands {
		if _, err := strconv.Atoi(operand); err != nil && operand != "main" && operand != "stopped" {
			site.Fail(1, "%s is not a valid jobid or queue name", operand)
		}
	}
	jobs := slices.DeleteFunc(site.Jobs[job](), func(j *job) bool {
		return j.State == "" || has(options, "user") && options["user"] != j.User ||
			len(operands) > 0 && !slices.Contains(operands, j.id()) && !slices.Contains(operands, j.Queue)
	})
	if len(jobs) == 0 && len(operands) > 0 {
		os.Exit(1)
	}
	rows := [][]string{strings.Split(header, ":")}
	for _, j := range jobs {
		fields := j.fields()
		fields["jobid"] = fmt.Sprintf("%*s", len(jobs[len(jobs)-1].id()), j.id())
		var row []string
		for _, title := range rows[0] {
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

func (j *job) fields() map[string]string {
	walltime := time.Duration(j.Minutes) * time.Minute
	f := map[string]string{
		"jobname": j.Name, "user": j.User, "walltime": site.Clock(walltime), "nodes": strconv.Itoa(j.Nodes), "procs": strconv.Itoa(j.Procs),
		"state": j.State, "location": cmp.Or(compact(j.Hosts), "None"), "mode": "script", "queue": j.Queue, "project": cmp.Or(j.Project, "None"),
		"queuedtime": site.Clock(cmp.Or(j.Started, time.Now()).Sub(j.Submitted)), "runtime": "N/A", "timeremaining": "N/A", "starttime": "N/A",
		"preemptable": "False", "admin_hold": "False", "user_hold": map[bool]string{true: "True", false: "False"}[j.State == "user_hold"],
		"index": "None", "notify": "None", "dependencies": "", "submittime": date(j.Submitted), "outputdir": j.Cwd, "errorpath": j.Error,
		"outputpath": j.Output, "envs": strings.Join(j.Env, " "), "command": j.Command[0], "args": strings.Join(j.Command[1:], " "),
	}
	if !j.Started.IsZero() {
		ran := time.Since(j.Started)
		f["runtime"], f["timeremaining"], f["starttime"] = site.Clock(ran), site.Clock(max(walltime-ran, 0)), date(j.Started)
	}
	return f
}

// compact writes runs of numbered hosts as ranges, such as n[01-02].
func compact(hosts []string) string {
	numbered := regexp.MustCompile(`^(\D+)(\d+)$`)
	var parts []string
	for i := 0; i < len(hosts); i++ {
		part := hosts[i]
		if m := numbered.FindStringSubmatch(part); m != nil {
			n, _ := strconv.Atoi(m[2])
			for ; i+1 < len(hosts) && hosts[i+1] == fmt.Sprintf("%s%0*d", m[1], len(m[2]), n+1); i, n = i+1, n+1 {
				part = fmt.Sprintf("%s[%s-%0*d]", m[1], m[2], len(m[2]), n+1)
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
	fmt.Println(strings.Join(slices.Insert(lines, 1, strings.Repeat("=", len(lines[0]))), "\n"))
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
