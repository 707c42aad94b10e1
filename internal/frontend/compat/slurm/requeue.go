package slurm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/model/pb"
)

const requeuePause = 100 * time.Millisecond

// requeue returns only once it has taken effect, as a script that has asked for it may exit with 0 next.
func (c *Call) requeue(ctx context.Context, ids []string) error {
	targets, err := parseIDs(ids)
	if err != nil {
		return err
	}
	if len(targets) == 0 {
		return errors.New("name a job to requeue")
	}
	rows, err := c.rows(ctx, &pb.ScriptQuery{Targets: targets}, false)
	if err != nil {
		return err
	}
	if len(rows) == 0 {
		return fmt.Errorf("%w: %s", errInvalidID, ids[0])
	}
	if i := slices.IndexFunc(rows, func(r row) bool { return r.AtMostOnce }); i >= 0 {
		return fmt.Errorf("job %s has --no-requeue", rows[i].id())
	}
	// Inside a job, SIGTERM says that it is being stopped. The caller must still see this command succeed.
	stopped := make(chan os.Signal, 1)
	if c.Folder.Job() != nil {
		signal.Notify(stopped, syscall.SIGTERM)
	}
	c.Client.Server.Own = isAwaited(c.Folder)
	for len(rows) > 0 {
		if rows, err = c.requeueOnce(ctx, rows); err != nil {
			return err
		}
		select {
		case <-stopped:
			return nil
		case <-time.After(requeuePause):
		}
	}
	return nil
}

// requeueOnce returns the rows whose attempts have yet to end.
func (c *Call) requeueOnce(ctx context.Context, rows []row) (left []row, _ error) {
	for _, r := range rows {
		if r.state.hasEnded() {
			if err := c.runAgain(ctx, r); err != nil {
				return nil, err
			}
		}
		if r.state.hasEnded() || r.state == pending {
			continue
		}
		order := &pb.OrderScriptsRequest{Tasks: r.slots.Of(r.Job.Id), Attempt: r.attempt.Number}
		if _, err := c.Client.OrderScripts(ctx, order); err != nil {
			return nil, err
		}
		now, err := c.rows(ctx, &pb.ScriptQuery{Targets: []*pb.ScriptTarget{{Alias: r.rawID()}}}, false)
		if err != nil {
			return nil, err
		}
		if len(now) == 1 && now[0].attempt.GetNumber() == r.attempt.Number {
			left = append(left, now[0])
		}
	}
	return left, nil
}

func (c *Call) runAgain(ctx context.Context, r row) error {
	target := fmt.Sprint(r.Job.Id)
	if r.Script.IsArray {
		target += "." + r.indices
	}
	_, err := c.Client.Retry(ctx, conn.Retry{Target: target, Succeeded: true})
	return err
}
