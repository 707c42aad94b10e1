package jobinput

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/base/tomlfile"
	"github.com/muster-hpc/muster/internal/model/option"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// These keys of a job file are not simply options.
const taskKey, roleKey, commandKey = "task", "role", "command"

// topLevel stands for no [[task]] in a place.
const topLevel = -1

// A table is the top level of a job file, or what stands under one heading.
type table = map[string]any

type jobFile struct {
	name string
	data []byte
}

// fromFile layers the file's top level, then the flags, then each [[task]].
func (in *Input) fromFile() (*pb.JobSpec, error) {
	if len(in.Command) > 0 {
		return nil, errors.New("give either a job file or a command, not both")
	}
	file := &jobFile{name: displayName(in.File)}
	top, err := file.parse(in)
	if err != nil {
		return nil, err
	}
	entries, err := file.takeEntries(top)
	if err != nil {
		return nil, err
	}
	if err := file.respellGrids(top, entries); err != nil {
		return nil, err
	}
	defaults := option.NewDraft()
	if err := file.apply(defaults, topLevel, top); err != nil {
		return nil, err
	}
	written := defaults.Grid
	flagged, err := in.applyFlags(defaults)
	if err != nil {
		return nil, err
	}
	defaults.InheritGrid(written, ownAxes(entries))
	job := defaults.Job
	sources := make([]itemSource, len(entries))
	gathering := map[int]*option.Draft{}
	for number, entry := range entries {
		d := defaults.ForEntry()
		if err := file.apply(d, number, entry); err != nil {
			return nil, err
		}
		// A decoded table takes more memory than the entry that is made of it.
		entries[number] = nil
		d.ReplaceAxes(flagged)
		if _, err := d.Finish(); err != nil {
			return nil, file.errorAt(number, roleKey, err)
		}
		if sources[number], err = in.readItems(d); err != nil {
			return nil, file.errorAt(number, itemsKey(d), err)
		}
		job.Groups = append(job.Groups, d.Entry)
		if d.HasGathered() {
			gathering[number] = d
		}
	}
	for _, number := range slices.Sorted(maps.Keys(gathering)) {
		if err := gathering[number].FitLists(job); err != nil {
			return nil, file.errorAt(number, "gather", err)
		}
	}
	if err := in.complete(job); err != nil {
		return nil, file.locate(err, sources)
	}
	return job, nil
}

func (f *jobFile) locate(err error, sources []itemSource) error {
	fault, inEntry := errors.AsType[*spec.GroupError](err)
	if !inEntry {
		return f.errorAt(topLevel, "name", err)
	}
	if inItems := sources[fault.Group].locate(err); inItems != nil {
		return inItems
	}
	return f.errorAt(fault.Group, fault.Key, err)
}

func (f *jobFile) parse(in *Input) (top table, _ error) {
	if in.Table != nil {
		return in.Table, nil
	}
	data, err := in.read(in.File)
	if err != nil {
		return nil, err
	}
	decoded, err := tomlfile.New(f.name, data)
	if err != nil {
		return nil, err
	}
	f.data = decoded.Data
	return top, decoded.Decode(&top)
}

// takeEntries leaves only the top level's own keys.
func (f *jobFile) takeEntries(top table) ([]table, error) {
	listed, hasTasks := top[taskKey]
	isOneTask := top[commandKey] != nil || top[option.Commands] != nil || top[roleKey] != nil
	if !hasTasks && isOneTask {
		return []table{{}}, nil
	}
	delete(top, taskKey)
	entries := tomlfile.Tables(listed)
	if entries == nil {
		err := errors.New("a job file lists its tasks under [[task]] headings, each with a name and a command")
		return nil, f.errorAt(topLevel, taskKey, err)
	}
	return entries, nil
}

func (f *jobFile) apply(d *option.Draft, entry int, keys table) error {
	if keys[commandKey] != nil && keys[option.Commands] != nil {
		return f.errorAt(entry, option.Commands, errors.New(`"command" and "commands" cannot be combined: choose one`))
	}
	// In this order "command" comes before "shell", which may overrule it.
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		other := strings.ReplaceAll(key, "_", "-")
		if _, twice := keys[other]; twice && other != key {
			return f.errorAt(entry, key, fmt.Errorf("%s and %s are one key: keep one", key, other))
		}
		if err := applyKey(d, key, keys[key], entry != topLevel); err != nil {
			return f.errorAt(entry, key, err)
		}
	}
	return nil
}
