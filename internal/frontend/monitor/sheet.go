package monitor

import (
	"net/url"
	"slices"
	"strings"
	"unicode"

	"github.com/muster-hpc/muster/internal/api/taskfilter"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/classad"
	"github.com/muster-hpc/muster/internal/base/lazy"
	"github.com/muster-hpc/muster/internal/base/secret"
	"github.com/muster-hpc/muster/internal/base/text"
)

// These parameters name the column to sort by, in one direction or the other.
const (
	upParameter   = "up"
	downParameter = "down"
)

const (
	// With more than narrowSheet columns, those that are the same in all rows of the page are shown only once.
	narrowSheet      = 6
	mostSheetColumns = 30
	longestCell      = 40
	longestValue     = 300
)

// A sheet has the columns of the tasks' own table, for a list of tasks.
type sheet struct {
	Columns []sheetColumn
	// Rows has the cells of each task.
	Rows [][]sheetCell
	// Constant are the columns that have one Value in all these rows.
	Constant []sheetColumn
	// More counts the columns that are left out.
	More int
}

type sheetColumn struct {
	Name, Value string
	// SortLink sorts by it, or turns the order round. Order is as aria-sort has it, or "".
	SortLink, Order string
}

type sheetCell struct {
	// Text is short, and Value nearly whole. FilterLink may be "".
	Text, Value, FilterLink string
}

// sortOrder has "" for no column.
func (p *page) sortOrder() (column string, isDescending bool) {
	if column := p.query(downParameter); column != "" {
		return text.Valid(column), true
	}
	return text.Valid(p.query(upParameter)), false
}

// newSheet returns nil for tasks that have no columns.
func newSheet(p *page, columns []string, tasks []view.Task) *sheet {
	if len(columns) == 0 || len(tasks) == 0 {
		return nil
	}
	s := &sheet{Rows: make([][]sheetCell, len(tasks))}
	for _, name := range columns {
		column, first := p.sheetColumn(name), tasks[0].Columns[name]
		varies := slices.ContainsFunc(tasks, func(task view.Task) bool { return task.Columns[name] != first })
		isFolded := !varies && len(columns) > narrowSheet && len(tasks) > 1 && column.Order == ""
		switch {
		case isFolded && len(s.Constant) < mostSheetColumns:
			column.Value = shortenInside(first, longestCell)
			s.Constant = append(s.Constant, column)
		case isFolded || len(s.Columns) >= mostSheetColumns && column.Order == "":
			s.More++
		default:
			s.Columns = append(s.Columns, column)
			attribute := taskfilter.Name(name, columns)
			for i, task := range tasks {
				s.Rows[i] = append(s.Rows[i], p.sheetCell(attribute, task.Columns[name]))
			}
		}
	}
	return s
}

func (p *page) sheetColumn(name string) sheetColumn {
	column, next := sheetColumn{Name: name}, upParameter
	switch sorted, isDescending := p.sortOrder(); {
	case sorted != name:
	case isDescending:
		column.Order = "descending"
	default:
		column.Order, next = "ascending", downParameter
	}
	query := p.request.URL.Query()
	for _, parameter := range []string{upParameter, downParameter, fromParameter} {
		query.Del(parameter)
	}
	query.Set(next, name)
	column.SortLink = (&url.URL{Path: p.request.URL.Path, RawQuery: query.Encode(), Fragment: "tasks"}).String()
	return column
}

var plainAttribute = lazy.Regexp(`^[a-z_][a-z0-9_]*$`)

func (p *page) sheetCell(attribute, value string) sheetCell {
	cell := sheetCell{Text: shortenInside(value, longestCell), Value: shortenInside(value, longestValue)}
	isSpecial := func(r rune) bool { return r == '\\' || unicode.IsControl(r) }
	isWhole := value != "" && cell.Value == value && !strings.Contains(value, secret.Masked)
	if !isWhole || strings.ContainsFunc(value, isSpecial) || !plainAttribute().MatchString(attribute) {
		return cell
	}
	expression := attribute + " == " + classad.String(value).String()
	switch current := p.Filter.Source; {
	case strings.ContainsAny(current, "|?"):
		expression = "(" + current + ") && " + expression
	case slices.Contains(strings.Split(current, " && "), expression):
		return cell
	case current != "":
		expression = current + " && " + expression
	}
	cell.FilterLink = p.addressWith(filterParameter, expression) + "#tasks"
	return cell
}

// shortenInside keeps both ends, as paths mostly differ in their last part.
func shortenInside(s string, limit int) string {
	characters := []rune(s)
	if len(characters) <= limit {
		return string(characters)
	}
	head := limit / 3
	return string(characters[:head]) + "…" + string(characters[len(characters)-(limit-head-1):])
}
