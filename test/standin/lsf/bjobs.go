package main

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/test/standin/internal/site"
)

func bjobs(arguments []string) {
	options, ids := parse(arguments, "-a -noheader", "-o -J")
	name := last(options["-J"])
	jobs := slices.DeleteFunc(site.Jobs[site.Job](), func(j *site.Job) bool {
		if len(ids) > 0 {
			return !slices.Contains(ids, fmt.Sprint(j.Number))
		}
		return name != "" && j.Name != name || j.Phase == site.Over && options["-a"] == nil
	})
	if len(jobs) == 0 {
		sayNone(cmp.Or(strings.Join(ids, " "), name), options["-a"] != nil)
	}
	format := cmp.Or(last(options["-o"]), "jobid stat queue job_name")
	format, delimiter, _ := strings.Cut(format, "delimiter=")
	delimiter = cmp.Or(strings.Trim(delimiter, `'"`), " ")
	names := strings.Fields(format)
	if options["-noheader"] == nil {
		fmt.Println(strings.ToUpper(strings.Join(names, delimiter)))
	}
	for _, j := range jobs {
		var row []string
		for _, name := range names {
			value, isField := fields(j)[name]
			if !isField {
				site.Fail(failure, "<%s> in the format string is not a valid field name.", name)
			}
			row = append(row, cmp.Or(value, "-"))
		}
		fmt.Println(strings.Join(row, delimiter))
	}
}

// sayNone exits with either status, as releases differ in that.
func sayNone(wanted string, withEnded bool) {
	switch {
	case wanted != "":
		site.Fail(failure, "Job <%s> is not found", wanted)
	case withEnded:
		site.Fail(failure, "No job found")
	}
	fmt.Fprintln(os.Stderr, "No unfinished job found")
	os.Exit(0)
}

func fields(j *site.Job) map[string]string {
	state, pendingReason, exitReason := stateOf(j)
	values := map[string]string{
		"jobid": fmt.Sprint(j.Number), "jobindex": "0", "job_name": j.Name, "queue": j.Queue,
		"stat": state, "pend_reason": pendingReason, "exit_reason": exitReason,
		"run_time": "0 second(s)", "runtimelimit": "", "time_left": "",
	}
	if j.Limit > 0 {
		values["runtimelimit"] = fmt.Sprintf("%.1f", j.Limit.Minutes())
	}
	if j.Phase == site.Running {
		used := time.Since(j.Started)
		values["run_time"] = fmt.Sprintf("%d second(s)", int(used.Seconds()))
		if left := int((j.Limit - used).Minutes()); j.Limit > 0 {
			values["time_left"] = fmt.Sprintf("%d:%d L", left/60, left%60)
		}
	}
	return values
}

func stateOf(j *site.Job) (state, pendingReason, exitReason string) {
	switch {
	case j.Phase == site.Waiting && j.Held:
		return "PSUSP", "Job was suspended by the user while pending;", ""
	case j.Phase == site.Waiting && j.Queue == "stopped":
		return "PEND", "The queue is inactivated by the administrator;", ""
	case j.Phase == site.Waiting:
		return "PEND", "Not enough job slot(s): 1 host;", ""
	case j.Phase == site.Running:
		return "RUN", "", ""
	case j.Ending == site.Cancelled:
		return "EXIT", "", "TERM_OWNER: job killed by owner"
	case j.Ending == site.TimedOut:
		return "EXIT", "", "TERM_RUNLIMIT: job killed after reaching LSF run time limit"
	case j.Exit != 0:
		return "EXIT", "", ""
	}
	return "DONE", "", ""
}
