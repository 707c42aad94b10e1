package replay

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-hpc/muster/internal/api/jobinput"
	"github.com/muster-hpc/muster/internal/framework/cluster"
	"github.com/muster-hpc/muster/internal/history/record"
	"github.com/muster-hpc/muster/internal/history/remap"
	"github.com/muster-hpc/muster/internal/model/each"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// A table is the content of a job file.
type table = map[string]any

// A sampleJob is the short form of a recorded job.
type sampleJob struct {
	// file is `true` for one task, unless it is given. The items of `each` are /data/a, /data/b and /data/c.
	file table
	// cluster, if set, takes the place of the file.
	cluster *cluster.Request
	// ends has a letter of endings for each task.
	ends                   string
	after, follows         []uint32
	parent, replayOf       int
	cancelled, interactive bool
}

// endings has the last attempt that each letter stands for. A task with any other letter never ran.
var endings = map[rune]record.Attempt{
	's': {State: record.Succeeded, ExitCode: 0},
	'f': {State: record.Failed, ExitCode: 1},
	'c': {State: record.Cancelled, ExitCode: -1},
	'i': {State: record.Interrupted, ExitCode: -1},
}

// recordOf numbers the jobs from 1. A job's tasks have run one after the other, for 10 seconds each.
func recordOf(t *testing.T, samples ...sampleJob) *record.Record {
	t.Helper()
	r := &record.Record{Began: time.Unix(1e9, 0)}
	for i, sample := range samples {
		job := &record.Job{
			ID:          i + 1,
			Spec:        sample.spec(t),
			After:       setOf(sample.after),
			Follows:     setOf(sample.follows),
			Parent:      sample.parent,
			Cancelled:   sample.cancelled,
			Interactive: sample.interactive,
		}
		job.Layout = spec.NewLayout(job.Spec)
		if sample.replayOf != 0 {
			job.Spec.ReplayOf = r.Lineage(r.Jobs[sample.replayOf-1])
		}
		for slot, letter := range sample.ends {
			if attempt, ran := endings[letter]; ran {
				attempt.Slot = uint32(slot)
				attempt.Start = time.Duration(slot) * 10 * time.Second
				attempt.Duration = 10 * time.Second
				job.Attempts = append(job.Attempts, attempt)
			}
		}
		r.Jobs = append(r.Jobs, job)
	}
	return r
}

func (s sampleJob) spec(t *testing.T) *pb.JobSpec {
	t.Helper()
	if s.cluster != nil {
		job := &pb.JobSpec{Directory: []byte("/work")}
		check(t, s.cluster.Fill(job))
		return job
	}
	if s.file == nil {
		s.file = table{"command": "true"}
	}
	readItems := func(_ string, group *pb.Group) (err error) {
		group.Items, err = each.Of([]string{"/data/a", "/data/b", "/data/c"}, nil, nil)
		return err
	}
	input := jobinput.Input{File: "job", Table: s.file, ReadItems: readItems, Unchecked: true}
	job, err := input.Job()
	check(t, err)
	job.Directory = []byte("/work")
	return job
}

// array is the file of a job with those indices.
func array(indices string) table { return table{"command": "true", "array": indices} }

// planOf plans to run the whole of one job file again.
func planOf(t *testing.T, file table) *Plan {
	t.Helper()
	return NewPlan(recordOf(t, sampleJob{file: file}), Choice{})
}

func setOf(ids []uint32) (set ranges.Set) {
	for _, id := range ids {
		set.Add(ranges.One(id))
	}
	return set
}

func rulesOf(t *testing.T, written ...string) *remap.Rules {
	t.Helper()
	rules := &remap.Rules{}
	for _, rule := range written {
		check(t, rules.Add(rule))
	}
	return rules
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if difference := cmp.Diff(want, got); difference != "" {
		t.Errorf("-want +got:\n%s", difference)
	}
}
