package client_test

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/test/harness"
)

func oneTask(name string, command ...string) client.JobSpec {
	return client.JobSpec{Name: name, Tasks: []client.TaskSpec{{Command: command}}}
}

func open(u *harness.User, t *testing.T) *client.Client {
	c, err := client.Open(u.Workspace)
	u.Check(err)
	t.Cleanup(c.Close)
	return c
}

func journalSize(u *harness.User) (size int64) {
	segments, err := filepath.Glob(filepath.Join(u.Workspace, "journal", "*.log"))
	u.Check(err)
	for _, segment := range segments {
		info, err := os.Stat(segment)
		u.Check(err)
		size += info.Size()
	}
	return size
}

func TestAnEnvironmentIsStoredOnceAndOutlastsTheJobThatBroughtIt(t *testing.T) {
	t.Setenv("LARGE", strings.Repeat("x", 30_000))
	u, ctx := harness.In(t, t.TempDir(), nil), t.Context()
	u.Muster("up", "--here")
	c := open(u, t)
	const jobs = 50
	var before int64
	for i := range jobs + 1 {
		_, err := c.Submit(ctx, oneTask("", "true"))
		u.Check(err)
		_, err = c.Wait(ctx, "last")
		u.Check(err)
		if i == 0 {
			before = journalSize(u)
		}
	}
	each := (journalSize(u) - before) / jobs
	t.Logf("a further job takes %d bytes", each)
	u.Equal(each < 500, true)

	_, err := c.Submit(ctx, oneTask("measure", "sh", "-c", "printf %s $LARGE | wc -c"))
	u.Check(err)
	u.Muster("wait", "measure")
	u.Muster("forget", "1")
	u.Muster("down")
	u.Muster("up", "--here")
	u.Muster("retry", "--succeeded", "measure")
	u.Muster("wait", "measure")
	u.Equal(u.Muster("logs", "measure"), "30000\n")

	// It may hold secrets, so it goes with its last job.
	u.Muster("forget", "--older-than", "0")
	u.Equal(journalSize(u) < 30_000, true)
}

func TestThousandsOfJobsAreSubmittedListedAndFollowed(t *testing.T) {
	u, ctx := harness.New(t), t.Context()
	u.Muster("up")
	c := open(u, t)
	const count = 2100
	var specs []client.JobSpec
	for i := range count {
		specs = append(specs, oneTask(fmt.Sprint("step-", i+1), "true"))
	}
	specs[4] = oneTask("step-5", "false")
	submitted, err := c.SubmitMany(ctx, append(specs, oneTask("last", "true"), oneTask("never", "true")))
	u.Equal([]any{len(submitted), errors.Is(err, client.ErrInvalid)}, []any{count, true})

	found := func(filter client.JobFilter) (ids []int) {
		for job, err := range c.FindJobs(ctx, filter) {
			u.Check(err)
			ids = append(ids, job.ID)
		}
		return ids
	}
	u.Equal(len(found(client.JobFilter{})), count)
	newest := found(client.JobFilter{Newest: count - 1})
	u.Equal([]int{len(newest), newest[0]}, []int{count - 1, 2})
	u.Equal(found(client.JobFilter{NamePrefix: "step-19", Newest: 2}), []int{1998, 1999})

	cursor, err := c.EndCursor(ctx)
	u.Check(err)
	u.Muster("up", "--here")
	u.Try("muster", "wait").Expect(1, "2,100 jobs: 2,099 succeeded, 1 failed")
	u.Equal(found(client.JobFilter{States: []client.State{client.Failed}, IDs: []int{7, 5}}), []int{5})

	table := u.Try("muster", "jobs").Expect(0, "showing 21 of 2,100 jobs (2,099 succeeded, 1 failed); --all").Stdout()
	u.Contains(table, "step-5 ", "step-2100 ")
	u.Equal(strings.Count(u.Muster("jobs", "--all"), "step-"), count)
	u.Equal(strings.Count(u.Muster("jobs", "--json"), "step-"), count)
	monitor := u.Monitor()
	u.Contains(monitor.Get("/jobs?from=2050"), "2,051 to 2,100 of 2,100", "step-50<", "step-1<")
	for _, filter := range []string{`state == "failed"`, "failed > 0", "failed == 1"} {
		page := monitor.Get("/jobs?c=" + url.QueryEscape(filter))
		u.Contains(page, "step-5<")
		u.NotContains(page, "step-2100<")
	}

	u.Muster("down")
	var ended []int
	for end, err := range c.Ends(ctx, client.EndOptions{Cursor: cursor}) {
		u.Equal(errors.Is(err, client.ErrNoServer), len(ended) == count)
		ended = append(ended, end.Job)
	}
	slices.Sort(ended)
	u.Equal(len(slices.Compact(ended[1:])), count)
}

func TestARunWaitsForManyChildJobsAndFailsWithOne(t *testing.T) {
	u := harness.New(t)
	const script = "muster submit --name bad -- false; for n in $(seq 30); do muster submit -- true; done"
	u.Try("muster", "run", "--cpus", "1", "--shell", script).Expect(1, "(bad), which a task has submitted, has failed")
	u.Equal(u.Status().Tasks, client.Counts{Tasks: 32, Succeeded: 31, Failed: 1})
}
