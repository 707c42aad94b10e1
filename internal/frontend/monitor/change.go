package monitor

import (
	"context"
	"fmt"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/base/text"
)

// changeOf takes the action cancel or retry, or its preview.
func (m *monitor) changeOf(action, target string) conn.Change {
	if action == "retry" || action == "preview-retry" {
		return m.feed.Client.RetryOf(conn.Retry{Target: target})
	}
	return conn.CancelOf(target, "")
}

// previewChange gives the text of the dialog.
func (m *monitor) previewChange(ctx context.Context, change conn.Change) (string, error) {
	reach, err := m.feed.Client.Preview(ctx, change)
	if change.IsRetry {
		return fmt.Sprintf("This runs %s again%s.", text.Count(reach.Tasks, "task"), describeLater(reach)), err
	}
	const consequence = "What is running is ended, and what waits will not start."
	return fmt.Sprintf("This cancels %s%s. %s", text.Count(reach.Tasks, "task"), describeLater(reach), consequence), err
}

// makeChange counts as previewChange does.
func (m *monitor) makeChange(ctx context.Context, change conn.Change) (string, error) {
	answer, err := m.feed.Client.Make(ctx, change)
	if err != nil {
		return "", err
	}
	reach, err := m.feed.Client.ReachOf(ctx, change, answer)
	later := describeLater(reach)
	if err != nil {
		// The change has been made all the same.
		reach.Tasks, later = answer.Tasks, ", not counting what comes after"
	}
	if change.IsRetry {
		return fmt.Sprintf("%s will run again%s.", text.Count(reach.Tasks, "task"), later), nil
	}
	return fmt.Sprintf("Cancelled %s%s.", text.Count(reach.Tasks, "task"), later), nil
}

func describeLater(reach conn.Reach) string {
	if reach.Later == 0 {
		return ""
	}
	return fmt.Sprintf(", including %s in %s", text.Count(reach.Later, "later task"), reach.Where())
}
