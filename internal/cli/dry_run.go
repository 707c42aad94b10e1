package cli

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// dryRun prints the commands that would run. After a resumed job's, a comment says why.
func (a *app) dryRun(ctx context.Context, request *pb.SubmitRequest) error {
	c, err := conn.Open(a.workspaceFlag)
	if err != nil {
		return err
	}
	defer c.Close()
	plan, err := c.Plan(ctx, request)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(a.stdout)
	for task, err := range plan.Tasks() {
		if err != nil {
			return err
		}
		comment := ""
		if plan.Resumes != 0 {
			comment = text.Printable(fmt.Sprintf("  # %s: %s", cmp.Or(task.Name, fmt.Sprint(task.Index)), task.Reason))
		}
		if _, err := fmt.Fprintln(out, strings.Join(task.Commands, comment+"\n")+comment); err != nil {
			return err
		}
	}
	if err := out.Flush(); err != nil || plan.Resumes == 0 {
		return err
	}
	a.say("%s", describePlan(plan, spec.NewLayout(request.Spec).Size()))
	return nil
}

func describePlan(plan conn.Plan, size uint32) string {
	const mostReasons = 12
	var reasons strings.Builder
	total := 0
	for i, rerun := range plan.Reruns {
		tasks := ranges.From(rerun.Tasks).Len()
		total += tasks
		if i < mostReasons {
			fmt.Fprintf(&reasons, "\n%s: %s", text.Number(tasks), rerun.Reason)
		}
	}
	return fmt.Sprintf("going on from job %d, %s of %s would run%s",
		plan.Resumes, text.Number(total), text.Count(size, "task"), reasons.String())
}
