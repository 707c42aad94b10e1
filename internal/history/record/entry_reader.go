package record

import (
	"fmt"
	"math"
	"time"

	"github.com/muster-hpc/muster/internal/base/tomlfile"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// An entryReader converts the values of one entry of the manifest. It keeps the first fault, with the file and line,
// so that its user can read all the values and then look at err once.
type entryReader struct {
	file    tomlfile.File
	heading string
	number  int
	err     error
}

// check keeps err, unless it is nil or there is an earlier fault.
func (e *entryReader) check(key string, err error) {
	if e.err == nil && err != nil {
		e.err = e.file.ErrorAt(e.heading, e.number, key, fmt.Errorf("%s: %w", key, err))
	}
}

func (e *entryReader) require(key string, holds bool, format string, arguments ...any) {
	if !holds {
		e.check(key, fmt.Errorf(format, arguments...))
	}
}

func (e *entryReader) text(key string, value any) []byte {
	s, isText := tomlfile.Text(value)
	e.require(key, isText, "it must be text in quotes")
	return []byte(s)
}

func (e *entryReader) texts(key string, values []any) (list [][]byte) {
	for _, value := range values {
		list = append(list, e.text(key, value))
	}
	return list
}

func (e *entryReader) time(key, s string) time.Duration {
	if s == "" {
		return 0
	}
	d, err := units.ParseTime(s)
	e.check(key, err)
	return d
}

// maxSeconds is about thirty years. Sums of a few such times do not overflow.
const maxSeconds = 1e9

func fromSeconds(seconds float64) (time.Duration, error) {
	if math.IsNaN(seconds) || math.Abs(seconds) > maxSeconds {
		return 0, fmt.Errorf("%v seconds is out of range", seconds)
	}
	return time.Duration(math.Round(seconds*1e6)) * time.Microsecond, nil
}

func (e *entryReader) instant(key string, seconds *float64, absent time.Duration) time.Duration {
	if seconds == nil {
		return absent
	}
	d, err := fromSeconds(*seconds)
	e.check(key, err)
	return d
}

func (e *entryReader) resources(a amount) *pb.Resources {
	r := &pb.Resources{Named: a.Resource}
	milli := func(key string, value any) int64 {
		if value == nil {
			return 0
		}
		n, err := units.ParseAmount(fmt.Sprint(value))
		e.check(key, err)
		return units.ToMilli(n)
	}
	r.MilliCpus = milli("cpus", a.CPUs)
	r.MilliGpus = milli("gpus", a.GPUs)
	if a.Mem != nil {
		var err error
		r.MemoryMib, err = units.ParseSize(fmt.Sprint(a.Mem))
		e.check("mem", err)
	}
	e.check("resource", spec.CheckResources(r))
	return r
}

// jobs reads a list of ids, which must all be below the given one.
func (e *entryReader) jobs(key, list string, below int) (set ranges.Set) {
	if list == "" {
		return nil
	}
	array, limit, err := spec.ParseArray(list)
	e.require(key, err == nil && limit == 0, `%q must list the ids of jobs, like "1-3,7"`, list)
	for _, r := range array {
		e.require(key, r.Last < int64(below) && r.Step == 1, "it can name only jobs before job %d", below)
		if e.err == nil {
			set.Add(ranges.Span{Start: uint32(r.First), End: uint32(r.Last + 1)})
		}
	}
	return set
}
