package replay

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// Site is where a plan is to run.
type Site struct {
	// MilliCPUs has those of each node that is up.
	MilliCPUs []int64
	// Refuses says why no node or pool can hold a job of one task, or returns nil.
	Refuses func(*pb.JobSpec) error
	// Virtual nodes keep tasks' recorded times, which would not hold with fewer CPUs.
	Virtual bool
}

// Refusal is the site's own answer, rather than a failure to get one.
type Refusal struct{ Err error }

func (r Refusal) Error() string { return r.Err.Error() }
func (r Refusal) Unwrap() error { return r.Err }

// demandOf copies those parts of a task that decide where it fits.
func demandOf(task *pb.Template) *pb.Template {
	demand := &pb.Template{
		Command:      [][]byte{[]byte("task")},
		Needs:        task.Needs,
		Alternatives: task.Alternatives,
		MinTime:      task.MinTime,
		Warning:      task.Warning,
		Pool:         task.Pool,
		Require:      task.Require,
	}
	if task.Gang != nil {
		demand.Gang = &pb.Gang{Nodes: task.Gang.Nodes, Mpi: task.Gang.Mpi}
		for _, role := range task.Gang.Roles {
			copied := &pb.Role{Name: role.Name, Size: role.Size, Service: role.Service, Template: demandOf(role.Template)}
			demand.Gang.Roles = append(demand.Gang.Roles, copied)
		}
	}
	return proto.CloneOf(demand)
}

// Fit changes the tasks that the site cannot hold as they are: it spreads a gang over fewer nodes, and then lets
// processes share CPUs. It returns what it has changed, or the first task that still does not fit.
func (p *Plan) Fit(site Site) (notes []string, _ error) {
	// The site is asked once about each demand, however many tasks have it.
	fitted := map[string]*pb.Template{}
	for _, b := range p.Batches {
		if b.Spec.Cluster != nil {
			continue
		}
		for _, group := range b.Spec.Groups {
			title := b.Title()
			if group.Name != "" {
				title += ", task " + group.Name
			}
			demand := demandOf(group.Template)
			key, _ := proto.MarshalOptions{Deterministic: true}.Marshal(demand)
			if fitted[string(key)] == nil {
				changes, err := site.fit(demand)
				if err != nil {
					return notes, fmt.Errorf("%s: %w", title, err)
				}
				for _, change := range changes {
					notes = append(notes, title+", and any like it: "+change)
				}
				fitted[string(key)] = demand
			}
			setDemand(group.Template, fitted[string(key)])
		}
	}
	return notes, nil
}

func setDemand(task, demand *pb.Template) {
	for role, t := range spec.Templates(task) {
		t.Needs = spec.Templates(demand)[role].Needs
	}
	task.Alternatives = demand.Alternatives
	task.Require = demand.Require
	if task.Gang != nil {
		task.Gang.Nodes = demand.Gang.Nodes
	}
}

// fit changes a demand step by step, until the site takes it. A step returns what it has changed, or "".
func (s Site) fit(demand *pb.Template) (changes []string, err error) {
	steps := []func(*pb.Template) string{s.useFewerNodes, s.shareCPUs}
	if len(demand.Alternatives) > 0 {
		steps = []func(*pb.Template) string{s.shareCPUsOfOneChoice}
	}
	if s.Virtual {
		steps = []func(*pb.Template) string{s.useFewerNodes, dropRequirement}
	}
	err = s.ask(demand)
	for _, step := range steps {
		if !isRefusal(err) || len(s.MilliCPUs) == 0 {
			break
		}
		if change := step(demand); change != "" {
			changes = append(changes, change)
			err = s.ask(demand)
		}
	}
	return changes, err
}

func (s Site) ask(demand *pb.Template) error {
	return s.Refuses(&pb.JobSpec{Directory: []byte("/"), Groups: []*pb.Group{{Template: demand}}})
}

func isRefusal(err error) bool {
	_, refused := errors.AsType[Refusal](err)
	return refused
}

func (s Site) useFewerNodes(demand *pb.Template) string {
	asked := demand.Gang.GetNodes()
	available := uint32(len(s.MilliCPUs))
	if asked <= available {
		return ""
	}
	demand.Gang.Nodes = available
	return fmt.Sprintf("its gang runs on %s, not %d", text.Count(available, "node"), asked)
}

// shareCPUs scales down what the members ask for, until they fit when spread evenly over the largest nodes.
func (s Site) shareCPUs(demand *pb.Template) string {
	sizes := slices.Sorted(slices.Values(s.MilliCPUs))
	members := 0
	for role := range spec.Templates(demand) {
		members += spec.Ranks(demand, role)
	}
	nodes := min(members, cmp.Or(int(demand.Gang.GetNodes()), len(sizes)))
	var need int64
	for role, t := range spec.Templates(demand) {
		perNode := (spec.Ranks(demand, role) + nodes - 1) / nodes
		need += int64(perNode) * t.Needs.MilliCpus
	}
	room := sizes[len(sizes)-nodes]
	if need <= room {
		return ""
	}
	for _, t := range spec.Templates(demand) {
		t.Needs.MilliCpus = max(1, int64(float64(t.Needs.MilliCpus)*float64(room)/float64(need)))
	}
	return fmt.Sprintf("it asks for %s CPUs on a node, and shares the %s that there are",
		units.FormatMilli(need), units.FormatMilli(room))
}

// shareCPUsOfOneChoice scales down the best of a task's needs and alternatives that lacks only CPUs. The others stay,
// though they fit nowhere, so that MUSTER_ALTERNATIVE keeps its meaning.
func (s Site) shareCPUsOfOneChoice(demand *pb.Template) string {
	// The largest node may not be the one with the GPUs.
	sizes := slices.Compact(slices.Sorted(slices.Values(s.MilliCPUs)))
	for number, needs := range spec.Choices(demand) {
		asked := needs.MilliCpus
		for _, room := range slices.Backward(sizes) {
			needs.MilliCpus = min(asked, room)
			if room < asked && !isRefusal(s.ask(demand)) {
				return fmt.Sprintf("%s asks for %s CPUs on a node, and shares the %s that there are",
					choiceName(number), units.FormatMilli(asked), units.FormatMilli(room))
			}
		}
		needs.MilliCpus = asked
	}
	return ""
}

func choiceName(number int) string {
	if number == 0 {
		return "it"
	}
	return fmt.Sprint("its alternative ", number)
}

func dropRequirement(demand *pb.Template) string {
	if demand.Require == "" {
		return ""
	}
	demand.Require = ""
	return "it runs on any node, as none of these meets its pool or its requirement"
}
