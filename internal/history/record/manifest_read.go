package record

import (
	"cmp"
	"fmt"
	"path"
	"slices"

	"github.com/muster-hpc/muster/internal/api/jobinput"
	"github.com/muster-hpc/muster/internal/api/origin"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/tomlfile"
	"github.com/muster-hpc/muster/internal/framework/cluster"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/resource"
	"github.com/muster-hpc/muster/internal/model/spec"
)

const largestID = 1<<31 - 2

func (r *reader) readManifest() (m manifest, _ error) {
	name, data, err := r.read(ManifestFile)
	if err != nil {
		return m, err
	}
	r.manifest, err = tomlfile.New(name, data)
	if err != nil {
		return m, err
	}
	err = r.manifest.Decode(&m)
	// A later format has keys that this one lacks, and the format is the cause to name.
	if m.Format > Format {
		err := fmt.Errorf("the record has format %d, and this muster reads up to %d: upgrade muster", m.Format, Format)
		return m, r.manifest.ErrorAt("", 0, "format", err)
	}
	if err != nil {
		return m, err
	}
	if m.Format < 1 {
		return m, &text.LineError{File: name, Line: 1, Err: fmt.Errorf("a record starts with format = %d", Format)}
	}
	return m, nil
}

func (r *reader) addEntries(m manifest) error {
	r.Began = m.Began
	r.Forgotten = m.Forgotten
	r.format = m.Format
	top := &entryReader{file: r.manifest}
	r.Until = top.instant("until", m.Until, 0)
	if top.err != nil {
		return top.err
	}
	for _, entry := range m.Jobs {
		r.lastJob = max(r.lastJob, min(entry.ID, largestID))
	}
	if err := eachEntry(r, "job", m.Jobs, r.addJob); err != nil {
		return err
	}
	if err := eachEntry(r, "pool", m.Pools, r.addPool); err != nil {
		return err
	}
	if err := eachEntry(r, "pilot", m.Pilots, r.addPilot); err != nil {
		return err
	}
	return eachEntry(r, "node", m.Nodes, r.addNode)
}

// eachEntry adds the entries under a heading, up to the first that has a fault.
func eachEntry[T any](r *reader, heading string, entries []T, add func(*entryReader, T)) error {
	for number, entry := range entries {
		e := &entryReader{file: r.manifest, heading: heading, number: number}
		add(e, entry)
		if e.err != nil {
			return e.err
		}
	}
	return nil
}

func checkID[T any](e *entryReader, id int, earlier []T, idOf func(T) int) {
	least := 1
	if len(earlier) > 0 {
		least += idOf(earlier[len(earlier)-1])
	}
	e.require("id", id >= least && id <= largestID,
		"each %s needs one that is above those before it, so %d or more", e.heading, least)
}

func (r *reader) addJob(e *entryReader, entry jobEntry) {
	checkID(e, entry.ID, r.Jobs, func(j *Job) int { return j.ID })
	job := &Job{
		ID:          entry.ID,
		After:       e.jobs("after", entry.After, r.lastJob+1),
		AfterEach:   e.jobs("after-each", entry.AfterEach, r.lastJob+1),
		AfterAny:    e.jobs("after-any", entry.AfterAny, r.lastJob+1),
		Follows:     e.jobs("follows", entry.Follows, entry.ID),
		Parent:      entry.SubmittedBy,
		ReplacedBy:  entry.ReplacedBy,
		Cancelled:   entry.Cancelled,
		Interactive: entry.Interactive,
		Submitted:   e.instant("submitted", entry.Submitted, 0),
		Finished:    e.instant("finished", entry.Finished, Never),
	}
	if n := entry.Tasks; n != nil {
		job.Tasks = new(view.CountsOf(&pb.TaskCounts{
			Waiting:   int64(n.Waiting),
			Running:   int64(n.Running),
			Succeeded: int64(n.Succeeded),
			Failed:    int64(n.Failed),
			Cancelled: int64(n.Cancelled),
		}))
	}
	e.require("submitted-by", job.Parent >= 0 && job.Parent < job.ID, "it can name only a job before job %d", job.ID)
	isLater := job.ReplacedBy > job.ID && job.ReplacedBy <= r.lastJob
	e.require("replaced-by", job.ReplacedBy == 0 || isLater, "it can name only a job after job %d", job.ID)
	folder := e.text("folder", entry.Folder)
	e.require("folder", len(folder) == 0 || folder[0] == '/', "%q is not an absolute path", folder)
	e.check("folder", spec.CheckValue(folder))
	hasFile := entry.File != ""
	isCluster := entry.Cluster != nil
	e.require("file", hasFile != isCluster, "a job needs either a file or a [job.cluster]")
	if e.err != nil {
		return
	}
	if isCluster {
		job.Spec = readCluster(e, entry.Cluster)
	} else {
		job.Spec = r.readJobFile(e, entry.File, entry.ReplayOf)
	}
	if e.err != nil {
		return
	}
	if len(folder) > 0 {
		job.Spec.Directory = folder
	}
	if !spec.IsClean(job.Spec.Environment) {
		job.Spec.Environment = r.environment
	}
	job.Spec.ReplayOf = entry.ReplayOf
	markAddedTo(job.Spec, e.texts("adds-to", entry.AddsTo))
	job.Retries = e.retries(entry.Retries)
	job.Layout = spec.NewLayout(job.Spec)
	r.Jobs = append(r.Jobs, job)
}

func (r *reader) readJobFile(e *entryReader, file, replayOf string) *pb.JobSpec {
	name, data, err := r.read(file)
	if err != nil {
		e.check("file", err)
		return nil
	}
	input := jobinput.Input{
		File:      name,
		Files:     map[string][]byte{name: data},
		Unchecked: true,
		ReplayOf:  replayOf,
		ReadItems: func(table string, group *pb.Group) error {
			return r.readItems(path.Join(path.Dir(file), table), group)
		},
	}
	job, err := input.Job()
	if err != nil {
		// This fault has its place in the job file, not in the manifest.
		e.err = err
		return nil
	}
	namesJobs := len(job.After)+len(job.AfterEach)+len(job.AfterAny) > 0
	e.require("file", !namesJobs, `%s names jobs to come after: put their ids here, as after = "1"`, name)
	return job
}

func readCluster(e *entryReader, entry *clusterEntry) *pb.JobSpec {
	request := cluster.Request{
		Framework:  entry.Framework,
		Workers:    entry.Workers,
		MinWorkers: entry.MinWorkers,
		Worker:     e.resources(entry.amount),
		Driver:     text.Strings(e.texts("command", entry.Command)),
		Pool:       entry.Pool,
		NoAuth:     entry.NoAuth,
		Time:       e.time("time", entry.Time),
		Timeout:    e.time("timeout", entry.Timeout),
	}
	job := &pb.JobSpec{Name: entry.Name}
	e.check("cluster", request.Fill(job))
	e.check("cluster", origin.Complete(job))
	return job
}

func (r *reader) addPool(e *entryReader, entry poolEntry) {
	pool := &pb.PoolSpec{
		Name:            entry.Name,
		System:          entry.On,
		Nodes:           cmp.Or(entry.Nodes, 1),
		Resources:       e.resources(entry.amount),
		TimeLimit:       int64(e.time("time", entry.Time)),
		Idle:            int64(e.time("idle", entry.Idle)),
		MinPilots:       entry.MinPilots,
		MaxPilots:       cmp.Or(entry.MaxPilots, 1),
		Setup:           e.text("setup", entry.Setup),
		Check:           e.text("check", entry.Check),
		Attributes:      entry.Attr,
		NativeArguments: e.texts("arguments", entry.Arguments),
	}
	nameTaken := slices.ContainsFunc(r.Pools, func(other *pb.PoolSpec) bool { return other.Name == pool.Name })
	e.require("name", !nameTaken, "an earlier pool has it too")
	e.check("pool", spec.CheckPool(pool))
	r.Pools = append(r.Pools, pool)
}

func (r *reader) addPilot(e *entryReader, entry pilotEntry) {
	checkID(e, entry.ID, r.Pilots, func(p Pilot) int { return p.ID })
	e.require("nodes", entry.Nodes >= 0 && entry.Nodes <= largestID, "%d is out of range", entry.Nodes)
	r.Pilots = append(r.Pilots, Pilot{
		ID:        entry.ID,
		Nodes:     entry.Nodes,
		Pool:      entry.Pool,
		System:    entry.On,
		Submitted: e.instant("submitted", entry.Submitted, 0),
		Started:   e.instant("started", entry.Started, Never),
		Ended:     e.instant("ended", entry.Ended, Never),
		Held:      resource.From(e.resources(entry.amount)),
	})
}

func (r *reader) addNode(e *entryReader, entry nodeEntry) {
	checkID(e, entry.ID, r.Nodes, func(n Node) int { return n.ID })
	offer := e.resources(entry.amount)
	e.check("node", spec.CheckOffer(offer, entry.Attr))
	joined := e.instant("joined", entry.Joined, 0)
	r.Nodes = append(r.Nodes, Node{
		ID:         entry.ID,
		Pilot:      entry.Pilot,
		Name:       entry.Name,
		Offer:      resource.From(offer),
		Attributes: entry.Attr,
		Joined:     joined,
		Left:       max(joined, e.instant("left", entry.Left, joined)),
		Limit:      e.time("time", entry.Time),
	})
}
