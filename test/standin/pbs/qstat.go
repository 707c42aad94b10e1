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

func (j *job) selected(options map[string]string) bool {
	history := has(options, "x") || has(options, "H")
	return (j.State != "F" || history) && (j.State == "F" || !has(options, "H")) &&
		(!has(options, "u") || slices.Contains(strings.Split(options["u"], ","), j.Owner)) &&
		(!has(options, "N") || options["N"] == j.Name) && (!has(options, "q") || options["q"] == j.Queue) &&
		(!has(options, "s") || strings.Contains(options["s"], j.State))
}

func qselect(args []string) int {
	list, operands, ok := getopt("qselect", "a:A:c:h:HJl:N:p:q:r:s:t:Tu:xP:", args)
	options := byLetter(list)
	if !ok || operands != nil {
		site.Fail(2, "usage: qselect [-H] [-N name] [-q destination] [-s states] [-u user_name] [-x]\n       qselect --version")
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

// qstat prints the jobs it can, and exits with the code of the last that it cannot. With no jobs it prints not even a heading.
func qstat(args []string) (status int) {
	list, operands, ok := getopt("qstat", "ainpqrstwxu:fGHJMQEBW:T1F:D:", args)
	options := byLetter(list)
	if !ok {
		site.Fail(2, "usage: \nqstat [-f] [-w] [-x] [ job_identifier... | destination... ]\nqstat [-a|-H|-u user_name] [-w]\nqstat --version")
	}
	unsupported(options, "inpqrsGJMQBWT1FD")
	all := site.Jobs[job]()
	var shown []*job
	for _, operand := range operands {
		if operand == "main" || operand == "stopped" {
			shown = append(shown, slices.DeleteFunc(slices.Clone(all), func(j *job) bool { return j.Queue != operand || !j.selected(options) })...)
			continue
		}
		switch j, full, code := find("qstat", operand, all); {
		case j == nil:
			status = code
		case j.State == "F" && !has(options, "x") && !has(options, "H"):
			fmt.Fprintf(os.Stderr, "qstat: %s Job has finished, use -x or -H to obtain historical job information\n", full)
			status = errFinished
		default:
			shown = append(shown, j)
		}
	}
	if operands == nil {
		shown = slices.DeleteFunc(all, func(j *job) bool { return !j.selected(options) })
	}
	for i, j := range shown {
		switch wide := has(options, "w"); {
		case (has(options, "u") || has(options, "a") || has(options, "H")) && (!wide || !has(options, "f")): // These override -f.
			j.printAlternate(i == 0, wide)
		case has(options, "f"):
			j.printFull(wide)
		default:
			j.printRow(i == 0, wide)
		}
	}
	return status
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
	id, name, user := 17, 16, 16
	if wide {
		id, name, user = 30, 15, 15
	}
	if heading {
		fmt.Printf("%-*s %-*s %-*s  Time Use S Queue\n", id, "Job id", name, "Name", user, "User")
		fmt.Printf("%s  %s %s  -------- - -----\n", strings.Repeat("-", id-1), strings.Repeat("-", name), strings.Repeat("-", user))
	}
	short, used := strings.Join(strings.Split(j.id(), ".")[:2], "."), "0"
	if !j.Started.IsZero() {
		used = "00:00:00"
	}
	title := j.Name
	if len(title) >= name { // Even a name that would just fit.
		title = title[:name-1] + "*"
	}
	fmt.Printf("%-*s %-*s %-*s  %8s %s %-16s\n", id, cut(short, id), name, title, user, cut(j.Owner, user), used, j.State, j.Queue)
}

func (j *job) printAlternate(heading, wide bool) {
	widths := []int{-15, -8, -8, -10, 6, 3, 3}
	if wide {
		widths = []int{-30, -15, -15, -15, 8, 4, 5}
	}
	session := ""
	if j.Sessions != nil {
		session = fmt.Sprint(j.Sessions[0])
	}
	r := j.Resources
	var titles, rule, row string
	for i, value := range []string{j.id(), j.Owner, j.Queue, j.Name, session, r["nodect"], r["ncpus"]} {
		width := max(widths[i], -widths[i])
		titles += fmt.Sprintf("%-*s ", width, []string{"Job ID", "Username", "Queue", "Jobname", "SessID", "NDS", "TSK"}[i])
		rule += strings.Repeat("-", width) + " "
		row += fmt.Sprintf("%*s ", widths[i], cut(cmp.Or(value, "-- "), width))
	}
	if heading {
		fmt.Printf("\n%s: \n%*sReq'd  Req'd   Elap\n%sMemory Time  S Time\n%s------ ----- - -----\n", server, len(rule), "", titles, rule)
	}
	fmt.Printf("%s%6.6s %5.5s %s %5.5s\n", row, cmp.Or(r["mem"], " -- "), cmp.Or(r["walltime"], " -- "), j.State, cmp.Or(j.elapsed(), " -- "))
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
		if value != "" && wide {
			fmt.Printf("    %s = %s\n", name, value)
		} else if value != "" {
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
	show("Hold_Types", map[bool]string{true: "u", false: "n"}[j.State == "H"])
	show("Join_Path", cmp.Or(j.Options["j"], "n"))
	show("Keep_Files", cmp.Or(j.Options["k"], "n"))
	show("Mail_Points", cmp.Or(j.Options["m"], "a"))
	show("Output_Path", server+":"+j.Output)
	show("qtime", j.Submitted.Format(time.ANSIC))
	show("Rerunable", map[bool]string{true: "False", false: "True"}[j.Options["r"] == "n"])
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

// wrap continues on a line that starts with a tab: after a comma if the next item does not fit, and otherwise in mid-word.
func wrap(label, value string) string {
	const limit = 78
	out, column := []byte(label), len(label)
	for i, item := range strings.FieldsFunc(value, func(r rune) bool { return r == ',' }) {
		if i > 0 {
			out = append(out, ',')
		}
		if column+len(item) < limit {
			out, column = append(out, item...), column+len(item)
			continue
		}
		if i > 0 {
			out, column = append(out, "\n\t"...), 9
		}
		for _, c := range []byte(item) {
			if out, column = append(out, c), column+1; column > limit {
				out, column = append(out, "\n\t"...), 8
			}
		}
	}
	return string(out)
}
