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

// hopeless are the reasons for which a container would wait for ever.
var hopeless = []string{
	"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "CreateContainerConfigError", "CreateContainerError",
}

// status also reports whether the pilot's container has a log.
func (p listedPod) status() (status batch.Status, started bool) {
	status = batch.Status{ID: p.Metadata.Name}
	why := p.Status.cause
	for _, condition := range p.Status.Conditions {
		if condition.Reason == "Unschedulable" {
			why = condition
		}
	}
	status.State = map[string]batch.State{"Pending": batch.Queued, "Succeeded": batch.Ended, "Failed": batch.Failed}[p.Status.Phase]
	for _, c := range p.Status.ContainerStatuses {
		switch state := c.State; {
		case state.Waiting != nil && slices.Contains(hopeless, state.Waiting.Reason):
			return batch.Status{ID: status.ID, State: batch.Failed, Detail: "Kubernetes says " + state.Waiting.String()}, false
		case c.Name != container:
		case state.Running != nil:
			status.State, started = batch.Running, true
		case state.Terminated != nil && state.Terminated.ExitCode == 0:
			status.State, started = batch.Ended, true
		case state.Terminated != nil:
			status.State, why, started = batch.Failed, *state.Terminated, true
		}
	}
	if p.Metadata.DeletionTimestamp != "" {
		status.State, why = batch.Ended, cause{Reason: "deleted"}
	}
	if status.Detail = "Kubernetes says " + p.Status.Phase; why.String() != "" {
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
	if json.Unmarshal([]byte(out), &list) != nil {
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
	byCommand, byTag := map[string]answer{}, map[string]answer{}
	for _, job := range jobs {
		command := kubectl(job.Pool, "get", "pods", "--selector="+ownLabel+"=muster", "--output=json", "--request-timeout=30s")
		key := strings.Join(command, "\x00")
		if _, asked := byCommand[key]; !asked {
			pods, err := listPods(ctx, command)
			byCommand[key] = answer{pods, err}
		}
		byTag[job.Tag] = byCommand[key]
	}
	return batch.AskEach(jobs, func(job batch.Job) batch.Status {
		pod, listed := byTag[job.Tag].pods[job.Tag]
		if err := byTag[job.Tag].err; err != nil {
			return batch.Status{Detail: err.Error()}
		}
		if !listed {
			return batch.Status{State: batch.Ended, Detail: "Kubernetes no longer lists its pod"}
		}
		status, started := pod.status()
		if started {
			tend(ctx, job, status.State == batch.Running)
		}
		return status
	}), nil
}

// tend fetches a pod's log, and sends its files if it still waits for them.
func tend(ctx context.Context, job batch.Job, running bool) {
	log, err := batch.Run(ctx, os.Environ(), "", kubectl(job.Pool, "logs", job.Tag, "--container="+container, "--tail=50")...)
	// Only the wait for the files is silent.
	if running && log == "" {
		err = job.Send(ctx, os.Environ(), kubectl(job.Pool, "exec", "--stdin", job.Tag, "--container="+container, "--",
			"sh", "-c", "cd "+folder+" && [ ! -e muster ] || exit 0; "+batch.Unpack)...)
	}
	if err != nil {
		log += err.Error() + "\n"
	}
	job.KeepLog(strings.Replace(log, startMark, "", 1))
}

func (System) Cancel(ctx context.Context, job batch.Job) error {
	_, err := batch.Run(ctx, os.Environ(), "", kubectl(job.Pool, "delete", "pod", job.Tag, "--ignore-not-found", "--wait=false")...)
	// With no id it may never have got as far as the cluster. If it did, its deadline ends it.
	if job.ID == "" {
		return nil
	}
	return err
}
