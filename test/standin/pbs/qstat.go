package main

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/test/standin/internal/site"
)

func showsHistory(options map[string]string) bool { return has(options, "x") || has(options, "H") }

// selected reports whether the job passes each filter among the options of qselect or qstat.
func (j *job) selected(options map[string]string) bool {
	switch {
	case j.State == finished && !showsHistory(options),
		j.State != finished && has(options, "H"),
		has(options, "u") && !slices.Contains(strings.Split(options["u"], ","), j.Owner),
		has(options, "N") && options["N"] != j.Name,
		has(options, "q") && options["q"] != j.Queue,
		has(options, "s") && !strings.Contains(options["s"], j.State):
		return false
	}
	return true
}

func qselect(args []string) int {
	list, operands, ok := getopt("qselect", "a:A:c:h:HJl:N:p:q:r:s:t:Tu:xP:", args)
	options := byLetter(list)
	if !ok || operands != nil {
		site.Fail(2, "usage: qselect [-H] [-N name] [-q destination] [-s states] [-u user_name] [-x]\n"+
			"       qselect --version")
	}
	unsupported(options, "aAchJlprtTP")
	if name := options["N"]; name != "" && !matches(jobName, name) {
		site.Fail(2, "qselect: illegal -N value")
	}
	for _, j := range site.Jobs[job]() {
		if j.selected(options) {
			fmt.Println(j.id())
		}
	}
	return 0
}

// qstat prints the jobs it can, and exits with the code of the last that it cannot. With no jobs it prints not even a
// heading.
func qstat(args []string) int {
	list, operands, ok := getopt("qstat", "ainpqrstwxu:fGHJMQEBW:T1F:D:", args)
	options := byLetter(list)
	if !ok {
		site.Fail(2, "usage: \nqstat [-f] [-w] [-x] [ job_identifier... | destination... ]\n"+
			"qstat [-a|-H|-u user_name] [-w]\nqstat --version")
	}
	unsupported(options, "inpqrsGJMQBWT1FD")
	shown, status := jobsToShow(options, operands)
	wide := has(options, "w")
	full := has(options, "f")
	// These override -f, unless it comes with -w.
	alternate := has(options, "u") || has(options, "a") || has(options, "H")
	if full && wide {
		alternate = false
	}
	for i, j := range shown {
		switch {
		case alternate:
			j.printAlternate(i == 0, wide)
		case full:
			j.printFull(wide)
		default:
			j.printRow(i == 0, wide)
		}
	}
	return status
}

// jobsToShow takes each operand as a queue or an id.
func jobsToShow(options map[string]string, operands []string) (shown []*job, status int) {
	all := site.Jobs[job]()
	selected := slices.DeleteFunc(slices.Clone(all), func(j *job) bool { return !j.selected(options) })
	if operands == nil {
		return selected, 0
	}
	for _, operand := range operands {
		if site.IsQueue(operand) {
			for _, j := range selected {
				if j.Queue == operand {
					shown = append(shown, j)
				}
			}
			continue
		}
		j, full, code := find("qstat", operand, all)
		switch {
		case j == nil:
			status = code
		case j.State == finished && !showsHistory(options):
			fmt.Fprintf(os.Stderr, "qstat: %s Job has finished, use -x or -H to obtain historical job information\n", full)
			status = errFinished
		default:
			shown = append(shown, j)
		}
	}
	return shown, status
}

func cut(text string, width int) string {
	if len(text) > width {
		return text[:width-1] + "*"
	}
	return text
}

func (j *job) elapsed() string {
	if j.Started.IsZero() {
		return ""
	}
	return site.Clock(cmp.Or(j.Ended, time.Now()).Sub(j.Started))
}

func (j *job) printRow(heading, wide bool) {
	type widths struct{ id, name, user int }
	width := widths{id: 17, name: 16, user: 16}
	if wide {
		width = widths{id: 30, name: 15, user: 15}
	}
	if heading {
		fmt.Printf("%-*s %-*s %-*s  Time Use S Queue\n", width.id, "Job id", width.name, "Name", width.user, "User")
		fmt.Printf("%s  %s %s  -------- - -----\n", dashes(width.id-1), dashes(width.name), dashes(width.user))
	}
	shortID := strings.Join(strings.Split(j.id(), ".")[:2], ".")
	timeUsed := "0"
	if !j.Started.IsZero() {
		timeUsed = "00:00:00"
	}
	name := j.Name
	if len(name) >= width.name { // Even a name that would just fit is cut.
		name = name[:width.name-1] + "*"
	}
	fmt.Printf("%-*s %-*s %-*s  %8s %s %-16s\n", width.id, cut(shortID, width.id), width.name, name,
		width.user, cut(j.Owner, width.user), timeUsed, j.State, j.Queue)
}

func dashes(n int) string { return strings.Repeat("-", n) }

func (j *job) printAlternate(heading, wide bool) {
	session := ""
	if j.Sessions != nil {
		session = fmt.Sprint(j.Sessions[0])
	}
	columns := []struct {
		title, value string
		// As in printf, a negative width aligns to the left.
		usualWidth, wideWidth int
	}{
		{"Job ID", j.id(), -15, -30},
		{"Username", j.Owner, -8, -15},
		{"Queue", j.Queue, -8, -15},
		{"Jobname", j.Name, -10, -15},
		{"SessID", session, 6, 8},
		{"NDS", j.Resources["nodect"], 3, 4},
		{"TSK", j.Resources["ncpus"], 3, 5},
	}
	var titles, rule, row string
	for _, column := range columns {
		signedWidth := column.usualWidth
		if wide {
			signedWidth = column.wideWidth
		}
		width := max(signedWidth, -signedWidth)
		titles += fmt.Sprintf("%-*s ", width, column.title)
		rule += dashes(width) + " "
		row += fmt.Sprintf("%*s ", signedWidth, cut(cmp.Or(column.value, "-- "), width))
	}
	if heading {
		fmt.Printf("\n%s: \n", server)
		fmt.Printf("%*sReq'd  Req'd   Elap\n", len(rule), "")
		fmt.Printf("%sMemory Time  S Time\n", titles)
		fmt.Printf("%s------ ----- - -----\n", rule)
	}
	const none = " -- "
	fmt.Printf("%s%6.6s %5.5s %s %5.5s\n",
		row, cmp.Or(j.Resources["mem"], none), cmp.Or(j.Resources["walltime"], none), j.State, cmp.Or(j.elapsed(), none))
}

func (j *job) execVnode() string {
	var parts []string
	for _, c := range j.Chunks {
		part := fmt.Sprintf("(%s:ncpus=%d", c.Host, c.Needs["ncpus"])
		if n := c.Needs["mem"]; n > 0 {
			part += fmt.Sprintf(":mem=%dkb", (n+1023)/1024)
		}
		if n := c.Needs["ngpus"]; n > 0 {
			part += fmt.Sprint(":ngpus=", n)
		}
		parts = append(parts, part+")")
	}
	return strings.Join(parts, "+")
}

func (j *job) execHost() string {
	var parts []string
	index := map[string]int{}
	for _, c := range j.Chunks {
		part := fmt.Sprintf("%s/%d", c.Host, index[c.Host])
		if n := c.Needs["ncpus"]; n != 1 {
			part += fmt.Sprint("*", n)
		}
		index[c.Host]++
		parts = append(parts, part)
	}
	return strings.Join(parts, "+")
}

func (j *job) printFull(wide bool) {
	show := func(name, value string) {
		if value == "" {
			return
		}
		if wide {
			fmt.Printf("    %s = %s\n", name, value)
		} else {
			fmt.Println(wrap("    "+name+" = ", value))
		}
	}
	started := !j.Started.IsZero()
	fmt.Println("Job Id:", j.id())
	show("Job_Name", j.Name)
	show("Job_Owner", j.Owner+"@"+server)
	if started {
		show("resources_used.cpupercent", "0")
		show("resources_used.cput", "00:00:00")
		show("resources_used.mem", "0kb")
		show("resources_used.ncpus", j.Resources["ncpus"])
		show("resources_used.walltime", j.elapsed())
	}
	show("job_state", j.State)
	show("queue", j.Queue)
	show("server", server)
	show("Account_Name", j.Options["A"])
	show("ctime", j.Submitted.Format(time.ANSIC))
	show("Error_Path", server+":"+j.Error)
	if started {
		show("exec_host", j.execHost())
		show("exec_vnode", j.execVnode())
	}
	holdTypes := "n"
	if j.State == held {
		holdTypes = "u"
	}
	show("Hold_Types", holdTypes)
	show("Join_Path", cmp.Or(j.Options["j"], "n"))
	show("Keep_Files", cmp.Or(j.Options["k"], "n"))
	show("Mail_Points", cmp.Or(j.Options["m"], "a"))
	show("Output_Path", server+":"+j.Output)
	show("qtime", j.Submitted.Format(time.ANSIC))
	rerunable := "True"
	if j.Options["r"] == "n" {
		rerunable = "False"
	}
	show("Rerunable", rerunable)
	for _, name := range slices.Sorted(maps.Keys(j.Resources)) {
		show("Resource_List."+name, j.Resources[name])
	}
	if j.Sessions != nil {
		show("stime", j.Started.Format(time.ANSIC))
		show("session_id", fmt.Sprint(j.Sessions[0]))
	}
	show("Shell_Path_List", j.Options["S"])
	var variables []string
	for _, pair := range j.Variables {
		variables = append(variables, strings.ReplaceAll(pair, ",", `\,`))
	}
	show("Variable_List", strings.Join(variables, ","))
	show("comment", j.Comment)
	if !j.Ended.IsZero() {
		show("Exit_status", fmt.Sprint(j.Exit))
	}
	show("Submit_arguments", j.Arguments)
	show("project", cmp.Or(j.Options["P"], "_pbs_project_default"))
	fmt.Println()
}

// wrap continues on a line that starts with a tab: after a comma if the next item does not fit, and otherwise in
// mid-word.
func wrap(label, value string) string {
	const limit = 78
	var out strings.Builder
	out.WriteString(label)
	column := len(label)
	for i, item := range strings.FieldsFunc(value, func(r rune) bool { return r == ',' }) {
		if i > 0 {
			out.WriteByte(',')
		}
		if column+len(item) < limit {
			out.WriteString(item)
			column += len(item)
			continue
		}
		if i > 0 {
			out.WriteString("\n\t")
			column = 9
		}
		for _, c := range []byte(item) {
			out.WriteByte(c)
			column++
			if column > limit {
				out.WriteString("\n\t")
				column = 8
			}
		}
	}
	return out.String()
}
