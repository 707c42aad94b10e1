package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/option"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/store/workspace"
)

// A retrying is one `muster retry`.
type retrying struct {
	*app
	change
	retry    conn.Retry
	settings []option.Setting
	here     bool
	// changed has the jobs that have tasks to run again, and cursor is where their new output starts.
	changed []uint32
	cursor  int64
}

func (a *app) retryCommand() *cobra.Command {
	r := &retrying{app: a}
	r.change = change{prepare: r.prepareRetry, note: r.noteRetry, verb: "retry", outcome: "will run again"}
	command := r.addTo(&cobra.Command{
		Use:   "retry JOB[.RANGES]...",
		Short: "Run again what failed or was cancelled",
		Long: `Run again what failed or was cancelled, and the later steps of its job that come after that.

With a server up, it returns at once. Without one it runs the tasks as run does, and waits for them.`,
		Example: `  muster retry last && muster wait last
  muster retry 7.10-20,25 -c 'exit_code == 137' --mem 32G
  muster retry 7.3 --succeeded --env DEBUG=1`,
		Args: needs("a job", 1, anyNumber),
	})
	flags := command.Flags()
	flags.BoolVar(&r.retry.Succeeded, "succeeded", false, "also run the named tasks that have succeeded")
	for _, name := range option.Amendable {
		o, _ := option.Named(name)
		addOption(flags, o, &r.settings)
	}
	flags.BoolVar(&r.here, "here", false, hereHelp)
	command.RunE = a.withHistory(func(ctx context.Context, c *conn.Client, names []string) (err error) {
		if r.retry.Amendment, err = option.Amendment(r.settings); err != nil {
			return usage(err)
		}
		last, err := a.changeEach(ctx, c, names, &r.change)
		if errors.Is(err, conn.ErrNoServer) && len(r.changed) == 0 {
			return r.runWithoutServer(ctx, c.Dir, names)
		}
		if err != nil {
			return err
		}
		if len(r.changed) == 0 && r.expression != "" && !r.retry.Succeeded {
			a.say("without --succeeded, only tasks that failed or were cancelled run again")
		}
		a.sayIfStillCancelled(last.Job)
		// Tasks that wait again may have nowhere to run.
		newScreen(a).warn(last.Warnings)
		return nil
	})
	return command
}

func (r *retrying) prepareRetry(c *conn.Client, target, constraint string) conn.Change {
	retry := r.retry
	retry.Target, retry.Constraint = target, constraint
	return c.RetryOf(retry)
}

func (r *retrying) noteRetry(retried *pb.ChangeResponse) {
	if retried.Tasks > 0 && !slices.Contains(r.changed, retried.Job) {
		r.changed = append(r.changed, retried.Job)
		r.cursor = cmp.Or(r.cursor, retried.Cursor)
	}
}

// runWithoutServer retries on a temporary server, and follows the jobs one after another.
func (r *retrying) runWithoutServer(ctx context.Context, dir workspace.Dir, names []string) error {
	r.workspaceFlag = string(dir)
	follower := &run{app: r.app, here: r.here, request: &pb.SubmitRequest{Spec: &pb.JobSpec{}}}
	return follower.inSession(ctx, func(ctx, background context.Context) error {
		s := follower.session
		if _, err := r.changeEach(s.Watching(background), s.Client, names, &r.change); err != nil {
			return s.Explain(err)
		}
		var exit error
		for _, id := range r.changed {
			follower.target = fmt.Sprint(id)
			err := follower.follow(s.Watching(ctx), conn.WatchOptions{Cursor: r.cursor})
			exit = cmp.Or(follower.finish(ctx, background, err), exit)
			if err != nil {
				break
			}
		}
		return exit
	})
}

func (a *app) sayIfStillCancelled(job view.Job) {
	if job.Cancelled > 0 {
		a.say("job %d still has %s: `muster why %[1]d` says why, and `muster retry %[1]d.INDEX` takes one by name",
			job.ID, text.Count(job.Cancelled, "cancelled task"))
	}
}
