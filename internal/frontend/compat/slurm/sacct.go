package slurm

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/hostlist"
	"github.com/muster-hpc/muster/internal/model/pb"
)

var sacctGrammar = grammar{
	honoured: `accounts|A= allocations|X array brief|b delimiter= endtime|E= fields= format|o= helpformat|e jobs|j= name=
		nodelist|N= noheader|n parsable|p parsable2|P partition|r= starttime|S= state|s= uid= user|u=`,
	passedOver: "allclusters|L allusers|a clusters|M= duplicates|D federation local noconvert qos|q= verbose|v",
}

// An accountField has a negative width if it is written from the left.
type accountField struct {
	name  string
	width int
	value func(*row) string
}

func (f accountField) size() int { return max(f.width, -f.width) }

// ofJob is for a field that a step's row leaves empty.
func ofJob(value func(*row) string) func(*row) string {
	return func(r *row) string {
		if r.isStep {
			return ""
		}
		return value(r)
	}
}

func withStep(r *row, id any) string {
	if r.isStep {
		return fmt.Sprint(id, ".batch")
	}
	return fmt.Sprint(id)
}

var accountFields = []accountField{
	{"JobID", -12, func(r *row) string { return withStep(r, r.id()) }},
	{"JobIDRaw", -12, func(r *row) string { return withStep(r, r.rawID()) }},
	{"JobName", 10, func(r *row) string { return cmp.Or(ofJob(nameOf)(r), "batch") }},
	{"State", 10, accountedState},
	{"Start", 19, func(r *row) string { return instant(r.attempt.GetStarted(), "Unknown") }},
	{"End", 19, func(r *row) string { return instant(r.ended(), "Unknown") }},
	{"Submit", 19, submittedOf},
	{"Eligible", 19, submittedOf},
	{"Elapsed", 10, func(r *row) string { return clock(r.elapsed()) }},
	{"ElapsedRaw", 10, func(r *row) string { return fmt.Sprint(int64(r.elapsed() / time.Second)) }},
	{"ExitCode", 8, exitCodeOf},
	{"DerivedExitCode", 15, ofJob(exitCodeOf)},
	{"Partition", 10, ofJob(partitionOf)},
	{"Account", 10, func(r *row) string { return shown(r.Script.Account) }},
	{"User", 9, ofJob(userOf)},
	{"UID", 6, ofJob(uidOf)},
	{"Cluster", 10, constant[*row](cluster)},
	{"QOS", 10, ofJob(constant[*row]("normal"))},
	{"Comment", 14, ofJob(func(r *row) string { return shown(r.Script.Comment) })},
	{"Reason", 22, ofJob((*row).reason)},
	{"NodeList", 15, func(r *row) string { return cmp.Or(r.nodeList(), "None assigned") }},
	{"NNodes", 8, nodesOf},
	{"NTasks", 8, ranksOf},
	{"NCPUS", 10, cpusOf},
	{"AllocCPUS", 10, whenBegun(cpusOf, "0")},
	{"AllocNodes", 10, whenBegun(nodesOf, "0")},
	{"AllocTRES", 10, whenBegun(resourcesOf, "")},
	{"ReqCPUS", 8, cpusOf},
	{"ReqNodes", 8, nodesOf},
	{"ReqTRES", 10, ofJob(resourcesOf)},
	{"ReqMem", 10, ofJob(func(r *row) string { return formatMiB(int64(r.Script.Nodes) * r.Needs.GetMemoryMib()) })},
	{"MaxRSS", 10, peakMemory},
	{"TotalCPU", 10, totalCPU},
	{"CPUTime", 10, func(r *row) string { return clock(r.cpuTime()) }},
	{"CPUTimeRAW", 10, func(r *row) string { return fmt.Sprint(int64(r.cpuTime() / time.Second)) }},
	{"Timelimit", 10, ofJob(func(r *row) string { return formatLimit(r.limit(), clock) })},
	{"TimelimitRaw", 10, ofJob(limitInMinutes)},
	{"Restarts", 8, ofJob(restartsOf)},
	{"WorkDir", 20, ofJob(folderOf)},
	{"StdOut", 20, ofJob(stdoutOf)},
	{"StdErr", 20, ofJob(stderrOf)},
}

// accountedState is final as soon as a job has been cancelled. Slurm adds by whom, and Snakemake compares it whole.
func accountedState(r *row) string {
	if r.state == completing || r.isStep && r.state == timedOut {
		return cancelled.name
	}
	return r.state.name
}

func whenBegun(value func(*row) string, otherwise string) func(*row) string {
	return func(r *row) string {
		if r.attempt == nil {
			return otherwise
		}
		return value(r)
	}
}

func (r *row) cpuTime() time.Duration {
	return r.elapsed().Truncate(time.Second) * time.Duration(r.Script.Nodes*r.Script.Cpus)
}

func peakMemory(r *row) string {
	if !r.isStep || !r.state.hasEnded() {
		return ""
	}
	return fmt.Sprint(r.attempt.PeakMemoryKib, "K")
}

func totalCPU(r *row) string {
	used := time.Duration(r.attempt.GetCpuTime())
	if used >= time.Hour || used == 0 {
		return clock(used)
	}
	return fmt.Sprintf("%s.%03d", clock(used)[len("00:"):], used.Milliseconds()%1000)
}

func limitInMinutes(r *row) string {
	return formatLimit(r.limit(), func(d time.Duration) string { return fmt.Sprint(int64(math.Ceil(d.Minutes()))) })
}

func (c *Call) sacct(ctx context.Context, o *arguments) (int, error) {
	if o.has("helpformat") {
		return 0, c.println(view.All(accountFields, func(f accountField) string { return f.name })...)
	}
	rows, err := c.accountedRows(ctx, o)
	if err != nil {
		return 1, err
	}
	fields, err := chooseAccountFields(o, rows)
	if err != nil {
		return 1, err
	}
	format := accountFormat{fields: fields}
	if o.has("parsable") || o.has("parsable2") {
		format.delimiter, format.endsInDelimiter = cmp.Or(o.last("delimiter"), "|"), !o.has("parsable2")
	}
	var lines []string
	if !o.has("noheader") {
		lines = format.headings()
	}
	for i := range rows {
		lines = append(lines, format.line(func(f accountField) string { return f.value(&rows[i]) }))
	}
	if slices.ContainsFunc(fields, func(f accountField) bool { return f.name == "State" || f.name == "ExitCode" }) {
		c.noteTold(rows)
	}
	return 0, c.println(lines...)
}

func (c *Call) accountedRows(ctx context.Context, o *arguments) (rows []row, err error) {
	f := filter{
		names: o.list("name"), users: append(o.list("user"), o.list("uid")...), partitions: o.list("partition"),
		accounts: o.list("accounts"), nodes: hostlist.Expand(o.last("nodelist")),
	}
	if f.states, err = parseStates(o.list("state")); err != nil {
		return nil, err
	}
	query, err := f.query(o.list("jobs"))
	if err != nil {
		return nil, err
	}
	until, err := readPeriod(o, query)
	if err != nil {
		return nil, err
	}
	jobs, err := c.rows(ctx, query, o.has("array"))
	isOnlyStep := func(id string) bool { return strings.HasSuffix(id, ".batch") }
	wantsJobs := !o.has("jobs") || !slices.ContainsFunc(o.list("jobs"), isOnlyStep) || len(o.list("jobs")) > 1
	for _, r := range f.apply(jobs) {
		if r.Job.Submitted > until {
			continue
		}
		if wantsJobs {
			rows = append(rows, r)
		}
		if r.attempt != nil && !o.has("allocations") {
			r.isStep = true
			rows = append(rows, r)
		}
	}
	return rows, err
}

// readPeriod gives the query its start, which is midnight unless jobs are named. It returns its end.
func readPeriod(o *arguments, query *pb.ScriptQuery) (until int64, _ error) {
	now := time.Now()
	start, errStart := parseInstant("starttime", cmp.Or(o.last("starttime"), "midnight"), now)
	if o.has("starttime") || !o.has("jobs") {
		query.EndedFrom = start.UnixNano()
	}
	// The server's clock may be ahead.
	if cmp.Or(o.last("endtime"), "now") == "now" {
		return math.MaxInt64, errStart
	}
	end, errEnd := parseInstant("endtime", o.last("endtime"), now)
	return end.Add(time.Second).UnixNano(), cmp.Or(errStart, errEnd)
}

func chooseAccountFields(o *arguments, rows []row) (fields []accountField, _ error) {
	names := append(o.list("format"), o.list("fields")...)
	if o.has("brief") {
		names = slices.Insert(names, 0, "JobID", "State", "ExitCode")
	}
	if len(names) == 0 {
		names = splitList(cmp.Or(os.Getenv("SACCT_FORMAT"), "JobID,JobName,Partition,Account,AllocCPUS,State,ExitCode"))
	}
	for _, written := range names {
		name, width, hasWidth := strings.Cut(strings.TrimSpace(written), "%")
		f, isKnown := findAccountField(name)
		if !isKnown {
			return nil, refused("the field " + name)
		}
		if hasWidth {
			asked, _ := strconv.ParseInt(width, 10, 16)
			f.width = cmp.Or(int(asked), f.width)
		}
		// These ids are longer than Slurm's, and must not be cut short unasked.
		for i := 0; i < len(rows) && !hasWidth && f.width < 0; i++ {
			f.width = min(f.width, -min(len(f.value(&rows[i])), 40))
		}
		fields = append(fields, f)
	}
	return fields, nil
}

// findAccountField takes the start of a name too.
func findAccountField(name string) (accountField, bool) {
	i := slices.IndexFunc(accountFields, func(f accountField) bool {
		return name != "" && strings.HasPrefix(strings.ToLower(f.name), strings.ToLower(name))
	})
	return accountFields[max(0, i)], i >= 0
}

// An accountFormat writes columns of fixed widths, unless it has a delimiter.
type accountFormat struct {
	fields          []accountField
	delimiter       string
	endsInDelimiter bool
}

func (a accountFormat) headings() []string {
	if a.delimiter != "" {
		return []string{a.line(func(f accountField) string { return f.name })}
	}
	return []string{
		a.line(func(f accountField) string { return f.name[:min(len(f.name), f.size())] }),
		a.line(func(f accountField) string { return strings.Repeat("-", f.size()) }),
	}
}

func (a accountFormat) line(valueOf func(accountField) string) string {
	var cells []string
	for _, f := range a.fields {
		value, width := valueOf(f), f.size()
		if a.delimiter == "" && utf8.RuneCountInString(value) > width {
			value = string([]rune(value)[:width-1]) + "+"
		}
		if a.delimiter == "" {
			value = fit(value, width, f.width > 0)
		}
		cells = append(cells, value)
	}
	if a.delimiter == "" || a.endsInDelimiter {
		cells = append(cells, "")
	}
	return strings.Join(cells, cmp.Or(a.delimiter, " "))
}
