package option

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/model/each"
	"github.com/muster-hpc/muster/internal/model/pb"
)

const (
	defaultGrace = 5 * time.Second
	// unsaidTime stands in a draft for a time whose default depends on another option.
	unsaidTime = -1
)

// A Draft is a job's own settings and one entry's, while options are applied. None of its messages is nil.
type Draft struct {
	Job   *pb.JobSpec
	Entry *pb.Group
	// Finish puts these into the Entry.
	Task         *pb.Template
	Gang         *pb.Gang
	Container    *pb.Container
	Sizing       *pb.Sizing
	Roles        []Role
	Alternatives []Alternative

	// Each names the file of items, which the caller reads into the Entry.
	Each       string
	EachFormat each.Format
	// Grid multiplies those items. Commands names a file whose lines are the items, and are run.
	Grid     []each.Axis
	Commands string

	// inEntry is set once options are no longer the whole job's.
	inEntry, hasOwnKey bool
	ranks              uint32
	services           []string
	gather             []string
	// ungathered has the items as they were before Gather.
	ungathered *pb.Items
}

// NewDraft has every option at its default.
func NewDraft() *Draft {
	return &Draft{
		Job:   &pb.JobSpec{},
		Entry: &pb.Group{},
		Task: &pb.Template{
			Needs: &pb.Resources{MilliCpus: units.Milli}, Grace: int64(defaultGrace), MinTime: unsaidTime,
		},
		Gang:      &pb.Gang{},
		Container: &pb.Container{},
		Sizing:    &pb.Sizing{},
	}
}

// ForEntry returns a copy for one of the job's entries, in which the draft's options are defaults.
func (d *Draft) ForEntry() *Draft {
	entry := *d
	entry.inEntry = true
	entry.Entry = proto.CloneOf(d.Entry)
	entry.Task = proto.CloneOf(d.Task)
	entry.Gang = proto.CloneOf(d.Gang)
	entry.Container = proto.CloneOf(d.Container)
	entry.Sizing = proto.CloneOf(d.Sizing)
	entry.Roles = slices.Clone(d.Roles)
	entry.Alternatives = slices.Clone(d.Alternatives)
	entry.services = slices.Clone(d.services)
	entry.gather = slices.Clone(d.gather)
	return &entry
}

func ofJobOrEntry[T any](d *Draft, ofJob, ofEntry *T) *T {
	if d.inEntry {
		return ofEntry
	}
	return ofJob
}

// Set applies the option of that name.
func (d *Draft) Set(name, value string) error {
	option, known := Named(name)
	if !known {
		return fmt.Errorf("there is no option %q", name)
	}
	return Setting{option, value}.Apply(d)
}

// Finish returns the entry as it is submitted.
func (d *Draft) Finish() (*pb.Group, error) {
	hasItems := d.Each != "" || d.Entry.Items != nil
	if hasItems && len(d.Entry.Array) > 0 {
		return nil, errors.New(`"array" and "each" cannot be combined: choose one`)
	}
	if err := d.finishSweep(); err != nil {
		return nil, err
	}
	gang, err := d.finishGang()
	if err != nil {
		return nil, err
	}
	alternatives, err := d.finishAlternatives()
	if err != nil {
		return nil, err
	}
	d.Entry.Template = d.finishTask()
	d.Entry.Template.Alternatives = alternatives
	d.Entry.Template.Gang = gang
	return d.Entry, nil
}

// FinishJob returns a job whose only entry is the draft's.
func (d *Draft) FinishJob() (*pb.JobSpec, error) {
	entry, err := d.Finish()
	d.Job.Groups = []*pb.Group{entry}
	return d.Job, err
}

func (d *Draft) finishTask() *pb.Template {
	task := d.Task
	// An entry's draft has its own copy already.
	if !d.inEntry {
		task = proto.CloneOf(task)
	}
	if task.MinTime == unsaidTime {
		task.MinTime = task.TimeLimit
	}
	if len(d.Container.Image) > 0 || len(d.Container.Volumes) > 0 {
		task.Container = d.Container
	}
	if proto.Size(d.Sizing) > 0 {
		task.Sizing = d.Sizing
	}
	return task
}

// OfWholeJob returns a draft from which Get reads a job's own options.
func OfWholeJob(job *pb.JobSpec) *Draft {
	d := NewDraft()
	d.Job = job
	return d
}

// OfEntry returns a draft from which Get reads the options of an entry, with those of one of its templates.
func OfEntry(entry *pb.Group, template *pb.Template) *Draft {
	d := NewDraft().ForEntry()
	d.Entry = entry
	d.Task = proto.CloneOf(template)
	d.Task.Needs = cmp.Or(d.Task.Needs, &pb.Resources{})
	for _, whole := range template.Alternatives {
		d.Alternatives = append(d.Alternatives, alternativeOf(whole, d.Task.Needs))
	}
	if template.MinTime == template.TimeLimit {
		d.Task.MinTime = unsaidTime
	}
	d.Gang = cmp.Or(entry.Template.Gang, d.Gang)
	d.Container = cmp.Or(d.Task.Container, d.Container)
	d.Sizing = cmp.Or(d.Task.Sizing, d.Sizing)
	// Where only roles have images, only their templates say whether to pull.
	for _, role := range d.Gang.Roles {
		d.Container.Pull = d.Container.Pull || role.Template.Container.GetPull()
	}
	return d
}
