package jobinput

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/internal/api/inside"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/each"
	"github.com/muster-hpc/muster/internal/model/gang"
	"github.com/muster-hpc/muster/internal/model/placeholder"
	"github.com/muster-hpc/muster/internal/model/spec"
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
	// Unchecked leaves out spec.CheckValues, for a job that is not about to run as it is.
	Unchecked bool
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
	if err := d.checkLateFlags(); err != nil {
		return d.job, err
	}
	d.job.Tasks = []client.TaskSpec{d.task}
	err := in.check(d.job)
	return d.job, cmp.Or(d.errorInItems(err), err)
}

func (in *Input) check(job client.JobSpec) error {
	if in.Unchecked {
		_, err := inside.Encode(job)
		return err
	}
	return job.Check()
}

// errorInItems gives a fault in one item the place where that stands. It returns nil for any other.
func (d *draft) errorInItems(err error) error {
	fault, inRow := errors.AsType[*spec.RowError](err)
	if !inRow || d.lines == nil {
		return nil
	}
	return &text.LineError{File: displayName(d.each), Line: d.lines[fault.Row], Err: fault.Err}
}

// checkLateFlags refuses a job flag that has become part of the command, where it can hardly have been meant for the program:
// after a script in quotes, or if it alone would fill the command's placeholders.
func (d *draft) checkLateFlags() error {
	command := d.task.Command
	if filepath.Base(command[0]) == "muster" {
		return nil
	}
	isLone := d.task.Array == "" && d.each == ""
	for i, late := range command[1:] {
		flag, _, _ := strings.Cut(late, "=")
		isJobFlag := slices.ContainsFunc(Options, func(option Option) bool { return flag == "--"+option.Name })
		followsScript := i == 0 && d.task.Shell && strings.Contains(command[0], " ")
		fills := flag == "--array" && strings.Contains(strings.Join(command, " "), "{index}") || flag == "--each" && len(d.mentioned()) > 0
		if isJobFlag && followsScript || isLone && fills {
			return fmt.Errorf("%s follows the command's first word, so it would be part of the command: put it before that", flag)
		}
	}
	return nil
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
	return slices.DeleteFunc(names, func(name string) bool {
		return t.Gang != nil && gang.IsPlaceholder(name) && !strings.Contains(strings.Join(words, " "), "{row."+name)
	})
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
	items, err := each.Read(displayName(d.each), data, d.eachFormat, d.mentioned())
	d.task.Each, d.lines = &client.Items{Values: items.Values, Columns: items.Columns, Rows: items.Rows}, items.Lines
	return err
}
