package bridge

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/internal/api/inside"
	"github.com/muster-hpc/muster/internal/api/jobinput"
	"github.com/muster-hpc/muster/internal/api/origin"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
	"github.com/muster-hpc/muster/internal/node/taskenv"
	"github.com/muster-hpc/muster/internal/store/workspace"
)

// items are client.Items, as bytes.
type items struct {
	Columns []string
	Values  [][]byte
	Rows    [][][]byte
}

func (r *request) describe() (job client.JobSpec, err error) {
	switch {
	case r.Framework != "":
		job, err = r.bridge.ReadCluster(r.Framework, r.Flags)
	case r.TensorFlow != nil:
		task, errTask := r.TensorFlow.Task()
		job, err = client.JobSpec{Name: r.Name, Tasks: []client.TaskSpec{task}}, errTask
	default:
		// The server checks the values, once the job has the script's folder and variables.
		input := jobinput.Input{File: "the job", Unchecked: true, Table: r.Table, ReadItems: func(key string) (*client.Items, error) {
			given := r.Items[key]
			read := &client.Items{Columns: given.Columns, Values: text.Strings(given.Values)}
			for _, row := range given.Rows {
				read.Rows = append(read.Rows, text.Strings(row))
			}
			return read, nil
		}}
		job, err = input.Job()
	}
	if placed, ok := errors.AsType[*text.LineError](err); ok {
		err = errors.New(strings.Replace(placed.Err.Error(), "a key of a job file, which has the same words as the flags", "a job flag", 1))
	}
	return job, err
}

func (r *request) submit(ctx context.Context) (any, error) {
	job, err := r.describe()
	var encoded *pb.JobSpec
	if err == nil {
		encoded, err = inside.Encode(job)
	}
	if err == nil && r.Serves != "" {
		err = r.addChannel(encoded)
	}
	if err != nil {
		return nil, invalid{err}
	}
	if r.TensorFlow != nil {
		encoded.Groups[0].Template.Gang.Visited = true
	}
	encoded.Directory, encoded.Origin, encoded.Umask = r.Folder, origin.Own(), r.Umask
	if !job.CleanEnv {
		encoded.Environment = r.Environment
	}
	submission := &pb.SubmitRequest{Request: r.ID, Spec: encoded, Resume: r.Resume, MustFit: r.site.Own || job.Cluster != nil}
	if workspace.Dir(r.site.Workspace()).Is(taskenv.Parse(text.Strings(r.Environment))[workspace.Variable]) {
		submission.Parent, _ = taskenv.Enclosing()
	}
	// The script's end must not leave it unknown whether there is a job to release.
	response, err := inside.Of(r.site.Client).Submit(context.WithoutCancel(ctx), submission)
	if err != nil {
		return nil, err
	}
	if r.site.Use(); r.Serves != "" || r.Table == nil {
		r.bridge.links.hold(ctx, r.site, response.Job.Id, spec.NewLayout(encoded).Size(), r.Serves != "")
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
