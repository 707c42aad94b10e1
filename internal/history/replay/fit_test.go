package replay

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/history/record"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/resource"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// siteOf has nodes of one size, with no GPU and no attribute. It holds jobs of one role.
func siteOf(nodes int, cpus int64) Site {
	site := Site{}
	for range nodes {
		site.MilliCPUs = append(site.MilliCPUs, cpus*1000)
	}
	site.Refuses = func(job *pb.JobSpec) error {
		task := job.Groups[0].Template
		needs := spec.Templates(task)[0].Needs
		switch {
		case int(task.Gang.GetNodes()) > nodes:
			return Refusal{errors.New("too few nodes")}
		case int64(spec.Ranks(task, 0)) > int64(nodes)*(cpus*1000/needs.MilliCpus):
			return Refusal{errors.New("too few CPUs")}
		case needs.MilliGpus > 0:
			return Refusal{errors.New("no GPU")}
		case task.Require != "":
			return Refusal{errors.New("no such node")}
		}
		return nil
	}
	return site
}

func virtual(site Site) Site {
	site.Virtual = true
	return site
}

func TestFittingToASmallerSite(t *testing.T) {
	const like = "job 1, and any like it: "
	type shape struct {
		Nodes     uint32
		MilliCPUs int64
		Require   string
	}
	for name, c := range map[string]struct {
		file    table
		site    Site
		want    shape
		notes   []string
		refusal string
	}{
		"what fits stays as it is": {
			file: table{"nodes": 2, "cpus": 4},
			site: siteOf(2, 4),
			want: shape{Nodes: 2, MilliCPUs: 4000},
		},
		"a task shares the CPUs that there are": {
			file:  table{"cpus": 16},
			site:  siteOf(2, 4),
			want:  shape{MilliCPUs: 4000},
			notes: []string{like + "it asks for 16 CPUs on a node, and shares the 4 that there are"},
		},
		"a gang is spread over fewer nodes": {
			file:  table{"nodes": 4, "cpus": 2},
			site:  siteOf(2, 4),
			want:  shape{Nodes: 2, MilliCPUs: 2000},
			notes: []string{like + "its gang runs on 2 nodes, not 4"},
		},
		"and then its members share the CPUs": {
			file: table{"nodes": 4, "ranks": 8, "cpus": 2},
			site: siteOf(1, 4),
			want: shape{Nodes: 1, MilliCPUs: 500},
			notes: []string{
				like + "its gang runs on 1 node, not 4",
				like + "it asks for 16 CPUs on a node, and shares the 4 that there are",
			},
		},
		"GPUs cannot be made up": {
			file:    table{"gpus": 1},
			site:    siteOf(1, 4),
			refusal: "job 1: no GPU",
		},
		"with no node up there is nothing to fit to": {
			file:    table{"nodes": 2},
			site:    siteOf(0, 4),
			refusal: "job 1: too few nodes",
		},
		"a requirement holds on real nodes": {
			file:    table{"require": `site == "x"`},
			site:    siteOf(1, 4),
			refusal: "job 1: no such node",
		},
		"virtual nodes drop a requirement": {
			file:  table{"require": `site == "x"`},
			site:  virtual(siteOf(1, 4)),
			want:  shape{MilliCPUs: 1000},
			notes: []string{like + "it runs on any node, as none of these meets its pool or its requirement"},
		},
		"virtual nodes share no CPUs": {
			file:    table{"cpus": 16},
			site:    virtual(siteOf(1, 4)),
			refusal: "job 1: too few CPUs",
		},
	} {
		t.Run(name, func(t *testing.T) {
			c.file["command"] = "true"
			plan := planOf(t, c.file)
			notes, err := plan.Fit(c.site)
			if c.refusal != "" {
				equal(t, fmt.Sprint(err), c.refusal)
				return
			}
			check(t, err)
			task := plan.Batches[0].Spec.Groups[0].Template
			equal(t, shape{task.Gang.GetNodes(), spec.Templates(task)[0].Needs.MilliCpus, task.Require}, c.want)
			equal(t, notes, c.notes)
		})
	}
}

func TestFittingATaskWithAlternatives(t *testing.T) {
	// One node has 8 CPUs, and the other 2 CPUs and a GPU.
	site := Site{MilliCPUs: []int64{8000, 2000}, Refuses: func(job *pb.JobSpec) error {
		for _, needs := range spec.Choices(job.Groups[0].Template) {
			if needs.MilliCpus <= 8000 && needs.MilliGpus == 0 || needs.MilliCpus <= 2000 && needs.MilliGpus == 1000 {
				return spec.Check(job)
			}
		}
		return Refusal{errors.New("no room")}
	}}
	const like = "job 1, and any like it: "
	for _, c := range []struct {
		gpus       int
		or         []any
		cpus, said string
	}{
		{1, []any{"cpus=16", "cpus=8"}, "[4 16 8]", "[] <nil>"},
		{1, []any{"cpus=16"}, "[2 16]",
			"[" + like + "it asks for 4 CPUs on a node, and shares the 2 that there are] <nil>"},
		{2, []any{"gpus=3", "cpus=32", "cpus=16"}, "[4 4 8 16]",
			"[" + like + "its alternative 2 asks for 32 CPUs on a node, and shares the 8 that there are] <nil>"},
		{2, []any{"gpus=3"}, "[4 4]", "[] job 1: no room"},
	} {
		plan := planOf(t, table{"command": "true", "cpus": 4, "gpus": c.gpus, "or": c.or})
		notes, err := plan.Fit(site)
		equal(t, fmt.Sprint(notes, err), c.said)
		var cpus []int64
		for _, needs := range spec.Choices(plan.Batches[0].Spec.Groups[0].Template) {
			cpus = append(cpus, needs.MilliCpus/1000)
		}
		equal(t, fmt.Sprint(cpus), c.cpus)
	}
}

func TestTasksThatNeedTheSameAreFittedOnce(t *testing.T) {
	graph := table{"task": []any{
		table{"name": "a", "command": "one", "cpus": 8},
		table{"name": "b", "command": "two", "cpus": 8},
	}}
	plan := planOf(t, graph)
	notes, err := plan.Fit(siteOf(1, 2))
	check(t, err)
	equal(t, notes, []string{
		"job 1, task a, and any like it: it asks for 8 CPUs on a node, and shares the 2 that there are",
	})
	equal(t, plan.Batches[0].Spec.Groups[1].Template.Needs.MilliCpus, 2000)
}

func TestASiteThatDoesNotAnswerChangesNothing(t *testing.T) {
	errDown := errors.New("the server is down")
	site := siteOf(1, 2)
	asked := 0
	site.Refuses = func(*pb.JobSpec) error {
		asked++
		return errDown
	}
	_, err := planOf(t, table{"command": "true", "cpus": 8}).Fit(site)
	if !errors.Is(err, errDown) || asked != 1 {
		t.Errorf("got %v after %d questions", err, asked)
	}
}

func TestRecordedPoolsAreThoseWithPilotsAndOneForEachShapeOfAllocation(t *testing.T) {
	node := func(pilot int, cpus int64, limit time.Duration) record.Node {
		return record.Node{Pilot: pilot, Offer: resource.Amount{MilliCPUs: cpus * 1000}, Left: time.Hour, Limit: limit}
	}
	r := &record.Record{
		Pools: []*pb.PoolSpec{{Name: "used", Nodes: 1}, {Name: "unused", Nodes: 1}},
		Pilots: []record.Pilot{
			{ID: 1, Nodes: 1, System: "slurm", Pool: "used"},
			{ID: 2, Nodes: 2, System: "slurm"},
			{ID: 3, Nodes: 2, System: "slurm"},
			{ID: 4, Nodes: 1, System: "slurm"},
		},
		Nodes: []record.Node{node(1, 4, 0), node(2, 8, time.Hour), node(3, 8, 2*time.Hour-time.Second), node(4, 8, 0)},
	}
	var got []string
	for _, pool := range RecordedPools(r) {
		got = append(got, fmt.Sprintf("%s: %d for %s", pool.Name, pool.Nodes, time.Duration(pool.TimeLimit)))
	}
	equal(t, got, []string{"used: 1 for 0s", "pilot-2: 2 for 2h0m0s", "pilot-4: 1 for 2h10m0s"})
}
