package option

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// A kind reads and writes values of one type. format returns nil for a value that stands for none.
type kind[T any] struct {
	parse  func(string) (T, error)
	format func(T) any
}

// one is the field of an option that has one value.
func one[T any](k kind[T], place func(*Draft) *T) field {
	return field{
		set: func(d *Draft, s string) (err error) {
			*place(d), err = k.parse(s)
			return err
		},
		get: func(d *Draft) []any {
			if value := k.format(*place(d)); value != nil {
				return []any{value}
			}
			return nil
		},
	}
}

// many is the field of an option whose values add up.
func many[T any](k kind[T], place func(*Draft) *[]T) field {
	return field{
		set: func(d *Draft, s string) error {
			value, err := k.parse(s)
			*place(d) = append(*place(d), value)
			return err
		},
		get: func(d *Draft) (values []any) {
			for _, value := range *place(d) {
				values = append(values, k.format(value))
			}
			return values
		},
	}
}

func parseWord(s string) (string, error) {
	if s == "" {
		return s, errors.New("it is empty")
	}
	return s, nil
}

func formatWord(s string) any {
	if s == "" {
		return nil
	}
	return s
}

var (
	word      = kind[string]{parseWord, formatWord}
	validWord = kind[string]{func(s string) (string, error) { return parseWord(text.Valid(s)) }, formatWord}
	// A rawWord need not be UTF-8.
	rawWord = kind[[]byte]{
		parse: func(s string) ([]byte, error) {
			s, err := parseWord(s)
			return []byte(s), err
		},
		format: func(s []byte) any { return formatWord(string(s)) },
	}
)

// ParseSwitch reads true or false.
func ParseSwitch(s string) (bool, error) {
	value, err := strconv.ParseBool(s)
	if err != nil {
		return false, fmt.Errorf("%q is neither true nor false", s)
	}
	return value, nil
}

var yesOrNo = kind[bool]{ParseSwitch, func(value bool) any { return value }}

var yesNoOrUnsaid = kind[*bool]{
	parse: func(s string) (*bool, error) {
		value, err := ParseSwitch(s)
		return &value, err
	},
	format: func(value *bool) any {
		if value == nil {
			return nil
		}
		return *value
	},
}

// Count returns a parser of whole numbers from least up.
func Count(least int) func(string) (int, error) {
	return func(s string) (int, error) {
		n, err := strconv.ParseInt(strings.TrimSpace(s), 10, 32)
		if err != nil {
			return 0, fmt.Errorf("%q is not a whole number of up to nine digits", s)
		}
		if int(n) < least {
			return 0, fmt.Errorf("it must be %d or more", least)
		}
		return int(n), nil
	}
}

func count[T int32 | uint32](least int) kind[T] {
	return kind[T]{
		parse: func(s string) (T, error) {
			n, err := Count(least)(s)
			return T(n), err
		},
		format: func(n T) any {
			if int(n) < least {
				return nil
			}
			return int64(n)
		},
	}
}

// failureLimit reads 0 as 1, since a job that may have no failures ends with its first.
var failureLimit = kind[uint32]{
	parse: func(s string) (uint32, error) {
		n, err := count[uint32](0).parse(s)
		return max(n, 1), err
	},
	format: count[uint32](1).format,
}

// ParseCPUs reads an amount above 0.
func ParseCPUs(s string) (float64, error) {
	amount, err := units.ParseAmount(s)
	if err == nil && amount == 0 {
		err = errors.New("it must be more than 0")
	}
	return amount, err
}

// InThousandths makes a parser of CPUs or GPUs return what pb.Resources holds.
func InThousandths(parse func(string) (float64, error)) func(string) (int64, error) {
	return func(s string) (int64, error) {
		amount, err := parse(s)
		return units.ToMilli(amount), err
	}
}

// FormatAmount returns thousandths as a whole number if it can.
func FormatAmount(milli int64) any {
	if milli%units.Milli == 0 {
		return milli / units.Milli
	}
	return units.FromMilli(milli)
}

func amount(parse func(string) (float64, error)) kind[int64] {
	return kind[int64]{InThousandths(parse), FormatAmount}
}

var anyAmount = amount(units.ParseAmount)

// FormatSize writes MiB without rounding.
func FormatSize(mib int64) string {
	if mib != 0 && mib%1024 == 0 {
		return fmt.Sprint(mib/1024, "G")
	}
	return fmt.Sprint(mib, "M")
}

// FormatTime is as short as it can be without rounding.
func FormatTime(d time.Duration) string {
	short := units.FormatTime(d)
	if back, _ := units.ParseTime(short); back == d {
		return short
	}
	return strconv.FormatFloat(d.Seconds(), 'f', -1, 64) + "s"
}

var duration = kind[int64]{
	parse: func(s string) (int64, error) {
		d, err := units.ParseTime(s)
		return int64(d), err
	},
	format: func(nanoseconds int64) any {
		if nanoseconds == unsaidTime {
			return nil
		}
		return FormatTime(time.Duration(nanoseconds))
	},
}

var warning = kind[*pb.Warning]{spec.ParseWarning, func(w *pb.Warning) any {
	if w == nil {
		return nil
	}
	return spec.SignalName(w.Signal) + "@" + FormatTime(time.Duration(w.Lead))
}}

var transfer = kind[*pb.Transfer]{spec.ParseTransfer, func(t *pb.Transfer) any { return spec.FormatTransfer(t) }}

var redirect = kind[*pb.Redirect]{
	parse: func(s string) (*pb.Redirect, error) {
		path, err := rawWord.parse(s)
		return &pb.Redirect{Path: path}, err
	},
	format: func(r *pb.Redirect) any { return rawWord.format(r.GetPath()) },
}

func parseVolume(s string) (*pb.Volume, error) {
	paths, readOnly := strings.CutSuffix(strings.TrimSuffix(s, ":rw"), ":ro")
	host, inside, hasBoth := strings.Cut(paths, ":")
	if s == "" || strings.Contains(inside, ":") {
		return nil, fmt.Errorf("the volume %q must be written HOST:INSIDE, or HOST:INSIDE:ro", s)
	}
	if !hasBoth {
		inside = host
	}
	return &pb.Volume{Host: []byte(host), Inside: []byte(inside), ReadOnly: readOnly}, nil
}

// FormatVolume writes one as for --volume.
func FormatVolume(v *pb.Volume) string {
	paths := string(v.Host) + ":" + string(v.Inside)
	if v.ReadOnly {
		return paths + ":ro"
	}
	return paths
}

var volume = kind[*pb.Volume]{parseVolume, func(v *pb.Volume) any { return FormatVolume(v) }}

// A variable with no value takes this process's.
var variable = kind[[]byte]{
	parse: func(s string) ([]byte, error) {
		if strings.Contains(s, "=") {
			return []byte(s), nil
		}
		value, isSet := os.LookupEnv(s)
		if !isSet {
			return nil, fmt.Errorf("%q must be written NAME=VALUE, or name a variable that is set", s)
		}
		return []byte(s + "=" + value), nil
	},
	format: rawWord.format,
}

// cleanEnvironment leaves a job's environment empty unless it is to be clean. The submitter's is filled in later.
var cleanEnvironment = kind[[][]byte]{
	parse: func(s string) ([][]byte, error) {
		isClean, err := ParseSwitch(s)
		if !isClean {
			return nil, err
		}
		return spec.CleanEnvironment(), nil
	},
	format: func(environment [][]byte) any { return spec.IsClean(environment) },
}
