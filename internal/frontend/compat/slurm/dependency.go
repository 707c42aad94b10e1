package slurm

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// addDependencies reads --dependency. name is the job's.
func (c *Call) addDependencies(ctx context.Context, job *pb.JobSpec, list, name string) error {
	if strings.Contains(list, "?") {
		return refused(`a --dependency with "?"`)
	}
	waitsForAnyEnd := false
	for _, dependency := range splitList(list) {
		kind, ids, _ := strings.Cut(strings.TrimSpace(dependency), ":")
		if strings.Trim(kind, "0123456789") == "" {
			kind, ids = "afterany", strings.TrimSpace(dependency)
		}
		earlier, err := c.earlierJobs(ctx, kind, ids, name)
		switch {
		case err != nil:
			return err
		case kind == "afterok":
			job.After = append(job.After, earlier...)
		case kind == "aftercorr":
			job.AfterEach = append(job.AfterEach, earlier...)
		default:
			job.AfterAny = append(job.AfterAny, earlier...)
			job.IfFailed = job.IfFailed || kind == "afternotok"
			waitsForAnyEnd = waitsForAnyEnd || kind != "afternotok"
		}
	}
	if job.IfFailed && waitsForAnyEnd {
		return refused("a --dependency with afternotok beside afterany or singleton")
	}
	return nil
}

// earlierJobs returns their numbers.
func (c *Call) earlierJobs(ctx context.Context, kind, ids, name string) (numbers []string, _ error) {
	switch kind {
	case "singleton":
		return c.unfinishedNamesakes(ctx, name)
	case "afterok", "afterany", "afternotok", "aftercorr":
	default:
		return nil, refused("--dependency=" + kind)
	}
	for id := range strings.SplitSeq(ids, ":") {
		target, _, err := parseID(id)
		if err != nil {
			return nil, fmt.Errorf("--dependency=%s: %w", kind, err)
		}
		jobs, err := c.Client.Scripts(ctx, &pb.ScriptQuery{Targets: []*pb.ScriptTarget{target}, NoTasks: true})
		switch {
		case err != nil:
			return nil, err
		case len(jobs) == 0:
			return nil, fmt.Errorf("--dependency=%s: %w: %s", kind, errInvalidID, id)
		case len(target.Indices) > 0 || target.Alias != jobs[0].Script.Id:
			return nil, errors.New("a --dependency cannot be on one task of an array: name the array, or use aftercorr")
		}
		numbers = append(numbers, fmt.Sprint(jobs[0].Job.Id))
	}
	return numbers, nil
}

func (c *Call) unfinishedNamesakes(ctx context.Context, name string) (numbers []string, _ error) {
	query := &pb.ScriptQuery{Names: []string{text.Valid(name)}, EndedFrom: onlyUnfinished, NoTasks: true}
	jobs, err := c.Client.Scripts(ctx, query)
	for _, job := range jobs {
		if string(job.Script.Name) == name {
			numbers = append(numbers, fmt.Sprint(job.Job.Id))
		}
	}
	return numbers, err
}
