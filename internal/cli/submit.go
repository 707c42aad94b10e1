package cli

import (
	"bufio"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
)

func (a *app) submitCommand() *cobra.Command {
	var flags jobFlags
	command := &cobra.Command{
		Use: "submit [flags] [--] COMMAND...", Short: "Queue a job on the server, and print its number",
		Example: "  muster submit --each samples.csv --cpus 4 -- ./align {sample}",
		RunE: a.withClient(func(ctx context.Context, c *conn.Client, arguments []string) error {
			job, err := flags.job(a, arguments)
			if err != nil {
				return err
			}
			if flags.dryRun {
				return a.printCommands(job.Spec)
			}
			submission, err := c.Submit(ctx, job)
			if err != nil {
				return err
			}
			a.noteResumed(submission)
			a.warn(submission.Warnings)
			_, err = fmt.Fprintln(a.stdout, submission.Job.ID)
			return err
		}),
	}
	flags.add(command)
	return command
}

func (a *app) noteResumed(submission conn.Submission) {
	if job := submission.Job; submission.Resumed {
		a.say("resuming %s: %s", jobTitle(job), describeCounts(job.Counts))
		a.noteStillCancelled(job)
	}
}

func (a *app) noteStillCancelled(job view.Job) {
	if job.Cancelled > 0 {
		a.say("job %d still has %s: `muster why %[1]d` says why, and `muster retry %[1]d.INDEX` runs one that you have cancelled",
			job.ID, text.Count(job.Cancelled, "cancelled task"))
	}
}

func (a *app) printCommands(job *pb.JobSpec) error {
	out := bufio.NewWriter(a.stdout)
	for line, err := range spec.Preview(job) {
		if err != nil {
			return usage(err)
		}
		if _, err := fmt.Fprintln(out, line); err != nil {
			return err
		}
	}
	return out.Flush()
}
