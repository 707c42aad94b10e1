package each

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/base/lazy"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/placeholder"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// A job holds each row of its grid, so these bound the product.
const (
	maxGridTasks = 2_000_000
	maxGridBytes = 200 << 20
)

// lineColumn holds an item that has no columns of its own, so that steps can still be matched and gathered by it.
const lineColumn = "line"

// An Axis is one column of a grid.
type Axis struct {
	Name   string
	Values []string
}

var (
	axisName = lazy.Regexp(`^\pL[\pL\pN_.-]*$`)
	// axisPart matches a value in quotes or without, and the comma after it.
	axisPart     = lazy.Regexp(`^\s*(?:"((?:[^"]|"")*)"\s*|([^",\s][^,]*)?)(,|$)`)
	wholeRange   = lazy.Regexp(`^(-?\d+)-(-?\d+)(?::(\d+))?$`)
	steppedRange = lazy.Regexp(`^-?[\d.]+--?[\d.]+:-?[\d.]+$`)
	zeroPadded   = lazy.Regexp(`^-?0\d`)
)

// ParseAxis reads NAME=VALUE,... A value in double quotes is only text. Any other may be a range, A-B[:STEP].
func ParseAxis(s string) (Axis, error) {
	name, list, hasValues := strings.Cut(s, "=")
	if !hasValues {
		return Axis{}, fmt.Errorf("%q must be written NAME=VALUE,..., such as seed=1-5", text.Shorten(s, 40))
	}
	if !axisName().MatchString(name) {
		return Axis{}, fmt.Errorf(`%q cannot name a column: start with a letter, and use letters, digits, "_", "-" and "."`,
			text.Shorten(name, 40))
	}
	values, err := parseValues(list)
	if err != nil {
		return Axis{}, fmt.Errorf("%s: %w", name, err)
	}
	return Axis{name, values}, nil
}

// FormatAxis writes values so that ParseAxis takes each as it is.
func FormatAxis(name string, values []string) string {
	quoted := make([]string, len(values))
	for i, value := range values {
		quoted[i] = `"` + strings.ReplaceAll(value, `"`, `""`) + `"`
	}
	return name + "=" + strings.Join(quoted, ",")
}

func parseValues(list string) (values []string, err error) {
	if isBlank(list) {
		return nil, errors.New("it has no values, so there is nothing to run")
	}
	for hasMore := true; hasMore; {
		match := axisPart().FindStringSubmatch(list)
		if match == nil {
			return nil, fmt.Errorf(`the quotes in %s must enclose a whole value: double those inside it, as in "5"" disk"`,
				text.Shorten(list, 40))
		}
		isQuoted := strings.HasPrefix(strings.TrimSpace(match[0]), `"`)
		if isQuoted {
			values = append(values, strings.ReplaceAll(match[1], `""`, `"`))
		} else if values, err = appendUnquoted(values, strings.TrimSpace(match[2])); err != nil {
			return nil, err
		}
		list = list[len(match[0]):]
		hasMore = match[3] != ""
	}
	return values, checkDistinct(values)
}

func appendUnquoted(values []string, part string) ([]string, error) {
	if part == "" {
		return nil, errors.New(`a value is empty: remove the spare comma, or write "" if that is meant`)
	}
	if match := wholeRange().FindStringSubmatch(part); match != nil {
		values, err := appendRange(values, match[1], match[2], cmp.Or(match[3], "1"))
		if err != nil {
			return nil, fmt.Errorf(`the range %s %w; for the text itself, write "%[1]s" with the quotes`, part, err)
		}
		return values, nil
	}
	if steppedRange().MatchString(part) {
		return nil, fmt.Errorf(`%s is no range, which has whole numbers and a step above 0: list the values, `+
			`or for the text itself write "%[1]s" with the quotes`, part)
	}
	return append(values, part), nil
}

// appendRange completes a sentence about the range with its error.
func appendRange(values []string, from, to, by string) ([]string, error) {
	first, errFirst := strconv.ParseInt(from, 10, 62)
	last, errLast := strconv.ParseInt(to, 10, 62)
	step, errStep := strconv.ParseInt(by, 10, 62)
	width := 0
	if zeroPadded().MatchString(from) {
		width = len(from)
	}
	switch {
	case errors.Join(errFirst, errLast, errStep) != nil:
		return nil, errors.New("has too large a number")
	case last < first:
		return nil, errors.New("runs backwards")
	case step == 0:
		return nil, errors.New("has a step of 0")
	case fmt.Sprintf("%0*d", width, last) != to || first < 0 && width > 0:
		return nil, errors.New("is padded with zeros in two ways: write it like 1-10 or 001-010")
	case int64(len(values))+(last-first)/step >= maxGridTasks:
		return nil, fmt.Errorf("makes more than the %s tasks that a grid may have: use --array", text.Number(maxGridTasks))
	}
	for n := first; n <= last; n += step {
		values = append(values, fmt.Sprintf("%0*d", width, n))
	}
	return values, nil
}

func checkDistinct(values []string) error {
	seen := make(map[string]bool, len(values))
	for _, value := range values {
		if seen[value] {
			return fmt.Errorf("%q is there twice: to repeat tasks, add a column such as repeat=1-3", text.Shorten(value, 40))
		}
		seen[value] = true
	}
	return nil
}

// Cross returns a row for each of the items, which may be nil, with each combination of the axes' values. The items
// vary slowest, and then the first axis. An item stays its row's {}.
func Cross(items *pb.Items, axes []Axis) (*pb.Items, error) {
	columns := slices.Clone(items.GetColumns())
	isList := items != nil && len(columns) == 0
	if isList {
		columns = []string{lineColumn}
	}
	for _, axis := range axes {
		isSame := func(column string) bool { return placeholder.Canonical(column) == placeholder.Canonical(axis.Name) }
		if slices.ContainsFunc(columns, isSame) {
			return nil, fmt.Errorf(`"each" gives the column %s already: choose another name`, axis.Name)
		}
		columns = append(columns, axis.Name)
	}
	if err := checkProduct(items, axes); err != nil {
		return nil, err
	}
	crossed := &pb.Items{Columns: columns}
	points := combinations(axes)
	if items == nil {
		for _, point := range points {
			crossed.Rows = append(crossed.Rows, spec.PackRow(JoinCells(point), point))
		}
		return crossed, nil
	}
	for number := range items.Rows {
		row := text.Strings(spec.Row(items, number))
		if isList {
			row = []string{row[0], row[0]}
		}
		for _, point := range points {
			crossed.Rows = append(crossed.Rows, spec.PackRow(row[0], slices.Concat(row[1:], point)))
		}
	}
	return crossed, nil
}

// checkProduct counts in floating point, which cannot overflow.
func checkProduct(items *pb.Items, axes []Axis) error {
	tasks, rowBytes := 1.0, 0.0
	var factors []string
	multiply := func(count int, cells [][]byte) {
		tasks *= float64(count)
		factors = append(factors, text.Number(count))
		for _, cell := range cells {
			// Each cell is stored with its length, and may be in the whole item too.
			rowBytes += 2 * float64(len(cell)+1) / float64(count)
		}
	}
	if items != nil {
		multiply(len(items.Rows), items.Rows)
	}
	for _, axis := range axes {
		multiply(len(axis.Values), text.Bytes(axis.Values))
	}
	product := strings.Join(factors, " x ")
	switch {
	case tasks > maxGridTasks:
		return fmt.Errorf("%s is more than the %s tasks that a grid may have: split it", product, text.Number(maxGridTasks))
	case tasks*rowBytes > maxGridBytes:
		return fmt.Errorf("the values of %s tasks take more than %d MiB: split it", product, maxGridBytes>>20)
	}
	return nil
}

func combinations(axes []Axis) [][]string {
	points := [][]string{nil}
	for _, axis := range axes {
		longer := make([][]string, 0, len(points)*len(axis.Values))
		for _, point := range points {
			for _, value := range axis.Values {
				longer = append(longer, append(slices.Clip(point), value))
			}
		}
		points = longer
	}
	return points
}
