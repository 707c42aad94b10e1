package slurm

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/base/hostlist"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// listedTime is how long squeue can show a job that has ended.
const listedTime = day

var squeueGrammar = grammar{
	honoured: `account|A= array|r format|o= Format|O= jobs|j= long|l name|n= nodelist|w= noheader|h partition|p= sort|S=
		states|t= user|u= users=`,
	passedOver: "all|a clusters|M= federation hide local me noconvert only-job-state qos|q= sibling verbose|v",
	rivals:     [][]string{{"format", "Format"}},
}

var squeueFields = []field[*row]{
	{"i", "JobArrayID", "JOBID", (*row).id},
	{"A", "JobID", "JOBID", func(r *row) string { return fmt.Sprint(r.rawID()) }},
	{"F", "ArrayJobID", "ARRAY_JOB_ID", func(r *row) string { return fmt.Sprint(r.Script.Id) }},
	{"K", "ArrayTaskID", "ARRAY_TASK_ID", func(r *row) string { return cmp.Or(r.indexList(), "N/A") }},
	{"j", "Name", "NAME", nameOf},
	{"P", "Partition", "PARTITION", partitionOf},
	{"u", "UserName", "USER", userOf},
	{"U", "UserID", "UID", uidOf},
	{"a", "Account", "ACCOUNT", func(r *row) string { return orNull(shown(r.Script.Account)) }},
	{"q", "QOS", "QOS", constant[*row]("normal")},
	{"k", "Comment", "COMMENT", func(r *row) string { return orNull(shown(r.Script.Comment)) }},
	{"t", "StateCompact", "ST", func(r *row) string { return r.state.code }},
	{"T", "State", "STATE", func(r *row) string { return r.state.name }},
	{"r", "Reason", "REASON", (*row).reason},
	{"R", "ReasonList", "NODELIST(REASON)", nodesOrReason},
	{"N", "NodeList", "NODELIST", (*row).nodeList},
	{"B", "BatchHost", "EXEC_HOST", func(r *row) string { return cmp.Or(r.attempt.GetNode(), "n/a") }},
	{"D", "NumNodes", "NODES", nodesOf},
	{"C", "NumCPUs", "CPUS", cpusOf},
	{"c", "MinCpus", "MIN_CPUS", func(r *row) string { return fmt.Sprint(r.Script.Cpus) }},
	{"m", "MinMemory", "MIN_MEMORY", func(r *row) string { return formatMiB(r.Needs.GetMemoryMib()) }},
	{"b", "tres-per-node", "TRES_PER_NODE", gpusPerNode},
	{"M", "TimeUsed", "TIME", func(r *row) string { return shortClock(r.elapsed()) }},
	{"l", "TimeLimit", "TIME_LIMIT", func(r *row) string { return formatLimit(r.limit(), shortClock) }},
	{"L", "TimeLeft", "TIME_LEFT", timeLeft},
	{"V", "SubmitTime", "SUBMIT_TIME", submittedOf},
	{"S", "StartTime", "START_TIME", func(r *row) string { return instant(r.attempt.GetStarted(), "N/A") }},
	{"e", "EndTime", "END_TIME", func(r *row) string { return instant(r.expectedEnd(), "N/A") }},
	{"E", "Dependency", "DEPENDENCY", dependencyOf},
	{"o", "Command", "COMMAND", commandOf},
	{"Z", "WorkDir", "WORK_DIR", folderOf},
	{"", "NumTasks", "TASKS", ranksOf},
	{"", "RestartCnt", "RESTART_COUNT", restartsOf},
	{"", "StdOut", "STDOUT", stdoutOf},
	{"", "StdErr", "STDERR", stderrOf},
	{"", "Cluster", "CLUSTER", constant[*row](cluster)},
	{"", "tres-alloc", "TRES_ALLOC", resourcesOf},
}

func nodesOrReason(r *row) string {
	if r.attempt == nil || r.state == failed || r.state == timedOut || r.state == outOfMemory {
		return "(" + r.reason() + ")"
	}
	return r.nodeList()
}

func gpusPerNode(r *row) string {
	if gpus := r.Needs.GetMilliGpus() / units.Milli; gpus > 0 {
		return fmt.Sprint("gres/gpu:", gpus)
	}
	return "N/A"
}

func timeLeft(r *row) string {
	return formatLimit(r.limit(), func(limit time.Duration) string { return shortClock(max(0, limit-r.elapsed())) })
}

func dependencyOf(r *row) string {
	if !r.Blocked {
		return "(null)"
	}
	return shown(r.Script.Dependency) + "(unfulfilled)"
}

func (c *Call) squeue(ctx context.Context, o *arguments) (int, error) {
	columns, err := squeueColumns(o)
	if err != nil {
		return 1, err
	}
	rows, err := c.queuedRows(ctx, o)
	if err != nil {
		return 1, err
	}
	listed := make([]*row, len(rows))
	for i := range rows {
		listed[i] = &rows[i]
	}
	if err := sortRows(listed, o.list("sort")); err != nil {
		return 1, err
	}
	lines := table(columns, listed, !o.has("noheader"))
	if o.has("long") && !o.has("noheader") {
		lines = slices.Insert(lines, 0, time.Now().Format("Mon Jan 02 15:04:05 2006"))
	}
	c.noteTold(rows)
	return 0, c.println(lines...)
}

func squeueColumns(o *arguments) ([]column[*row], error) {
	format := "%.18i %.9P %.8j %.8u %.2t %.10M %.6D %R"
	if o.has("long") {
		format = "%.18i %.9P %.8j %.8u %.8T %.10M %.9l %.6D %R"
	}
	if o.has("Format") {
		return columnsByName(o.last("Format"), squeueFields)
	}
	return columnsByLetter(cmp.Or(o.last("format"), os.Getenv("SQUEUE_FORMAT"), format), squeueFields)
}

func (c *Call) queuedRows(ctx context.Context, o *arguments) ([]row, error) {
	f := filter{
		names: o.list("name"), users: append(o.list("user"), o.list("users")...), partitions: o.list("partition"),
		accounts: o.list("account"), nodes: hostlist.Expand(o.last("nodelist")),
		states: []state{pending, running, completing},
	}
	ids := o.list("jobs")
	for _, word := range o.words {
		ids = append(ids, splitList(word)...)
	}
	query, err := f.query(ids)
	if err == nil && o.has("states") {
		f.states, err = parseStates(o.list("states"))
	}
	if err != nil {
		return nil, err
	}
	query.EndedFrom = onlyUnfinished
	if slices.ContainsFunc(f.states, state.hasEnded) {
		query.EndedFrom = time.Now().Add(-listedTime).UnixNano()
	}
	rows, err := c.rows(ctx, query, o.has("array"))
	if err == nil && len(rows) == 0 && len(ids) == 1 {
		err = c.checkKnown(ctx, query.Targets[0])
	}
	return f.apply(rows), err
}

func (c *Call) checkKnown(ctx context.Context, target *pb.ScriptTarget) error {
	jobs, err := c.Client.Scripts(ctx, &pb.ScriptQuery{Targets: []*pb.ScriptTarget{target}, NoTasks: true})
	if err == nil && len(jobs) == 0 {
		return fmt.Errorf("%w: %d", errInvalidID, target.Alias)
	}
	return err
}

// sortRows takes letters of fields, with a "-" for falling order. Otherwise what waits comes first.
func sortRows(rows []*row, keys []string) error {
	isPending := func(r *row) int {
		if r.state == pending {
			return 0
		}
		return 1
	}
	if len(keys) == 0 {
		slices.SortStableFunc(rows, func(a, b *row) int { return cmp.Compare(isPending(a), isPending(b)) })
	}
	for _, key := range slices.Backward(keys) {
		f, isKnown := findField(squeueFields, func(f field[*row]) bool { return f.letter == strings.TrimLeft(key, "+-") })
		if !isKnown {
			return refused("--sort=" + key)
		}
		slices.SortStableFunc(rows, func(a, b *row) int {
			if key[0] == '-' {
				a, b = b, a
			}
			return compareValues(f.value(a), f.value(b))
		})
	}
	return nil
}

// compareValues puts the shorter first of two that start with a digit, which is right for numbers, ids and times.
func compareValues(a, b string) int {
	isNumeric := func(s string) bool { return s != "" && s[0] >= '0' && s[0] <= '9' }
	if isNumeric(a) && isNumeric(b) && len(a) != len(b) {
		return cmp.Compare(len(a), len(b))
	}
	return cmp.Compare(a, b)
}
