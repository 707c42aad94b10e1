package client

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/origin"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/framework/cluster"
	"github.com/muster-hpc/muster/internal/model/each"
	"github.com/muster-hpc/muster/internal/model/gang"
	"github.com/muster-hpc/muster/internal/model/option"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// encode returns the job checked, or an ErrInvalid.
func (j JobSpec) encode() (*pb.JobSpec, error) {
	top := option.NewDraft()
	if err := j.fill(top); err != nil {
		return nil, conn.Invalid(err)
	}
	if err := origin.Complete(top.Job); err != nil {
		return nil, conn.Invalid(err)
	}
	return top.Job, conn.Invalid(spec.CheckValues(top.Job))
}

func (j JobSpec) fill(top *option.Draft) error {
	if err := setTagged(top, j); err != nil {
		return err
	}
	drafts := make([]*option.Draft, len(j.Tasks))
	for number, task := range j.Tasks {
		drafts[number] = top.ForEntry()
		entry, err := task.encode(drafts[number])
		if err != nil {
			return &spec.GroupError{Group: number, Name: task.Name, Err: err}
		}
		top.Job.Groups = append(top.Job.Groups, entry)
	}
	for number, d := range drafts {
		if err := d.FitLists(top.Job); err != nil {
			return &spec.GroupError{Group: number, Name: d.Entry.Name, Err: err}
		}
	}
	c := j.Cluster
	if c == nil {
		return nil
	}
	return cluster.Request{
		Framework: c.Framework, Pool: c.Pool, Workers: c.Workers, MinWorkers: c.MinWorkers,
		Worker: view.EncodeResources(c.Worker), Time: c.Time, Timeout: c.Timeout, NoAuth: c.NoAuth, Driver: c.Command,
	}.Fill(top.Job)
}

func (t TaskSpec) encode(d *option.Draft) (_ *pb.Group, err error) {
	d.Task.Command = text.Bytes(t.Command)
	d.Task.Needs = encodeNeeds(t.Needs)
	d.Alternatives = view.All(t.Alternatives, encodeAlternative)
	if err := errors.Join(setTagged(d, t), setTagged(d, t.Requests)); err != nil {
		return nil, err
	}
	if t.Each != nil {
		if d.Entry.Items, err = each.Of(t.Each.Values, t.Each.Columns, t.Each.Rows); err != nil {
			return nil, err
		}
	}
	if t.Gang != nil {
		if err := t.Gang.fill(d); err != nil {
			return nil, err
		}
	}
	if t.Commands != nil {
		return t.encodeCommands(d)
	}
	if _, err := d.Finish(); err != nil {
		return nil, err
	}
	if err := d.Cross(); err != nil {
		return nil, err
	}
	_, err = d.Gather()
	return d.Entry, err
}

func (t TaskSpec) encodeCommands(d *option.Draft) (*pb.Group, error) {
	if len(t.Command) > 0 || len(t.Gather) > 0 {
		return nil, errors.New("a task with Commands takes neither Command nor Gather")
	}
	// The draft asks only whether there are any.
	d.Commands = option.Commands
	entry, err := d.Finish()
	if err != nil {
		return nil, err
	}
	items, err := each.Commands(t.Commands, gang.Placeholders(entry.Template.Gang))
	entry.Items = items.Items
	return entry, err
}

func encodeNeeds(needs Resources) *pb.Resources {
	needs.CPUs = cmp.Or(needs.CPUs, 1)
	return view.EncodeResources(needs)
}

func encodeAlternative(r Resources) option.Alternative {
	given := view.EncodeResources(r)
	alternative := option.Alternative{MilliCPUs: given.MilliCpus, MilliGPUs: given.MilliGpus, Named: given.Named}
	if given.MemoryMib != 0 {
		alternative.MemoryMiB = &given.MemoryMib
	}
	return alternative
}

func (g Gang) fill(d *option.Draft) error {
	if len(g.Roles) == 0 {
		g.Roles = []Role{{Name: DefaultRole, Ranks: max(1, g.Nodes)}}
	}
	for _, role := range g.Roles {
		if !view.AreCounts(role.Ranks) {
			return errors.New("the number of ranks is negative or too large")
		}
		d.Roles = append(d.Roles, option.Role{
			Name: role.Name, Size: role.Ranks, Service: role.Service, SoftMemory: role.SoftMemory, Edit: role.override,
		})
	}
	if !g.MPI {
		g.OwnMpiexec = nil
	}
	return setTagged(d, g)
}

func (r Role) override(member *option.Draft) error {
	if len(r.Command) > 0 {
		member.Task.Command = text.Bytes(r.Command)
		member.Task.Shell = r.Shell
	}
	if r.Needs != nil {
		member.Task.Needs = encodeNeeds(*r.Needs)
	}
	return setTagged(member, r)
}

// setTagged applies a struct's settings.
func setTagged(d *option.Draft, tagged any) error {
	for _, setting := range settingsOf(tagged) {
		if err := setting.Apply(d); err != nil {
			return err
		}
	}
	return nil
}

// settingsOf lists a struct's fields that are tagged with a flag and are not zero.
func settingsOf(tagged any) (settings []option.Setting) {
	for field, value := range reflect.ValueOf(tagged).Fields() {
		if value.IsZero() {
			continue
		}
		o, isFlag := option.Named(field.Tag.Get("flag"))
		if !isFlag {
			continue
		}
		for _, word := range flagValues(reflect.Indirect(value).Interface()) {
			settings = append(settings, option.Setting{Option: o, Value: word})
		}
	}
	return settings
}

func flagValues(value any) []string {
	switch value := value.(type) {
	case []string:
		return value
	case time.Duration:
		return []string{option.FormatTime(value)}
	}
	return []string{fmt.Sprint(value)}
}
