package spec

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/base/lazy"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
)

const (
	// largestIndex is the largest whole number that every JSON reader holds exactly.
	largestIndex = 1<<53 - 1
	// maxInterleaved bounds the arrays that must be listed index by index to be put in order.
	maxInterleaved = 2_000_000
)

var arrayPart = lazy.Regexp(`^(\d+)(?:-(\d+)(?::(\d+))?)?$`)

// ParseArray reads 1-1000[:STEP],...[%N]. It returns the indices in order, each once, and N or 0.
func ParseArray(s string) (array []*pb.IndexRange, maxRunning uint32, err error) {
	list, limit, limited := strings.Cut(s, "%")
	if limited {
		n, err := strconv.ParseUint(strings.TrimSpace(limit), 10, 31)
		if err != nil || n == 0 {
			return nil, 0, fmt.Errorf("the array %q needs a number of 1 or more after %%", s)
		}
		maxRunning = uint32(n)
	}
	for part := range strings.SplitSeq(list, ",") {
		indices, err := parseRange(strings.TrimSpace(part))
		if err != nil {
			return nil, 0, fmt.Errorf("the array %q: %w", text.Shorten(s, 60), err)
		}
		array = append(array, indices)
	}
	slices.SortFunc(array, func(a, b *pb.IndexRange) int { return cmp.Compare(a.First, b.First) })
	array, err = mergeRanges(array)
	return array, maxRunning, err
}

func parseRange(part string) (*pb.IndexRange, error) {
	match := arrayPart().FindStringSubmatch(part)
	if match == nil {
		return nil, fmt.Errorf("%q is not a range: write it like 7, 1-1000 or 0-100:10", part)
	}
	var numbers [3]int64
	for i, digits := range []string{match[1], cmp.Or(match[2], match[1]), cmp.Or(match[3], "1")} {
		n, err := strconv.ParseInt(digits, 10, 64)
		if err != nil || n > largestIndex {
			return nil, fmt.Errorf("%s is too large", digits)
		}
		numbers[i] = n
	}
	first, last, step := numbers[0], numbers[1], numbers[2]
	if last < first {
		return nil, fmt.Errorf("%s runs backwards", part)
	}
	if step == 0 {
		return nil, fmt.Errorf("%s has a step of 0", part)
	}
	return &pb.IndexRange{First: first, Last: last - (last-first)%step, Step: step}, nil
}

// mergeRanges merges sorted ranges that reach into each other.
func mergeRanges(array []*pb.IndexRange) ([]*pb.IndexRange, error) {
	var merged []*pb.IndexRange
	for _, next := range array {
		if len(merged) == 0 || merged[len(merged)-1].Last < next.First {
			merged = append(merged, next)
			continue
		}
		previous := merged[len(merged)-1]
		if previous.Step != 1 || next.Step != 1 {
			return mergeByIndex(array)
		}
		previous.Last = max(previous.Last, next.Last)
	}
	return merged, nil
}

// mergeByIndex lists every index, as ranges with steps may interleave.
func mergeByIndex(array []*pb.IndexRange) ([]*pb.IndexRange, error) {
	var indices []int64
	for _, r := range array {
		if int64(len(indices))+rangeSize(r) > maxInterleaved {
			return nil, fmt.Errorf("an array whose ranges interleave may have at most %s tasks", text.Number(maxInterleaved))
		}
		for index := r.First; index <= r.Last; index += r.Step {
			indices = append(indices, index)
		}
	}
	slices.Sort(indices)
	var merged []*pb.IndexRange
	for _, index := range slices.Compact(indices) {
		merged = AppendIndex(merged, index)
	}
	return merged, nil
}

// AppendIndex adds an index above all that the array holds.
func AppendIndex(array []*pb.IndexRange, index int64) []*pb.IndexRange {
	if n := len(array); n > 0 && array[n-1].Last+1 == index {
		array[n-1].Last = index
		return array
	}
	return append(array, &pb.IndexRange{First: index, Last: index, Step: 1})
}

// FormatArray undoes ParseArray.
func FormatArray(array []*pb.IndexRange) string {
	parts := make([]string, len(array))
	for i, r := range array {
		parts[i] = strconv.FormatInt(r.First, 10)
		if r.Last > r.First {
			parts[i] += "-" + strconv.FormatInt(r.Last, 10)
		}
		if r.Last > r.First && r.Step > 1 {
			parts[i] += ":" + strconv.FormatInt(r.Step, 10)
		}
	}
	return strings.Join(parts, ",")
}

func rangeSize(r *pb.IndexRange) int64 { return (r.Last-r.First)/r.Step + 1 }
