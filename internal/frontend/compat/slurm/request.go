package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/origin"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/model/option"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/resource"
	"github.com/muster-hpc/muster/internal/model/spec"
	"github.com/muster-hpc/muster/internal/node/batchscript"
	"github.com/muster-hpc/muster/internal/node/taskenv"
)

// These are the options of a job, which sbatch and srun share.
const (
	jobOptions = `job-name|J= chdir|D= comment= constraint|C= cpus-per-gpu= cpus-per-task|c= dependency|d= error|e=
		exclude|x= exclusive? export= gpus|G= gpus-per-node= gpus-per-task= gres= input|i= mem= mem-per-cpu= mem-per-gpu=
		mincpus= nice? nodelist|w= nodes|N= ntasks|n= ntasks-per-gpu= ntasks-per-node= tasks-per-node= open-mode= output|o=
		partition|p= quiet|Q signal= time|t= time-min= `
	jobOptionsPassedOver = `account|A= qos|q= reservation= wckey= clusters|M= mail-type= mail-user= verbose|v tmp= hint=
		threads-per-core= cores-per-socket= sockets-per-node= extra-node-info|B= ntasks-per-core= ntasks-per-socket=
		mem-bind= gpu-bind= gpu-freq= cpu-freq= gres-flags= switches= network= contiguous spread-job use-min-nodes
		oversubscribe|s no-kill|k? profile= acctg-freq= prefer= propagate? `
)

var jobRivals = [][]string{
	{"mem", "mem-per-cpu", "mem-per-gpu"}, {"requeue", "no-requeue"}, {"ntasks-per-node", "tasks-per-node"},
}

// A request is a job while its options are read.
type request struct {
	*Call
	options *arguments
	size    *size
	script  *pb.Script
	draft   *option.Draft
	// pools are those that it may use.
	pools []*pb.Pool
}

// submit returns the job, and its id. words are the script's name and its arguments.
func (c *Call) submit(ctx context.Context, options *arguments, script *pb.Script, content []byte, words []string) (
	submission conn.Submission, _ error,
) {
	r := &request{Call: c, options: options, script: script, draft: option.NewDraft()}
	if err := r.read(ctx); err != nil {
		return submission, err
	}
	ids := uint32(1)
	if script.IsArray {
		ids += arraySize(r.draft.Entry.Array)
	}
	for tries := 1; ; tries++ {
		script.Id = reserveIDs(ids)
		job, err := r.finish(content, words)
		if err != nil {
			return submission, err
		}
		c.Client.Server.Own = isAwaited(c.Folder)
		if options.has("test-only") {
			_, err = c.Client.SubmitAsIs(ctx, &pb.SubmitRequest{Spec: job, MustFit: true, DryRun: true})
			return submission, r.explain(err)
		}
		submission, err = c.Client.Submit(ctx, &pb.SubmitRequest{Spec: job, MustFit: true})
		const mostTries = 10
		if err == nil || tries == mostTries || !strings.Contains(err.Error(), spec.ErrAliasTaken.Error()) {
			return submission, r.explain(err)
		}
	}
}

func arraySize(array []*pb.IndexRange) uint32 {
	var size int64
	for _, indices := range array {
		size = min(size+(indices.Last-indices.First)/indices.Step+1, math.MaxInt32)
	}
	return uint32(size)
}

// explain puts muster's refusal in the terms of the options that have led to it.
func (r *request) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case !errors.Is(err, conn.ErrInvalid) || !strings.Contains(err.Error(), "--require"):
	case r.options.last("constraint") != "":
		err = fmt.Errorf(`%w. For --constraint, nodes need an --attr such as features=a,b; --constraint="" drops it`, err)
	case r.size.gpuType != "":
		err = fmt.Errorf("%w. For a type of GPU, nodes need --attr gpu_type=%s", err, r.size.gpuType)
	}
	return fmt.Errorf("Batch job submission failed: %w", err) //nolint:staticcheck // These are Slurm's words.
}

func (r *request) read(ctx context.Context) (err error) {
	o, s := r.options, r.script
	s.Account, s.Comment, s.Dependency = []byte(o.last("account")), []byte(o.last("comment")), []byte(o.last("dependency"))
	if r.size, err = readSize(o); err != nil {
		return err
	}
	if r.pools, err = r.Client.StoredPools(ctx); err != nil {
		return err
	}
	folder, err := filepath.Abs(o.last("chdir"))
	if err != nil {
		return err
	}
	s.Folder = []byte(folder)
	for _, step := range []func() error{r.readArray, r.readPlace, r.readTime, r.readSignal, r.readExport, r.readRest} {
		if err := step(); err != nil {
			return err
		}
	}
	if err := r.layOut(ctx); err != nil {
		return err
	}
	return r.addDependencies(ctx, r.draft.Job, o.last("dependency"), string(s.Name))
}

// tell gives the script one of Slurm's variables.
func (r *request) tell(name string, value any) {
	r.script.Variables = append(r.script.Variables, fmt.Appendf(nil, "SLURM_%s=%v", name, value))
}

func (r *request) readArray() (err error) {
	if !r.options.has("array") {
		return nil
	}
	entry := r.draft.Entry
	// To Slurm, %0 is no limit.
	written := strings.TrimSuffix(strings.NewReplacer("[", "", "]", "").Replace(r.options.last("array")), "%0")
	if entry.Array, entry.MaxRunning, err = spec.ParseArray(written); err != nil {
		return fmt.Errorf("--array: %w", err)
	}
	if arraySize(entry.Array) > mostArrayTasks {
		return fmt.Errorf("--array may have at most %s tasks", text.Number(mostArrayTasks))
	}
	r.script.IsArray = true
	step := int64(1)
	if len(entry.Array) == 1 {
		step = entry.Array[0].Step
	}
	r.tell("ARRAY_TASK_COUNT", arraySize(entry.Array))
	r.tell("ARRAY_TASK_MIN", entry.Array[0].First)
	r.tell("ARRAY_TASK_MAX", entry.Array[len(entry.Array)-1].Last)
	r.tell("ARRAY_TASK_STEP", step)
	return nil
}

func (r *request) readTime() error {
	limit, errLimit := parseLimit("time", r.options.last("time"))
	least, errLeast := parseLimit("time-min", r.options.last("time-min"))
	r.script.TimeLimit, r.draft.Task.TimeLimit = int64(limit), int64(limit)
	r.draft.Task.MinTime = int64(cmp.Or(least, r.timeToAskFor(limit)))
	return cmp.Or(errLimit, errLeast)
}

// timeToAskFor is how long a node must have left. Limits are generous, so one that no node could meet is no reason not
// to try. Only a pool can bring a node that has longer.
func (r *request) timeToAskFor(limit time.Duration) time.Duration {
	var longest time.Duration
	for _, pool := range r.pools {
		longest = max(longest, cmp.Or(time.Duration(pool.Spec.TimeLimit), math.MaxInt64))
	}
	// A pilot spends some of its time on its start and its end.
	if limit > longest/10*9 {
		return longest / 2
	}
	return limit
}

// readSignal reads [R][B:]SIGNAL[@SECONDS].
func (r *request) readSignal() error {
	if !r.options.has("signal") {
		return nil
	}
	written, lead, _ := strings.Cut(r.options.last("signal"), "@")
	warning := &pb.ScriptSignal{}
	if flags, name, hasFlags := strings.Cut(written, ":"); hasFlags {
		written = name
		if strings.ContainsAny(flags, "Bb") {
			warning.Receivers = pb.Receivers_RECEIVERS_SCRIPT
		}
	}
	seconds, err := strconv.ParseUint(cmp.Or(lead, "60"), 10, 16)
	if err != nil {
		return fmt.Errorf("--signal=%s must be written like B:USR1@60", r.options.last("signal"))
	}
	if warning.Number, err = parseSignal(written); err != nil {
		return err
	}
	r.script.Warning, r.script.Lead = warning, int64(max(1, seconds))*int64(time.Second)
	// Such a job saves its work at a pilot's end too, and then goes on in another.
	if !r.options.has("no-requeue") && len(r.pools) > 0 && r.script.Lead < r.draft.Task.MinTime {
		r.draft.Task.Warning = &pb.Warning{Signal: warning.Number, Lead: r.script.Lead}
	}
	return nil
}

func (r *request) readExport() error {
	variables, err := exported(r.options.last("export"), taskenv.Parse(text.Strings(spec.CleanEnvironment())))
	if err != nil {
		return err
	}
	if path, isSet := variables["PATH"]; isSet {
		variables["PATH"] = batchscript.WithoutFolders(path)
	}
	r.draft.Job.Environment = text.Bytes(variables.List())
	return nil
}

// exported reads --export. least is what is passed on in any case.
func exported(list string, least taskenv.Variables) (taskenv.Variables, error) {
	own := taskenv.Parse(os.Environ())
	items := splitQuoted(cmp.Or(list, "ALL"))
	variables := least
	if slices.ContainsFunc(items, func(item string) bool { return strings.EqualFold(item, "ALL") }) {
		variables = maps.Clone(own)
	}
	for _, item := range items {
		name, value, hasValue := strings.Cut(item, "=")
		inherited, isSet := own[name]
		switch {
		case name == "":
			return nil, fmt.Errorf("--export: %q has no name", item)
		case hasValue:
			variables[name] = value
		case isSet:
			variables[name] = inherited
		}
	}
	return variables, nil
}

// splitQuoted splits at the commas that are not between quotes, and keeps the quotes, as Slurm does.
func splitQuoted(list string) []string {
	var quote rune
	return strings.FieldsFunc(list, func(r rune) bool {
		if r == quote {
			quote = 0
		} else if quote == 0 && (r == '"' || r == '\'') {
			quote = r
		}
		return r == ',' && quote == 0
	})
}

func (r *request) readRest() error {
	o, s := r.options, r.script
	r.draft.Task.AtMostOnce = o.has("no-requeue")
	if o.has("nice") {
		nice, err := strconv.ParseInt(cmp.Or(o.last("nice"), "100"), 10, 31)
		if err != nil {
			return fmt.Errorf("--nice=%s must be a whole number", o.last("nice"))
		}
		r.draft.Task.Priority = int32(-nice)
	}
	if o.has("begin") && o.last("begin") != "now" {
		return refused("--begin")
	}
	if mode := strings.ToLower(o.last("open-mode")); mode != "" && mode[0] != 'a' && mode[0] != 't' {
		return fmt.Errorf("--open-mode=%s must be append or truncate", mode)
	}
	s.Append = isAppending(o)
	// Slurm takes names that muster does not. Such a job has its name only for these commands.
	if spec.CheckJobName(string(s.Name)) == nil {
		r.draft.Job.Name = string(s.Name)
	}
	host, _ := os.Hostname()
	folder, err := os.Getwd()
	r.tell("JOB_NAME", string(s.Name))
	r.tell("JOB_PARTITION", string(s.Partition))
	r.tell("CLUSTER_NAME", cluster)
	r.tell("SUBMIT_DIR", folder)
	r.tell("SUBMIT_HOST", host)
	for _, name := range []string{"account", "qos", "dependency"} {
		if o.last(name) != "" {
			r.tell("JOB_"+strings.ToUpper(name), o.last(name))
		}
	}
	return err
}

func isAppending(options *arguments) bool {
	return strings.HasPrefix(strings.ToLower(options.last("open-mode")), "a")
}

func (r *request) layOut(ctx context.Context) error {
	var offers []resource.Amount
	if r.size.needsOffers() {
		var err error
		if offers, err = r.offers(ctx); err != nil {
			return err
		}
	}
	l, err := r.size.layOut(offers)
	if err != nil {
		return err
	}
	s := r.script
	s.Nodes, s.Ranks, s.CpusPerRank = uint32(l.nodes), uint32(l.ranks), uint32(l.cpusPerRank)
	s.Cpus, s.GpusPerRank = uint32(l.need.MilliCPUs/units.Milli), uint32(r.size.gpusPerRank)
	r.draft.Task.Needs = l.need.Proto()
	if l.nodes > 1 {
		r.draft.Gang.Nodes = uint32(l.nodes)
		r.draft.Roles = []option.Role{{Name: "script", Size: 1}, {Name: "node", Size: l.nodes - 1, Service: true}}
	}
	r.tellOfSize(l)
	if l.isWholeNode {
		return r.draft.Set("require", fmt.Sprintf("cpus <= %d", s.Cpus))
	}
	return nil
}

// tellOfSize sets only what Slurm does. Frameworks take SLURM_NTASKS for a sign that srun has started them.
func (r *request) tellOfSize(l layout) {
	s := r.size
	if s.ranks+s.ranksPerNode+s.ranksPerGPU > 0 {
		r.tell("NTASKS", l.ranks)
		r.tell("NPROCS", l.ranks)
	}
	asked := map[string]int64{
		"NTASKS_PER_NODE": int64(s.ranksPerNode), "CPUS_PER_TASK": int64(s.cpusPerRank), "CPUS_PER_GPU": int64(s.cpusPerGPU),
		"MEM_PER_NODE": s.memory, "MEM_PER_CPU": s.memoryPerCPU, "MEM_PER_GPU": s.memoryPerGPU,
	}
	for _, name := range slices.Sorted(maps.Keys(asked)) {
		if asked[name] > 0 {
			r.tell(name, asked[name])
		}
	}
	for _, name := range []string{"gpus", "gpus-per-node", "gpus-per-task"} {
		if r.options.last(name) != "" {
			r.tell(strings.ToUpper(strings.ReplaceAll(name, "-", "_")), r.options.last(name))
		}
	}
}

func (r *request) finish(content []byte, words []string) (*pb.JobSpec, error) {
	draft := r.draft.ForEntry()
	spec.SetScript(draft.Task, r.script, content, words)
	job, err := draft.FinishJob()
	if err != nil {
		return nil, err
	}
	job.Alias = r.script.Id
	return job, origin.Complete(job)
}
