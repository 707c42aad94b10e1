package kubernetes

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/batch"
)

type cause struct {
	Reason, Message string
	ExitCode        int
}

func (c cause) String() string { return strings.Trim(c.Reason+": "+c.Message, ": ") }

type listedPod struct {
	Metadata struct{ Name, DeletionTimestamp string }
	Status   struct {
		cause
		Phase             string
		Conditions        []cause
		ContainerStatuses []struct {
			Name  string
			State struct{ Waiting, Running, Terminated *cause }
		}
	}
}

// neverStarts are the reasons for which a container would wait for ever.
var neverStarts = []string{
	"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName",
	"CreateContainerConfigError", "CreateContainerError",
}

// phases lacks Running, which counts only once the pilot's own container runs.
var phases = map[string]batch.State{"Pending": batch.Queued, "Succeeded": batch.Ended, "Failed": batch.Failed}

// status also reports whether the pilot's container has a log.
func (p listedPod) status() (status batch.Status, started bool) {
	status = batch.Status{ID: p.Metadata.Name, State: phases[p.Status.Phase]}
	why := p.Status.cause
	for _, condition := range p.Status.Conditions {
		if condition.Reason == "Unschedulable" {
			why = condition
		}
	}
	for _, c := range p.Status.ContainerStatuses {
		state := c.State
		if state.Waiting != nil && slices.Contains(neverStarts, state.Waiting.Reason) {
			status.State = batch.Failed
			status.Detail = "Kubernetes says " + state.Waiting.String()
			return status, false
		}
		hasStarted := state.Running != nil || state.Terminated != nil
		if c.Name != container || !hasStarted {
			continue
		}
		started = true
		switch {
		case state.Running != nil:
			status.State = batch.Running
		case state.Terminated.ExitCode == 0:
			status.State = batch.Ended
		default:
			status.State = batch.Failed
			why = *state.Terminated
		}
	}
	if p.Metadata.DeletionTimestamp != "" {
		status.State = batch.Ended
		why = cause{Reason: "deleted"}
	}
	status.Detail = "Kubernetes says " + p.Status.Phase
	if why.String() != "" {
		status.Detail += " (" + why.String() + ")"
	}
	return status, started
}

func listPods(ctx context.Context, command []string) (map[string]listedPod, error) {
	out, err := batch.Run(ctx, os.Environ(), "", command...)
	if err != nil {
		return nil, err
	}
	var list struct{ Items []listedPod }
	if err := json.Unmarshal([]byte(out), &list); err != nil {
		return nil, fmt.Errorf("kubectl's answer cannot be read: %.200q", out)
	}
	pods := map[string]listedPod{}
	for _, pod := range list.Items {
		pods[pod.Metadata.Name] = pod
	}
	return pods, nil
}

// Query lists the pods of each namespace once. A cluster that does not answer says nothing about another's.
func (System) Query(ctx context.Context, jobs []batch.Job) ([]batch.Status, error) {
	type answer struct {
		pods map[string]listedPod
		err  error
	}
	byCommand := map[string]answer{}
	byTag := map[string]answer{}
	for _, job := range jobs {
		command := kubectl(job.Pool,
			"get", "pods", "--selector="+ownLabel+"=muster", "--output=json", "--request-timeout=30s")
		key := strings.Join(command, "\x00")
		if _, asked := byCommand[key]; !asked {
			pods, err := listPods(ctx, command)
			byCommand[key] = answer{pods, err}
		}
		byTag[job.Tag] = byCommand[key]
	}
	return batch.QueryEach(jobs, func(job batch.Job) batch.Status {
		if err := byTag[job.Tag].err; err != nil {
			return batch.Status{Detail: err.Error()}
		}
		pod, listed := byTag[job.Tag].pods[job.Tag]
		if !listed {
			return batch.Status{State: batch.Ended, Detail: "Kubernetes no longer lists its pod"}
		}
		status, started := pod.status()
		if started {
			exchangeFiles(ctx, job, status.State == batch.Running)
		}
		return status
	}), nil
}

// exchangeFiles fetches a pod's log, and sends the pilot's files if it still waits for them.
func exchangeFiles(ctx context.Context, job batch.Job, running bool) {
	readLog := kubectl(job.Pool, "logs", job.Tag, "--container="+container, "--tail=50")
	log, err := batch.Run(ctx, os.Environ(), "", readLog...)
	// Only the wait for the files is silent.
	if running && log == "" {
		script := "cd " + folder + " && [ ! -e muster ] || exit 0; " + batch.Unpack
		unpack := kubectl(job.Pool, "exec", "--stdin", job.Tag, "--container="+container, "--", "sh", "-c", script)
		err = job.Send(ctx, os.Environ(), unpack...)
	}
	if err != nil {
		log += err.Error() + "\n"
	}
	job.KeepLog(strings.Replace(log, startMark, "", 1))
}

func (System) Cancel(ctx context.Context, job batch.Job) error {
	command := kubectl(job.Pool, "delete", "pod", job.Tag, "--ignore-not-found", "--wait=false")
	_, err := batch.Run(ctx, os.Environ(), "", command...)
	// With no id it may never have got as far as the cluster. If it did, its deadline ends it.
	if job.ID == "" {
		return nil
	}
	return err
}
