package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/hostlist"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
)

var scontrolGrammar = grammar{
	honoured:   "oneliner|o",
	passedOver: "all|a clusters|M= details|d hide quiet|Q verbose|v",
}

func (c *Call) scontrol(ctx context.Context, o *arguments) (int, error) {
	// Missing words read as empty ones.
	words := slices.Concat(o.words, []string{"", "", ""})
	switch strings.ToLower(words[0]) {
	case "show":
		// The name may follow an "=".
		kind, name, _ := strings.Cut(words[1], "=")
		records, err := c.show(ctx, strings.ToLower(kind), cmp.Or(name, words[2]))
		if err != nil {
			return 1, err
		}
		return 0, c.println(view.All(records, func(r record) string { return r.format(o.has("oneliner")) })...)
	case "requeue":
		return 0, c.requeue(ctx, splitList(strings.Join(o.words[1:], ",")))
	case "version":
		return 0, c.println("slurm " + version)
	case "":
		return 1, errors.New("say what to do: show job, hostnames, node, partition or config; or requeue")
	}
	return 1, refused("scontrol " + words[0])
}

// A record is the lines about one thing. One of a single line is printed as it is.
type record []string

func (r record) format(isOneLine bool) string {
	if isOneLine || len(r) == 1 {
		return strings.Join(r, " ")
	}
	return strings.Join(r, "\n   ") + "\n"
}

func plain(lines ...string) []record {
	return view.All(lines, func(line string) record { return record{line} })
}

func (c *Call) show(ctx context.Context, kind, name string) ([]record, error) {
	switch strings.TrimSuffix(kind, "s") {
	case "job", "jobid":
		return c.showJobs(ctx, name)
	case "hostname":
		list := cmp.Or(name, os.Getenv("SLURM_JOB_NODELIST"))
		if list == "" {
			return nil, errors.New("the list of hosts is empty")
		}
		return plain(hostlist.Expand(strings.Join(strings.Fields(list), ","))...), nil
	case "hostlist":
		return plain(strings.Join(hostlist.Expand(name), ",")), nil
	case "config", "conf":
		return configuration(), nil
	case "node", "partition", "part":
		return c.showMachines(ctx, kind[0] == 'n', name)
	}
	return nil, refused("scontrol show " + kind)
}

func configuration() []record {
	settings := [][2]string{
		{"AccountingStorageType", "accounting_storage/slurmdbd"},
		{"ClusterName", cluster},
		{"JobRequeue", "1"},
		{"KillWait", "5 sec"},
		{"MaxArraySize", fmt.Sprint(mostArrayTasks)},
		{"MaxJobCount", fmt.Sprint(spec.MaxTasks)},
		{"MinJobAge", fmt.Sprint(int64(listedTime/time.Second), " sec")},
		{"MpiDefault", "none"},
		{"SLURM_VERSION", version},
	}
	lines := []string{"Configuration data as of " + instant(time.Now().UnixNano(), "")}
	for _, setting := range settings {
		lines = append(lines, fmt.Sprintf("%-23s = %s", setting[0], setting[1]))
	}
	return plain(lines...)
}

func (c *Call) showJobs(ctx context.Context, id string) ([]record, error) {
	targets, err := parseIDs(splitList(id))
	if err != nil {
		return nil, err
	}
	query := &pb.ScriptQuery{Targets: targets}
	if id == "" {
		query.EndedFrom = time.Now().Add(-listedTime).UnixNano()
	}
	rows, err := c.rows(ctx, query, false)
	switch {
	case err != nil:
		return nil, err
	case len(rows) == 0 && id != "":
		return nil, fmt.Errorf("%w: %s", errInvalidID, id)
	case len(rows) == 0:
		return plain("No jobs in the system"), nil
	}
	c.noteTold(rows)
	return view.All(rows, func(r row) record { return r.record() }), nil
}

func (r *row) record() record {
	first := fmt.Sprint("JobId=", r.rawID())
	if r.Script.IsArray {
		first += fmt.Sprintf(" ArrayJobId=%d ArrayTaskId=%s", r.Script.Id, r.indexList())
	}
	mayRequeue := 1
	if r.AtMostOnce {
		mayRequeue = 0
	}
	lines := record{
		first + " JobName=" + nameOf(r),
		fmt.Sprintf("UserId=%s(%s) Account=%s QOS=normal", userOf(r), uidOf(r), orNull(shown(r.Script.Account))),
		fmt.Sprintf("JobState=%s Reason=%s Dependency=%s", r.state.name, r.reason(), dependencyOf(r)),
		fmt.Sprintf("Requeue=%d Restarts=%s BatchFlag=1 Reboot=0 ExitCode=%s", mayRequeue, restartsOf(r), exitCodeOf(r)),
		fmt.Sprintf("RunTime=%s TimeLimit=%s", clock(r.elapsed()), formatLimit(r.limit(), clock)),
		"SubmitTime=" + submittedOf(r),
		"StartTime=" + instant(r.attempt.GetStarted(), "Unknown") + " EndTime=" + instant(r.expectedEnd(), "Unknown"),
		"Partition=" + partitionOf(r),
		"NodeList=" + r.nodeList(),
		"BatchHost=" + r.attempt.GetNode(),
		fmt.Sprintf("NumNodes=%s NumCPUs=%s NumTasks=%s CPUs/Task=%d",
			nodesOf(r), cpusOf(r), ranksOf(r), r.Script.CpusPerRank),
		"ReqTRES=" + resourcesOf(r),
		fmt.Sprintf("MinCPUsNode=%d MinMemoryNode=%s", r.Script.Cpus, formatMiB(r.Needs.GetMemoryMib())),
		"Command=" + commandOf(r),
		"WorkDir=" + folderOf(r),
	}
	if len(r.Script.Comment) > 0 {
		lines = append(lines, "Comment="+shown(r.Script.Comment))
	}
	return append(lines, "StdErr="+stderrOf(r), "StdIn="+cmp.Or(r.fileOf(r.Script.Input), os.DevNull),
		"StdOut="+stdoutOf(r), fmt.Sprint("MusterJob=", r.Job.Id))
}

func (c *Call) showMachines(ctx context.Context, wantsNodes bool, list string) (records []record, _ error) {
	partitions, err := c.partitions(ctx)
	if err != nil {
		return nil, err
	}
	names := hostlist.Expand(list)
	isWanted := func(name string) bool { return list == "" || slices.Contains(names, name) }
	for _, p := range partitions {
		if !wantsNodes && isWanted(p.name) {
			records = append(records, p.record())
		}
	}
	for _, n := range partitions[0].nodes {
		if wantsNodes && isWanted(n.Offer.GetName()) {
			records = append(records, nodeRecord(n))
		}
	}
	if len(records) == 0 && list != "" {
		return nil, fmt.Errorf("%s not found", list)
	}
	return records, nil
}

func (p *partition) record() record {
	isDefault := "NO"
	if p.name == allNodes {
		isDefault = "YES"
	}
	var cpus int64
	for _, n := range p.nodes {
		cpus += n.Offer.GetResources().GetMilliCpus() / units.Milli
	}
	return record{
		"PartitionName=" + p.name,
		fmt.Sprintf("Default=%s MaxTime=%s", isDefault, formatLimit(p.limit, clock)),
		"Nodes=" + orNull(p.nodeList()),
		fmt.Sprintf("State=UP TotalCPUs=%d TotalNodes=%d", cpus, len(p.nodes)),
	}
}

func nodeRecord(n *pb.Node) record {
	alone := &partition{nodes: []*pb.Node{n}}
	used, all := countCPUs(n)
	return record{
		"NodeName=" + n.Offer.GetName(),
		fmt.Sprintf("CPUAlloc=%d CPUTot=%d", used, all),
		"AvailableFeatures=" + alone.features(),
		"Gres=" + alone.gres(),
		fmt.Sprintf("NodeAddr=%s NodeHostName=%[1]s", n.Offer.GetHost()),
		fmt.Sprintf("RealMemory=%d AllocMem=%d", alone.resources().GetMemoryMib(), n.Used.GetMemoryMib()),
		"State=" + strings.ToUpper(nodeState(n).name),
		"Partitions=" + strings.TrimSuffix(allNodes+","+n.Pool, ","),
	}
}
