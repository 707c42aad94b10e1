// Package jobinput reads a job from flags, a job file and the files of its items, and writes a job file.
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

	"github.com/muster-hpc/muster/internal/api/origin"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/each"
	"github.com/muster-hpc/muster/internal/model/option"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
)

const maxInputBytes = 200 << 20

// Input is a job as the user gave it.
type Input struct {
	Flags []option.Setting
	File  string
	// Table, if set, is the File's content.
	Table   map[string]any
	Command []string
	Stdin   io.Reader
	// Unchecked leaves out spec.CheckValues, for a job that is not about to run as it is.
	Unchecked bool
	// ReplayOf is the job's. A replay's steps may lack items that had succeeded before.
	ReplayOf string
	// ReadItems, if set, takes the place of the files of --each and --commands. It puts their items into the entry.
	ReadItems func(file string, entry *pb.Group) error
	// Files holds those that have been read, by name.
	Files map[string][]byte
}

// Job returns the job, checked, and with this process's folder and variables.
func (in *Input) Job() (*pb.JobSpec, error) {
	if in.File != "" {
		return in.fromFile()
	}
	d := option.NewDraft()
	d.Task.Command = text.Bytes(in.Command)
	if _, err := in.applyFlags(d); err != nil {
		return nil, err
	}
	if len(in.Command) == 0 && d.Commands == "" {
		return nil, errors.New("there is no command: put it after --, or name a job file with -f")
	}
	if len(in.Command) > 0 && d.Commands != "" {
		return nil, errors.New("give either --commands or a command, not both")
	}
	job, err := d.FinishJob()
	if err != nil {
		return nil, err
	}
	source, err := in.readItems(d)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(d.FitLists(job), checkLateFlags(job.Groups[0])); err != nil {
		return nil, err
	}
	err = in.complete(job)
	if placed := source.locate(err); placed != nil {
		return nil, placed
	}
	return job, err
}

// applyFlags leaves only the flags' own axes in the draft's grid, and returns them.
func (in *Input) applyFlags(d *option.Draft) ([]each.Axis, error) {
	// They take the place of those at the top of a job file.
	if slices.ContainsFunc(in.Flags, isAlternative) {
		d.Alternatives = nil
	}
	d.Grid = nil
	for _, flag := range in.Flags {
		if err := flag.Apply(d); err != nil {
			return nil, err
		}
	}
	return d.Grid, nil
}

func (in *Input) complete(job *pb.JobSpec) error {
	job.ReplayOf = in.ReplayOf
	if err := origin.Complete(job); err != nil || in.Unchecked {
		return err
	}
	return spec.CheckValues(job)
}

// checkLateFlags refuses a job flag that has become part of the command, where it can hardly have been meant for the
// program: after a script in quotes, or if it alone would fill the command's placeholders.
func checkLateFlags(entry *pb.Group) error {
	command := text.Strings(entry.Template.Command)
	if filepath.Base(command[0]) == "muster" {
		return nil
	}
	isLone := len(entry.Array) == 0 && entry.Items == nil
	isScript := entry.Template.Shell && strings.Contains(command[0], " ")
	wouldFill := map[string]bool{
		"--array": strings.Contains(strings.Join(command, " "), "{index}"),
		"--each":  len(spec.MentionedColumns(entry.Template)) > 0,
		"--grid":  len(spec.MentionedColumns(entry.Template)) > 0,
	}
	for i, word := range command[1:] {
		flag, _, _ := strings.Cut(word, "=")
		isJobFlag := slices.ContainsFunc(option.Table, func(o option.Option) bool { return flag == "--"+o.Name })
		followsScript := isJobFlag && isScript && i == 0
		if followsScript || isLone && wouldFill[flag] {
			return fmt.Errorf("%s follows the command's first word, so it would be part of the command: put it before that",
				flag)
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
func (in *Input) read(file string) ([]byte, error) {
	if data, known := in.Files[file]; known {
		return data, nil
	}
	data, err := in.readOnce(file)
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathError.Err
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

func (in *Input) readOnce(file string) ([]byte, error) {
	source := in.Stdin
	if file != "-" {
		opened, err := os.Open(file)
		if err != nil {
			return nil, err
		}
		defer func() { _ = opened.Close() }()
		source = opened
	}
	data, err := io.ReadAll(io.LimitReader(source, maxInputBytes+1))
	if len(data) > maxInputBytes {
		return nil, fmt.Errorf("it is larger than %d MiB: split it", maxInputBytes>>20)
	}
	return data, err
}
