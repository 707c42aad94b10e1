package core

import (
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/model/pb"
)

// Jobs lists all jobs.
func (c *Core) Jobs() []*pb.Job { return c.ListJobs(&pb.ListJobsRequest{}).Jobs }

// ListJobs returns a page of the jobs that match.
func (c *Core) ListJobs(request *pb.ListJobsRequest) *pb.JobList {
	list := &pb.JobList{IsFiltered: true}
	matches := c.matcher(request.Filter)
	if request.Count {
		list.States = c.countJobs(matches)
	}
	candidates := c.jobs[min(int(request.After), len(c.jobs)):]
	if request.Newest > 0 {
		candidates = fromNewest(candidates, int(request.Newest), matches)
	}
	for _, j := range candidates {
		if !matches(j) {
			continue
		}
		listed := j.view()
		listed.Suspended = c.isSuspended(j)
		list.Jobs = append(list.Jobs, listed)
		if len(list.Jobs) == int(request.Limit) {
			list.More = true
			break
		}
	}
	return list
}

// fromNewest cuts off all that comes before the last so many jobs that match.
func fromNewest(jobs []*job, count int, matches func(*job) bool) []*job {
	first := len(jobs)
	for i := len(jobs) - 1; i >= 0 && count > 0; i-- {
		if matches(jobs[i]) {
			first = i
			count--
		}
	}
	return jobs[first:]
}

func (c *Core) countJobs(matches func(*job) bool) *pb.TaskCounts {
	var states counts
	for _, j := range c.jobs {
		if matches(j) {
			states[j.shownState()]++
		}
	}
	return states.view()
}

func (c *Core) isSuspended(j *job) bool { return c.isServing && !c.runs(j) }

// matcher takes nil for a filter that all jobs meet. No forgotten one does.
func (c *Core) matcher(filter *pb.JobFilter) func(*job) bool {
	if filter == nil {
		filter = &pb.JobFilter{}
	}
	ids := slices.Sorted(slices.Values(filter.Ids))
	family := c.descendants(filter.DescendsFrom)
	return func(j *job) bool {
		_, isListed := slices.BinarySearch(ids, j.id)
		switch {
		case len(ids) > 0 && !isListed,
			filter.DescendsFrom != 0 && !family[j],
			j.isForgotten,
			len(filter.States) > 0 && !slices.Contains(filter.States, j.shownState()),
			filter.Name != "" && j.spec.Name != filter.Name,
			filter.NamePrefix != "" && !strings.HasPrefix(j.spec.Name, filter.NamePrefix),
			filter.HasFailures && j.tasks[failed] == 0,
			filter.SubmittedAfter != 0 && j.submitted <= filter.SubmittedAfter,
			filter.Batch && (j.isService() || j.replacedBy != 0),
			filter.NotSuspended && c.isSuspended(j):
			return false
		}
		return true
	}
}

// descendants is empty for a number that no job has.
func (c *Core) descendants(id uint32) map[*job]bool {
	ancestor, err := numbered(c.jobs, "job", id)
	if err != nil {
		return nil
	}
	family := map[*job]bool{}
	for pending := slices.Clone(ancestor.children); len(pending) > 0; pending = pending[1:] {
		family[pending[0]] = true
		pending = append(pending, pending[0].children...)
	}
	return family
}
