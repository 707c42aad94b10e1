package record

import (
	"fmt"
	"math"
	"time"

	"github.com/muster-hpc/muster/internal/base/lazy"
	"github.com/muster-hpc/muster/internal/base/tomlfile"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/model/option"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// manifest is record.toml. A field of type any is text, as tomlfile has it.
type manifest struct {
	Format    int          `toml:"format"`
	Began     time.Time    `toml:"began"`
	Attempts  int          `toml:"attempts"`
	Forgotten int          `toml:"forgotten,omitempty"`
	Jobs      []jobEntry   `toml:"job,omitempty"`
	Pools     []poolEntry  `toml:"pool,omitempty"`
	Pilots    []pilotEntry `toml:"pilot,omitempty"`
	Nodes     []nodeEntry  `toml:"node,omitempty"`
}

type jobEntry struct {
	ID          int           `toml:"id"`
	File        string        `toml:"file,omitempty"`
	Folder      any           `toml:"folder,inline"`
	After       string        `toml:"after,omitempty"`
	Follows     string        `toml:"follows,omitempty"`
	SubmittedBy int           `toml:"submitted-by,omitempty"`
	ReplayOf    string        `toml:"replay-of,omitempty"`
	AddsTo      []any         `toml:"adds-to,inline,omitempty"`
	Cancelled   bool          `toml:"cancelled,omitempty"`
	Interactive bool          `toml:"interactive,omitempty"`
	Submitted   *float64      `toml:"submitted"`
	Finished    *float64      `toml:"finished"`
	Cluster     *clusterEntry `toml:"cluster"`
}

type clusterEntry struct {
	Framework  string `toml:"framework"`
	Name       string `toml:"name"`
	Command    []any  `toml:"command,omitempty,inline"`
	Workers    int    `toml:"workers,omitempty"`
	MinWorkers int    `toml:"min-workers,omitempty"`
	amount
	Pool    string `toml:"pool,omitempty"`
	Time    string `toml:"time,omitempty"`
	Timeout string `toml:"timeout,omitempty"`
	NoAuth  bool   `toml:"no-auth,omitempty"`
}

type amount struct {
	CPUs     any              `toml:"cpus"`
	GPUs     any              `toml:"gpus"`
	Mem      any              `toml:"mem"`
	Resource map[string]int64 `toml:"resource,omitempty,inline"`
}

type poolEntry struct {
	Name  string `toml:"name"`
	On    string `toml:"on"`
	Nodes uint32 `toml:"nodes"`
	amount
	Time      string            `toml:"time,omitempty"`
	Idle      string            `toml:"idle,omitempty"`
	MinPilots uint32            `toml:"min-pilots,omitempty"`
	MaxPilots uint32            `toml:"max-pilots"`
	Setup     any               `toml:"setup,inline"`
	Check     any               `toml:"check,inline"`
	Attr      map[string]string `toml:"attr,omitempty,inline"`
	Arguments []any             `toml:"arguments,omitempty,inline"`
}

type pilotEntry struct {
	ID        int      `toml:"id"`
	Pool      string   `toml:"pool,omitempty"`
	On        string   `toml:"on"`
	Nodes     int      `toml:"nodes"`
	Submitted *float64 `toml:"submitted"`
	Started   *float64 `toml:"started"`
	Ended     *float64 `toml:"ended"`
}

type nodeEntry struct {
	ID    int    `toml:"id"`
	Name  string `toml:"name"`
	Pilot int    `toml:"pilot,omitempty"`
	amount
	Attr   map[string]string `toml:"attr,omitempty,inline"`
	Time   string            `toml:"time,omitempty"`
	Joined *float64          `toml:"joined"`
	Left   *float64          `toml:"left"`
}

func inSeconds(d time.Duration) *float64 {
	if d == Never {
		return nil
	}
	return new(float64(d.Microseconds()) / 1e6)
}

func exactTime(nanoseconds int64) string { return option.FormatTime(time.Duration(nanoseconds)) }

func timeUnless(nanoseconds, usual int64) string {
	if nanoseconds == usual {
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

var password = lazy.Regexp(`(://[^/:@\s]*:)[^/@\s]*@`)

func poolEntryOf(p *pb.PoolSpec) poolEntry {
	var arguments [][]byte
	for _, argument := range p.NativeArguments {
		arguments = append(arguments, password().ReplaceAll(argument, []byte("${1}PASSWORD@")))
	}
	return poolEntry{
		Name: p.Name, On: p.System, Nodes: p.Nodes, amount: amountOf(p.Resources), Time: timeUnless(p.TimeLimit, 0), Idle: timeUnless(p.Idle, 0),
		MinPilots: p.MinPilots, MaxPilots: p.MaxPilots, Setup: tomlfile.FromText(p.Setup), Check: tomlfile.FromText(p.Check),
		Attr: p.Attributes, Arguments: tomlfile.FromTexts(arguments),
	}
}

func clusterEntryOf(job *pb.JobSpec) *clusterEntry {
	c, head := job.Cluster, job.Groups[0].Template
	entry := &clusterEntry{
		Framework: c.Framework, Name: job.Name, amount: amountOf(c.Worker), Pool: head.Pool,
		Time: timeUnless(head.MinTime, 0), Timeout: exactTime(c.Timeout), NoAuth: len(c.Secret) == 0,
	}
	if !c.Everywhere {
		entry.Workers = int(job.Groups[1].Array[0].Last + 1)
		entry.MinWorkers = min(entry.Workers, int(c.MinWorkers))
	}
	// What another tool's command line has set up cannot be said here.
	if len(c.Setup) == 0 && c.Join == nil {
		entry.Command = tomlfile.FromTexts(c.Driver)
	}
	return entry
}

// A place is one entry of the manifest. It keeps the first fault that is found in it.
type place struct {
	file    tomlfile.File
	heading string
	number  int
	err     error
}

func (p *place) fail(key string, err error) {
	if p.err == nil && err != nil {
		p.err = p.file.ErrorAt(p.heading, p.number, key, fmt.Errorf("%s: %w", key, err))
	}
}

func (p *place) require(key string, holds bool, format string, arguments ...any) {
	if !holds {
		p.fail(key, fmt.Errorf(format, arguments...))
	}
}

func (p *place) text(key string, value any) []byte {
	s, isText := tomlfile.Text(value)
	p.require(key, isText, "it must be text in quotes")
	return []byte(s)
}

func (p *place) texts(key string, values []any) (list [][]byte) {
	for _, value := range values {
		list = append(list, p.text(key, value))
	}
	return list
}

func (p *place) time(key, s string) time.Duration {
	if s == "" {
		return 0
	}
	d, err := units.ParseTime(s)
	p.fail(key, err)
	return d
}

// longest is about thirty years, in seconds. Sums of a few such times do not overflow.
const longest = 1e9

func fromSeconds(seconds float64) (time.Duration, error) {
	if !(math.Abs(seconds) <= longest) {
		return 0, fmt.Errorf("%v seconds is out of range", seconds)
	}
	return time.Duration(math.Round(seconds*1e6)) * time.Microsecond, nil
}

func (p *place) instant(key string, seconds *float64, absent time.Duration) time.Duration {
	if seconds == nil {
		return absent
	}
	d, err := fromSeconds(*seconds)
	p.fail(key, err)
	return d
}

func (p *place) resources(a amount) *pb.Resources {
	r := &pb.Resources{Named: a.Resource}
	milli := func(key string, value any) int64 {
		if value == nil {
			return 0
		}
		n, err := units.ParseAmount(fmt.Sprint(value))
		p.fail(key, err)
		return units.ToMilli(n)
	}
	if r.MilliCpus, r.MilliGpus = milli("cpus", a.CPUs), milli("gpus", a.GPUs); a.Mem != nil {
		var err error
		r.MemoryMib, err = units.ParseSize(fmt.Sprint(a.Mem))
		p.fail("mem", err)
	}
	p.fail("resource", spec.CheckResources(r))
	return r
}

// jobs reads a list of jobs that come before this one.
func (p *place) jobs(key, list string, below int) (set ranges.Set) {
	if list == "" {
		return nil
	}
	array, limit, err := spec.ParseArray(list)
	p.require(key, err == nil && limit == 0, `%q must list the ids of jobs, like "1-3,7"`, list)
	for _, r := range array {
		if p.require(key, r.Last < int64(below) && r.Step == 1, "it can name only jobs before job %d", below); p.err == nil {
			set.Add(ranges.Span{Start: uint32(r.First), End: uint32(r.Last + 1)})
		}
	}
	return set
}
