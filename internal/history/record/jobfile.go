package record

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/tomlfile"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/model/each"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// jobFile is what package jobinput reads. It leaves out what has its default.
type jobFile struct {
	Name       string      `toml:"name,omitempty"`
	MaxRunning uint32      `toml:"max-running,omitempty"`
	MaxFails   uint32      `toml:"max-fails,omitempty"`
	CleanEnv   bool        `toml:"clean-env,omitempty"`
	Tasks      []taskEntry `toml:"task"`
}

// process has the keys in which a gang's roles may differ.
type process struct {
	Command any   `toml:"command,inline"`
	Shell   *bool `toml:"shell"`
	amount
	Env   []any `toml:"env,omitempty,inline"`
	Image any   `toml:"image,inline"`
}

type taskEntry struct {
	Name  string   `toml:"name,omitempty"`
	After []string `toml:"after,omitempty"`
	Array string   `toml:"array,omitempty"`
	Each  string   `toml:"each,omitempty"`
	process
	Cwd        any         `toml:"cwd,inline"`
	Stdout     any         `toml:"stdout,inline"`
	Stderr     any         `toml:"stderr,inline"`
	StageIn    []any       `toml:"stage-in,omitempty,inline"`
	StageOut   []any       `toml:"stage-out,omitempty,inline"`
	Volume     []any       `toml:"volume,omitempty,inline"`
	Pull       bool        `toml:"pull,omitempty"`
	Pin        bool        `toml:"pin,omitempty"`
	Time       string      `toml:"time,omitempty"`
	MinTime    string      `toml:"min-time,omitempty"`
	Grace      string      `toml:"grace,omitempty"`
	Signal     string      `toml:"signal,omitempty"`
	Retries    uint32      `toml:"retries,omitempty"`
	AtMostOnce bool        `toml:"at-most-once,omitempty"`
	Priority   int32       `toml:"priority,omitempty"`
	MaxRunning uint32      `toml:"max-running,omitempty"`
	Pool       string      `toml:"pool,omitempty"`
	Require    string      `toml:"require,omitempty"`
	Ranks      uint32      `toml:"ranks,omitempty"`
	Nodes      uint32      `toml:"nodes,omitempty"`
	MPI        bool        `toml:"mpi,omitempty"`
	OwnMpiexec *bool       `toml:"own-mpiexec"`
	OwnGPUs    bool        `toml:"own-gpus,omitempty"`
	Roles      []roleEntry `toml:"role,omitempty"`
}

type roleEntry struct {
	Name    string `toml:"name"`
	Ranks   uint32 `toml:"ranks"`
	Service bool   `toml:"service,omitempty"`
	SoftMem bool   `toml:"soft-mem,omitempty"`
	process
}

const usualGrace = int64(5 * time.Second)

var usual = &pb.Template{Needs: &pb.Resources{MilliCpus: units.Milli}}

func processOver(t, base *pb.Template) process {
	p := process{amount: amountOver(t.Needs, base.Needs), Env: tomlfile.FromTexts(t.Env[min(len(base.Env), len(t.Env)):])}
	if image := t.Container.GetImage(); !bytes.Equal(image, base.Container.GetImage()) {
		p.Image = tomlfile.FromText(image)
	}
	switch {
	case len(t.Command) == 0 || t.Shell == base.Shell && slices.EqualFunc(t.Command, base.Command, bytes.Equal):
	case t.Shell && len(t.Command) == 1:
		p.Command = tomlfile.FromText(t.Command[0])
	case t.Shell:
		p.Command, p.Shell = tomlfile.FromTexts(t.Command), new(true)
	default:
		p.Command = tomlfile.FromTexts(t.Command)
	}
	return p
}

func (p process) isEmpty() bool {
	return p.Command == nil && p.CPUs == nil && p.GPUs == nil && p.Mem == nil && p.Image == nil && len(p.Resource)+len(p.Env) == 0
}

func transfers(list []*pb.Transfer) (values []any) {
	for _, transfer := range list {
		values = append(values, tomlfile.FromText([]byte(spec.FormatTransfer(transfer))))
	}
	return values
}

func taskEntryOf(group *pb.Group) taskEntry {
	t := group.Template
	entry := taskEntry{
		Name: group.Name, After: group.After, MaxRunning: group.MaxRunning, process: processOver(t, usual),
		Cwd: tomlfile.FromText(t.Cwd), Stdout: tomlfile.FromText(t.Stdout.GetPath()), Stderr: tomlfile.FromText(t.Stderr.GetPath()),
		StageIn: transfers(t.StageIn), StageOut: transfers(t.StageOut), Pin: t.Pin,
		Time: timeUnless(t.TimeLimit, 0), MinTime: timeUnless(t.MinTime, t.TimeLimit), Grace: timeUnless(t.Grace, usualGrace),
		Retries: t.Retries, AtMostOnce: t.AtMostOnce, Priority: t.Priority, Pool: t.Pool, Require: t.Require,
		Pull: slices.ContainsFunc(spec.Templates(t), func(process *pb.Template) bool { return process.Container.GetPull() }),
	}
	if entry.Array = spec.FormatArray(group.Array); t.Warning != nil {
		entry.Signal = spec.SignalName(t.Warning.Signal) + "@" + exactTime(t.Warning.Lead)
	}
	for _, volume := range t.Container.GetVolumes() {
		written := fmt.Appendf(nil, "%s:%s%s", volume.Host, volume.Inside, map[bool]string{true: ":ro"}[volume.ReadOnly])
		entry.Volume = append(entry.Volume, tomlfile.FromText(written))
	}
	if t.Gang == nil {
		return entry
	}
	entry.Nodes, entry.MPI, entry.OwnMpiexec, entry.OwnGPUs = t.Gang.Nodes, t.Gang.Mpi, t.Gang.OwnMpiexec, t.Gang.OwnGpus
	for _, role := range t.Gang.Roles {
		entry.Roles = append(entry.Roles, roleEntry{role.Name, role.Size, role.Service, role.Template.SoftMemory, processOver(role.Template, t)})
	}
	if only := entry.Roles[0]; len(entry.Roles) == 1 && only.Name == client.DefaultRole && !only.SoftMem && only.isEmpty() {
		entry.Ranks, entry.Roles = only.Ranks, nil
	}
	return entry
}

// A table of items has these columns before the user's. The first keeps a task's outcomes with it when rows are deleted.
const (
	indexColumn = "{index}"
	itemColumn  = "{}"
)

// itemsTable leaves out the whole item where that is only the row again, so that a correction cannot miss one of the two.
func itemsTable(group *pb.Group) []byte {
	layout := spec.NewLayout(&pb.JobSpec{Groups: []*pb.Group{{Array: group.Array, Items: group.Items}}})
	skipped := min(1, len(group.Items.Columns))
	for slot := range layout.Size() {
		if row := text.Strings(layout.Row(slot)); skipped > 0 && row[0] != each.JoinCells(row[1:]) {
			skipped = 0
		}
	}
	names := append([]string{itemColumn}, group.Items.Columns...)
	table := appendRow(nil, append([]string{indexColumn}, names[skipped:]...)...)
	for slot := range layout.Size() {
		table = appendRow(table, append([]string{fmt.Sprint(layout.OwnIndex(slot))}, text.Strings(layout.Row(slot)[skipped:])...)...)
	}
	return table
}
