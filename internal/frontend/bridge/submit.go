package bridge

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/jobinput"
	"github.com/muster-hpc/muster/internal/api/origin"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/each"
	"github.com/muster-hpc/muster/internal/model/option"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
	"github.com/muster-hpc/muster/internal/node/taskenv"
	"github.com/muster-hpc/muster/internal/store/workspace"
)

// items are what each.Of takes, as bytes.
type items struct {
	Columns []string
	Values  [][]byte
	Rows    [][][]byte
}

func (r *request) submit(ctx context.Context) (any, error) {
	job, err := r.readJob()
	if err != nil {
		return nil, conn.Invalid(err)
	}
	isInterpreters := r.Serves != ""
	if isInterpreters {
		if err := r.addChannel(job); err != nil {
			return nil, conn.Invalid(err)
		}
	}
	// The script's end must not leave it unknown whether there is a job to release.
	response, err := r.session.SubmitAsIs(context.WithoutCancel(ctx), r.onBehalfOfScript(job))
	if err != nil {
		return nil, err
	}
	r.bridge.noteJob()

	id := response.Job.Id
	isCluster := r.Table == nil
	if isInterpreters || isCluster {
		isNew := r.bridge.held.add(r.session, id)
		if isNew && isInterpreters {
			r.bridge.serveInterpreters(ctx, r.session, id, spec.NewLayout(job).Size())
		}
	}
	return map[string]any{"job": id, "warnings": response.Warnings}, nil
}

// dryRun lists the tasks that a submission would run.
func (r *request) dryRun(ctx context.Context) (any, error) {
	job, err := r.readJob()
	if err != nil {
		return nil, conn.Invalid(err)
	}
	request := r.onBehalfOfScript(job)
	if err := spec.CheckValues(job); err != nil {
		return nil, conn.Invalid(err)
	}
	plan, err := r.session.Plan(ctx, request)
	if err != nil {
		return nil, err
	}
	tasks := []conn.PlannedTask{}
	for task, err := range plan.Tasks() {
		if err != nil {
			return nil, err
		}
		tasks = append(tasks, task)
	}
	return tasks, nil
}

func (r *request) readJob() (*pb.JobSpec, error) {
	switch {
	case r.Framework != "":
		return r.bridge.ReadCluster(r.Framework, r.Flags)
	case r.TensorFlow != nil:
		return r.TensorFlow.Job(r.Name)
	}
	// The server checks the values, once the job has the script's folder and variables.
	input := jobinput.Input{File: "the job", Unchecked: true, Table: r.Table, ReadItems: r.readItems}
	job, err := input.Job()
	// The script's author has written keywords, and knows of no file.
	if unknown, ok := errors.AsType[*jobinput.UnknownKeyError](err); ok {
		return nil, fmt.Errorf("%q is not a job flag%s", unknown.Key, strings.ReplaceAll(unknown.Suggestion, "-", "_"))
	}
	if placed, ok := errors.AsType[*text.LineError](err); ok {
		if fault, isOfOr := strings.CutPrefix(placed.Err.Error(), option.Or+": "); isOfOr {
			return nil, errors.New("alternatives: " + fault)
		}
		return nil, placed.Err
	}
	return job, err
}

func (r *request) readItems(key string, entry *pb.Group) (err error) {
	given := r.Items[key]
	entry.Items, err = each.Of(text.Strings(given.Values), given.Columns, view.All(given.Rows, text.Strings))
	return err
}

// addChannel makes a job's tasks interpreters, which connect to this bridge.
func (r *request) addChannel(job *pb.JobSpec) error {
	group := job.Groups[0]
	task := group.Template
	isPlainProcess := task.Gang == nil && task.Container == nil && group.Items == nil
	if !isPlainProcess {
		return errors.New("an interpreter is one process outside any container, " +
			"so it takes no flags for gangs, images or items")
	}
	for _, redirect := range spec.Redirects(task) {
		if redirect == nil || spec.IsDevice(string(redirect.Path)) {
			continue
		}
		if !spec.Mentions(redirect.Path, "job") {
			return fmt.Errorf("interpreters are many jobs, each of which would replace %s: put {job} in its name",
				redirect.Path)
		}
	}
	task.Channel = &pb.Channel{Name: r.bridge.links.name, Actor: r.Serves == "actor"}
	// The script decides what a lost interpreter means.
	task.AtMostOnce = true
	return spec.Check(job)
}

// onBehalfOfScript gives a job the folder and variables that the script has now, which may not be this process's.
func (r *request) onBehalfOfScript(job *pb.JobSpec) *pb.SubmitRequest {
	job.Directory = r.Folder
	job.Origin = origin.Own()
	job.Umask = r.Umask
	if !spec.IsClean(job.Environment) {
		job.Environment = r.Environment
	}
	submission := &pb.SubmitRequest{
		Request: r.ID, Spec: job, Resume: r.Resume, MustFit: r.session.IsTemporary() || job.Cluster != nil,
	}
	variables := taskenv.Parse(text.Strings(r.Environment))
	if r.session.Dir.Is(variables[workspace.Variable]) {
		submission.Parent = origin.EnclosingJob()
	}
	return submission
}
