package jobinput

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/internal/each"
	"github.com/muster-hpc/muster/internal/gang"
	"github.com/muster-hpc/muster/internal/lazy"
	"github.com/muster-hpc/muster/internal/placeholder"
	"github.com/muster-hpc/muster/internal/text"
)

const maxInputBytes = 200 << 20

// Input is a job as the user gave it.
type Input struct {
	Flags []Setting
	File  string
	// Table, if set, is the File's content.
	Table   map[string]any
	Command []string
	Stdin   io.Reader
	// Warn hears of what is probably, but not certainly, a mistake.
	Warn func(string)
	// ReadItems, if set, takes the place of the readers of --each.
	ReadItems func(file string) (*client.Items, error)
	// Files holds those that have been read, by name.
	Files map[string][]byte
}

// Job returns the job, checked.
func (in *Input) Job() (client.JobSpec, error) {
	if in.File != "" {
		return in.fromFile()
	}
	if len(in.Command) == 0 {
		return client.JobSpec{}, errors.New("there is no command: put it after --, or name a job file with -f")
	}
	d := draft{task: client.TaskSpec{Command: in.Command}}
	if err := in.applyFlags(&d); err != nil {
		return d.job, err
	}
	if err := d.settleGang(); err != nil {
		return d.job, err
	}
	if err := in.readItems(&d); err != nil {
		return d.job, err
	}
	if late := slices.IndexFunc(in.Command, func(word string) bool { return word == "--array" || word == "--each" }); late > 0 &&
		d.task.Array == "" && d.each == "" && in.Command[0] != "muster" {
		in.Warn(in.Command[late] + " follows the command's first word, so it is taken as part of the command")
	}
	d.job.Tasks = []client.TaskSpec{d.task}
	if err := d.job.Check(); err != nil {
		return d.job, err
	}
	in.warnOfLosses(d.task)
	return d.job, in.checkMentions(&d)
}

func (in *Input) applyFlags(d *draft) error {
	for _, flag := range in.Flags {
		if err := flag.Option.set(d, flag.Value); err != nil {
			return fmt.Errorf("--%s: %w", flag.Option.Name, err)
		}
	}
	return nil
}

func displayName(file string) string {
	if file == "-" {
		return "standard input"
	}
	return file
}

// read keeps what it has read, since a pipe cannot be read twice.
func (in *Input) read(file string) (data []byte, err error) {
	if data, known := in.Files[file]; known {
		return data, nil
	}
	source := io.NopCloser(in.Stdin)
	if file != "-" {
		source, err = os.Open(file)
	}
	if err == nil {
		data, err = io.ReadAll(io.LimitReader(source, maxInputBytes+1))
		_ = source.Close()
	}
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathError.Err
	}
	if len(data) > maxInputBytes {
		err = fmt.Errorf("it is larger than %d MiB: split it", maxInputBytes>>20)
	}
	if err != nil {
		return nil, &text.LineError{File: displayName(file), Err: err}
	}
	if in.Files == nil {
		in.Files = map[string][]byte{}
	}
	in.Files[file] = data
	return data, nil
}

func (d *draft) mentioned() []string {
	t := d.task
	words := slices.Concat(t.Command, t.Env, t.StageIn, t.StageOut, []string{t.Cwd, t.Stdout, t.Stderr})
	if t.Gang != nil {
		for _, role := range t.Gang.Roles {
			words = slices.Concat(words, role.Command, role.Env)
		}
	}
	var names []string
	for _, word := range words {
		names = append(names, placeholder.Mentioned(word)...)
	}
	return slices.DeleteFunc(names, func(name string) bool { return t.Gang != nil && gang.IsPlaceholder(name) })
}

func (in *Input) readItems(d *draft) error {
	if d.each == "" {
		return nil
	}
	if in.ReadItems != nil {
		items, err := in.ReadItems(d.each)
		d.task.Each = items
		return err
	}
	data, err := in.read(d.each)
	if err != nil {
		return err
	}
	items, err := each.Read(displayName(d.each), data, cmp.Or(d.eachFormat, each.FormatOf(d.each)), d.mentioned(), in.Warn)
	d.task.Each = new(client.Items(items))
	return err
}

var columnLike = lazy.Regexp(`^\pL[\pL\pN_]*$`)

// checkMentions catches a table with no header, or the wrong table, which would run with the braces left in.
func (in *Input) checkMentions(d *draft) error {
	if d.task.Each == nil || in.ReadItems != nil {
		return nil
	}
	columns, usesItems := d.task.Each.Columns, false
	var unknown []string
	for _, name := range d.mentioned() {
		if name == "" || slices.ContainsFunc(columns, func(column string) bool { return placeholder.Canonical(column) == name }) {
			usesItems = true
		} else if columnLike().MatchString(name) && name != "print" {
			unknown = append(unknown, name)
		}
	}
	if len(unknown) == 0 || len(columns) == 0 && usesItems {
		return nil
	}
	complaint := fmt.Errorf("{%s} is not one of its columns (%s)", unknown[0], text.Shorten(strings.Join(columns, ", "), 200))
	if len(columns) == 0 {
		complaint = fmt.Errorf("it is read as plain lines, which fill only {}, not {%s}; for a table, add --each-format", unknown[0])
	}
	if usesItems || strings.Contains(strings.Join(d.task.Command, " "), "MUSTER_ITEM") {
		in.Warn(fmt.Sprintf("%s: %v, so it stays as it is", displayName(d.each), complaint))
		return nil
	}
	return &text.LineError{File: displayName(d.each), Err: complaint}
}
