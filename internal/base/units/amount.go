package units

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/base/lazy"
)

// Milli is one whole CPU or GPU. They are counted in thousandths.
const Milli = 1000

// Largest bounds every amount, so that sums over many tasks cannot overflow.
const Largest = 1 << 36

var (
	sizePattern   = lazy.Regexp(`^(\d+(?:\.\d+)?|\.\d+) *(?:([kmgt])(?:i?b|i)?)?$`)
	amountPattern = lazy.Regexp(`^(\d+(\.\d*)?|\.\d+)$`)
	mibPerUnit    = map[string]float64{"k": 1.0 / 1024, "": 1, "m": 1, "g": 1 << 10, "t": 1 << 20}
)

// ParseSize reads 4G, 4GiB or 512mb, and returns MiB, rounded up. A bare number is MiB.
func ParseSize(s string) (int64, error) {
	parts := sizePattern().FindStringSubmatch(strings.ToLower(strings.TrimSpace(s)))
	if parts == nil {
		return 0, fmt.Errorf("%q is not a size: write it like 4G, 4GiB or 512mb", s)
	}
	mib := math.Ceil(number(parts[1]) * mibPerUnit[parts[2]])
	if mib > Largest {
		return 0, fmt.Errorf("the size %q is too large", s)
	}
	return int64(mib), nil
}

// FormatSize writes MiB for people.
func FormatSize(mib int64) string {
	if mib < 1024 {
		return fmt.Sprintf("%d MiB", mib)
	}
	return strconv.FormatFloat(math.Round(float64(mib)/1024*100)/100, 'f', -1, 64) + " GiB"
}

// ParseAmount reads a number of CPUs or GPUs, which may be a fraction.
func ParseAmount(s string) (float64, error) {
	s = strings.TrimSpace(s)
	if !amountPattern().MatchString(s) {
		return 0, fmt.Errorf("%q is not an amount: write it like 4 or 0.5", s)
	}
	return number(s), nil
}

// ToMilli converts to thousandths. What is out of range stays out of range, for validation to refuse.
func ToMilli(amount float64) int64 {
	switch {
	case math.IsNaN(amount) || amount < 0:
		return -1
	case amount == 0:
		return 0
	}
	return max(1, int64(math.Round(min(amount*Milli, Largest+1))))
}

// FromMilli converts from thousandths.
func FromMilli(milli int64) float64 { return float64(milli) / Milli }

// FormatMilli writes thousandths as 2 or 0.5.
func FormatMilli(milli int64) string { return strconv.FormatFloat(FromMilli(milli), 'f', -1, 64) }

// Whole rounds thousandths up to whole units.
func Whole(milli int64) int { return int((milli + Milli - 1) / Milli) }
