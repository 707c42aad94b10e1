package bridge

import (
	"context"
	"errors"
	"fmt"

	"github.com/muster-hpc/muster/internal/api/jobinput"
	"github.com/muster-hpc/muster/internal/api/origin"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/each"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
	"github.com/muster-hpc/muster/internal/node/taskenv"
	"github.com/muster-hpc/muster/internal/store/workspace"
)

// items are each.Items, as bytes.
type items struct {
	Columns []string
	Values  [][]byte
	Rows    [][][]byte
}

func (r *request) readItems(key string, entry *pb.Group) (err error) {
	given := r.Items[key]
	read := each.Items{Columns: given.Columns, Values: text.Strings(given.Values), Rows: view.All(given.Rows, text.Strings)}
	entry.Items, err = read.Encode()
	return err
}

func (r *request) describe() (*pb.JobSpec, error) {
	switch {
	case r.Framework != "":
		return r.bridge.ReadCluster(r.Framework, r.Flags)
	case r.TensorFlow != nil:
		return r.TensorFlow.Job(r.Name)
	}
	// The server checks the values, once the job has the script's folder and variables.
	input := jobinput.Input{File: "the job", Unchecked: true, Table: r.Table, ReadItems: r.readItems}
	job, err := input.Job()
	if unknown, ok := errors.AsType[*jobinput.UnknownKeyError](err); ok {
		return nil, fmt.Errorf("%q is not a job flag%s", unknown.Key, unknown.Suggestion)
	}
	if placed, ok := errors.AsType[*text.LineError](err); ok {
		return nil, placed.Err
	}
	return job, err
}

func (r *request) submit(ctx context.Context) (any, error) {
	job, err := r.describe()
	if err == nil && r.Serves != "" {
		err = r.addChannel(job)
	}
	if err != nil {
		return nil, invalid{err}
	}
	job.Directory = r.Folder
	job.Origin = origin.Own()
	job.Umask = r.Umask
	if !spec.IsClean(job.Environment) {
		job.Environment = r.Environment
	}
	submission := &pb.SubmitRequest{
		Request: r.ID, Spec: job, Resume: r.Resume, MustFit: r.site.IsTemporary() || job.Cluster != nil,
	}
	if r.site.Dir.Is(taskenv.Parse(text.Strings(r.Environment))[workspace.Variable]) {
		submission.Parent = origin.EnclosingJob()
	}
	// The script's end must not leave it unknown whether there is a job to release.
	response, err := r.site.SubmitAsIs(context.WithoutCancel(ctx), submission)
	if err != nil {
		return nil, err
	}
	r.bridge.opening.Lock()
	r.site.NoteJob()
	r.bridge.opening.Unlock()
	if r.Serves != "" || r.Table == nil {
		r.bridge.links.hold(ctx, r.site, response.Job.Id, spec.NewLayout(job).Size(), r.Serves != "")
	}
	return map[string]any{"job": response.Job.Id, "warnings": response.Warnings}, nil
}

func (r *request) addChannel(job *pb.JobSpec) error {
	task := job.Groups[0].Template
	if task.Gang != nil || task.Container != nil || job.Groups[0].Items != nil {
		return errors.New("an interpreter is one process outside any container, so it takes no flags for gangs, images or items")
	}
	for _, redirect := range spec.Redirects(task) {
		if path := redirect.GetPath(); redirect != nil && !spec.IsDevice(string(path)) && !spec.Mentions(path, "job") {
			return fmt.Errorf("interpreters are many jobs, each of which would replace %s: put {job} in its name", path)
		}
	}
	// The script decides what a lost interpreter means.
	task.Channel, task.AtMostOnce = &pb.Channel{Name: r.bridge.links.name, Actor: r.Serves == "actor"}, true
	return spec.Check(job)
}
