package record

import (
	"time"

	"github.com/muster-hpc/muster/internal/base/lazy"
	"github.com/muster-hpc/muster/internal/base/tomlfile"
	"github.com/muster-hpc/muster/internal/model/option"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
	"github.com/muster-hpc/muster/internal/model/spec"
)

func (r *Record) manifest() manifest {
	m := manifest{Format: Format, Began: r.Began, Until: inSeconds(r.Until), Forgotten: r.Forgotten}
	for _, job := range r.Jobs {
		m.Jobs = append(m.Jobs, jobEntryOf(job))
		m.Attempts += len(job.Attempts)
	}
	for _, pool := range r.Pools {
		m.Pools = append(m.Pools, poolEntryOf(pool))
	}
	for _, p := range r.Pilots {
		m.Pilots = append(m.Pilots, pilotEntry{
			ID:        p.ID,
			Pool:      p.Pool,
			On:        p.System,
			Nodes:     p.Nodes,
			amount:    amountOf(p.Held.Proto()),
			Submitted: inSeconds(p.Submitted),
			Started:   inSeconds(p.Started),
			Ended:     inSeconds(p.Ended),
		})
	}
	for _, n := range r.Nodes {
		m.Nodes = append(m.Nodes, nodeEntry{
			ID:     n.ID,
			Name:   n.Name,
			Pilot:  n.Pilot,
			amount: amountOf(n.Offer.Proto()),
			Attr:   n.Attributes,
			Time:   optionalTime(int64(n.Limit)),
			Joined: inSeconds(n.Joined),
			Left:   inSeconds(n.Left),
		})
	}
	return m
}

func jobEntryOf(job *Job) jobEntry {
	entry := jobEntry{
		ID:          job.ID,
		Folder:      tomlfile.FromText(job.Spec.Directory),
		After:       formatJobs(job.After),
		AfterEach:   formatJobs(job.AfterEach),
		AfterAny:    formatJobs(job.AfterAny),
		Follows:     formatJobs(job.Follows),
		SubmittedBy: job.Parent,
		ReplacedBy:  job.ReplacedBy,
		ReplayOf:    job.Spec.ReplayOf,
		AddsTo:      tomlfile.FromTexts(addedTo(job.Spec)),
		Cancelled:   job.Cancelled,
		Interactive: job.Interactive,
		Submitted:   inSeconds(job.Submitted),
		Finished:    inSeconds(job.Finished),
		Retries:     retryEntries(job.Retries),
	}
	if n := job.Tasks; n != nil {
		entry.Tasks = &countsEntry{
			Waiting:   uint32(n.Waiting),
			Running:   uint32(n.Running),
			Succeeded: uint32(n.Succeeded),
			Failed:    uint32(n.Failed),
			Cancelled: uint32(n.Cancelled),
		}
	}
	if job.Spec.Cluster != nil {
		entry.Cluster = clusterEntryOf(job.Spec)
	} else {
		entry.File = jobFile(job)
	}
	return entry
}

// inSeconds is nil for Never, which leaves the key out.
func inSeconds(d time.Duration) *float64 {
	if d == Never {
		return nil
	}
	return new(float64(d.Microseconds()) / 1e6)
}

func exactTime(nanoseconds int64) string { return option.FormatTime(time.Duration(nanoseconds)) }

// optionalTime is "" for 0, which leaves the key out.
func optionalTime(nanoseconds int64) string {
	if nanoseconds == 0 {
		return ""
	}
	return exactTime(nanoseconds)
}

func amountOf(r *pb.Resources) (a amount) {
	if r.GetMilliCpus() != 0 {
		a.CPUs = option.FormatAmount(r.MilliCpus)
	}
	if r.GetMilliGpus() != 0 {
		a.GPUs = option.FormatAmount(r.MilliGpus)
	}
	if r.GetMemoryMib() != 0 {
		a.Mem = option.FormatSize(r.MemoryMib)
	}
	a.Resource = r.GetNamed()
	return a
}

func formatJobs(set ranges.Set) string {
	var array []*pb.IndexRange
	for _, span := range set {
		array = append(array, &pb.IndexRange{First: int64(span.Start), Last: int64(span.End - 1), Step: 1})
	}
	return spec.FormatArray(array)
}

var passwordInURL = lazy.Regexp(`(://[^/:@\s]*:)[^/@\s]*@`)

func poolEntryOf(p *pb.PoolSpec) poolEntry {
	var arguments [][]byte
	for _, argument := range p.NativeArguments {
		arguments = append(arguments, passwordInURL().ReplaceAll(argument, []byte("${1}PASSWORD@")))
	}
	return poolEntry{
		Name:      p.Name,
		On:        p.System,
		Nodes:     p.Nodes,
		amount:    amountOf(p.Resources),
		Time:      optionalTime(p.TimeLimit),
		Idle:      optionalTime(p.Idle),
		MinPilots: p.MinPilots,
		MaxPilots: p.MaxPilots,
		Setup:     tomlfile.FromText(p.Setup),
		Check:     tomlfile.FromText(p.Check),
		Attr:      p.Attributes,
		Arguments: tomlfile.FromTexts(arguments),
	}
}

func clusterEntryOf(job *pb.JobSpec) *clusterEntry {
	cluster := job.Cluster
	head := job.Groups[0].Template
	entry := &clusterEntry{
		Framework: cluster.Framework,
		Name:      job.Name,
		amount:    amountOf(cluster.Worker),
		Pool:      head.Pool,
		Time:      optionalTime(head.MinTime),
		Timeout:   exactTime(cluster.Timeout),
		NoAuth:    len(cluster.Secret) == 0,
	}
	if !cluster.Everywhere {
		workers := job.Groups[1]
		entry.Workers = int(workers.Array[0].Last + 1)
		entry.MinWorkers = min(entry.Workers, int(cluster.MinWorkers))
	}
	// The manifest has no keys for what sm_cluster sets up, so such a cluster is left with no command to run again.
	if len(cluster.Setup) == 0 && cluster.Join == nil {
		entry.Command = tomlfile.FromTexts(cluster.Driver)
	}
	return entry
}
