package client_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/test/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

func TestSubmitWaitAndRead(t *testing.T) {
	u, ctx := harness.New(t), t.Context()
	c, err := client.Open(u.Workspace)
	u.Check(err)
	defer c.Close()
	job := client.JobSpec{Name: "greet", Tasks: []client.TaskSpec{{
		Command: []string{"echo", "hello {who}"},
		Each:    &client.Items{Values: []string{"1", "2"}, Columns: []string{"who"}, Rows: [][]string{{"Ada"}, {"Alan"}}},
	}}}
	_, err = c.Submit(ctx, job)
	u.Equal(errors.Is(err, client.ErrNoServer), true)

	u.Muster("up", "--here")
	_, err = c.Submit(ctx, job)
	u.Check(err)
	state, err := c.Wait(ctx, "greet")
	u.Check(err)
	u.Equal(state, client.Succeeded)
	_, err = c.Cancel(ctx, "absent")
	u.Equal(errors.Is(err, client.ErrInvalid), true)

	var refusals int
	for _, err := range c.Tasks(ctx, "greet", "runing") {
		u.Equal(errors.Is(err, client.ErrInvalid), true)
		refusals++
	}
	u.Equal(refusals, 1)

	_, err = c.Shutdown(ctx)
	u.Check(err)
	var output []byte
	for pieces, err := range c.Logs(ctx, "greet", client.LogOptions{}) {
		u.Check(err)
		for _, piece := range pieces {
			output = append(output, piece.Data...)
		}
	}
	u.Equal(string(output), "hello Ada\nhello Alan\n")
}

func TestAnotherCommandsTemporaryServerTakesNoJob(t *testing.T) {
	u := harness.New(t)
	open := u.Gate("gate")
	run := u.Start("muster", "run", "--shell", "echo >started; flock -s gate true")
	u.Await("the task", func() bool { return u.Read("started") != "" })
	c, err := client.Open(u.Workspace)
	u.Check(err)
	defer c.Close()
	_, err = c.Submit(t.Context(), client.JobSpec{MustFit: true, Tasks: []client.TaskSpec{{Command: []string{"true"}}}})
	u.Equal(errors.Is(err, client.ErrInvalid), true)
	open()
	run.Expect(0)
}

func TestAPoolIsPreviewedWithAndWithoutAServer(t *testing.T) {
	t.Setenv("PATH", filepath.Dir(harness.Binary)+":"+os.Getenv("PATH"))
	u := harness.In(t, t.TempDir(), nil)
	c, err := client.Open(u.Workspace)
	u.Check(err)
	defer c.Close()
	for _, command := range []string{"version", "up"} {
		u.Muster(command)
		preview, err := c.PreviewPool(client.PoolSpec{Name: "p", System: "slurm", TimeSeconds: 3600})
		u.Check(err)
		u.Contains(preview, "sbatch ", "--time=60")
		_, err = c.PreviewPool(client.PoolSpec{Name: "p", System: "slrum"})
		u.Equal(errors.Is(err, client.ErrInvalid), true)
	}
}
