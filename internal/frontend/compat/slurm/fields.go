package slurm

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/base/lazy"
	"github.com/muster-hpc/muster/internal/base/secret"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/batch"
	"github.com/muster-hpc/muster/internal/node/batchscript"
)

// A field is a column that squeue or sinfo can print, by its letter or by its name.
type field[T any] struct {
	letter, name, heading string
	value                 func(T) string
}

// A column is a field with the text around it. A width of 0 is that of the value.
type column[T any] struct {
	field[T]
	before, after string
	width         int
	isRight       bool
}

func findField[T any](fields []field[T], isIt func(field[T]) bool) (field[T], bool) {
	if i := slices.IndexFunc(fields, isIt); i >= 0 {
		return fields[i], true
	}
	return field[T]{}, false
}

var (
	letterPattern = lazy.Regexp(`(?s)^(\.?)#?(\d{0,4})(.)(.*)$`)
	namePattern   = lazy.Regexp(`(?s)^([^:]+)(:)?(\.?)(\d{0,4})(.*)$`)
)

// columnsByLetter reads a --format such as "%.18i %t".
func columnsByLetter[T any](format string, fields []field[T]) (columns []column[T], _ error) {
	pieces := strings.Split(format, "%")
	before := pieces[0]
	for _, piece := range pieces[1:] {
		parts := letterPattern().FindStringSubmatch(piece)
		if parts == nil {
			before += "%"
			continue
		}
		f, isKnown := findField(fields, func(f field[T]) bool { return f.letter == parts[3] })
		if !isKnown || piece == "all" {
			return nil, refused("the field %" + strings.TrimSuffix(piece, parts[4]))
		}
		width, _ := strconv.Atoi(parts[2])
		columns = append(columns, column[T]{f, before, parts[4], width, parts[1] != ""})
		before = ""
	}
	return columns, nil
}

// columnsByName reads a --Format such as "JobID:.12,State:|".
func columnsByName[T any](format string, fields []field[T]) (columns []column[T], _ error) {
	const usualWidth = 20
	for _, written := range splitList(format) {
		parts := namePattern().FindStringSubmatch(written)
		f, isKnown := findField(fields, func(f field[T]) bool { return parts != nil && strings.EqualFold(f.name, parts[1]) })
		if !isKnown {
			return nil, refused("the field " + written)
		}
		width, _ := strconv.Atoi(parts[4])
		if parts[2] == "" {
			width = usualWidth
		}
		columns = append(columns, column[T]{f, "", parts[5], width, parts[3] != ""})
	}
	return columns, nil
}

func line[T any](columns []column[T], valueOf func(column[T]) string) string {
	var line strings.Builder
	for _, c := range columns {
		line.WriteString(c.before + fit(valueOf(c), c.width, c.isRight) + c.after)
	}
	return line.String()
}

// fit pads a value, or cuts it short.
func fit(value string, width int, isRight bool) string {
	switch {
	case width == 0:
		return value
	case isRight:
		return fmt.Sprintf("%*.*s", width, width, value)
	}
	return fmt.Sprintf("%-*.*s", width, width, value)
}

func table[T any](columns []column[T], items []T, hasHeadings bool) (lines []string) {
	if hasHeadings {
		lines = append(lines, line(columns, func(c column[T]) string { return c.heading }))
	}
	for _, item := range items {
		lines = append(lines, line(columns, func(c column[T]) string { return c.value(item) }))
	}
	return lines
}

// What follows are values of a row that several commands show.

func constant[T any](value string) func(T) string { return func(T) string { return value } }

// shown keeps a user's text on one line.
func shown(value []byte) string {
	return text.Printable(strings.ReplaceAll(text.Valid(string(value)), "\n", " "))
}

func orNull(value string) string { return cmp.Or(value, "(null)") }

func userOf(*row) string        { return batch.UserName() }
func uidOf(*row) string         { return fmt.Sprint(os.Getuid()) }
func nameOf(r *row) string      { return shown(r.Script.Name) }
func partitionOf(r *row) string { return shown(r.Script.Partition) }
func folderOf(r *row) string    { return shown(r.Script.Folder) }
func nodesOf(r *row) string     { return fmt.Sprint(r.Script.Nodes) }
func ranksOf(r *row) string     { return fmt.Sprint(r.Script.Ranks) }
func cpusOf(r *row) string      { return fmt.Sprint(r.Script.Nodes * r.Script.Cpus) }
func submittedOf(r *row) string { return instant(r.Job.Submitted, "") }
func restartsOf(r *row) string  { return fmt.Sprint(max(1, r.attempt.GetNumber()) - 1) }

func (r *row) limit() time.Duration { return time.Duration(r.Script.TimeLimit) }

func commandOf(r *row) string {
	return shown([]byte(strings.Join(secret.MaskWords(text.Strings(r.Job.Command[1:])), " ")))
}

func exitCodeOf(r *row) string {
	code, signal := r.exitCode()
	return fmt.Sprint(code, ":", signal)
}

// expectedEnd is when it has ended, or else when its limit will end it.
func (r *row) expectedEnd() int64 {
	if r.state.hasEnded() || r.limit() == 0 || r.attempt.GetStarted() == 0 {
		return r.ended()
	}
	return r.attempt.Started + r.Script.TimeLimit
}

func resourcesOf(r *row) string {
	nodes := int64(r.Script.Nodes)
	list := "cpu=" + cpusOf(r)
	if gpus := r.Needs.GetMilliGpus() / units.Milli; gpus > 0 {
		list += fmt.Sprint(",gres/gpu=", nodes*gpus)
	}
	if memory := r.Needs.GetMemoryMib(); memory > 0 {
		list += ",mem=" + formatMiB(nodes*memory)
	}
	return fmt.Sprint(list, ",node=", nodes)
}

// fileOf fills in the pattern of one of a job's files.
func (r *row) fileOf(pattern []byte) string {
	job := batchscript.Job{ID: r.rawID(), ArrayID: r.Script.Id, Name: r.Script.Name, Index: batchscript.NoIndex}
	if index, err := strconv.ParseInt(r.indices, 10, 64); err == nil {
		job.Index = index
	}
	path := job.FileName(string(pattern), batchscript.Place{Step: "batch", Host: r.attempt.GetNode()})
	if path != "" && !filepath.IsAbs(path) {
		path = filepath.Join(string(r.Script.Folder), path)
	}
	return shown([]byte(path))
}

func stdoutOf(r *row) string { return r.fileOf(r.Script.Output) }
func stderrOf(r *row) string { return cmp.Or(r.fileOf(r.Script.Error), stdoutOf(r)) }
