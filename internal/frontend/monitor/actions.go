package monitor

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/base/text"
)

const mostNamed = 8

// serveAction answers in a sentence. The page has asked for confirmation first.
func (m *monitor) serveAction(response http.ResponseWriter, request *http.Request) {
	if m.ReadOnly {
		http.Error(response, "this monitor is read-only", http.StatusForbidden)
		return
	}
	_, _ = m.feed.State()
	outcome, err := m.act(request.Context(), request.PostFormValue)
	if err != nil {
		http.Error(response, err.Error(), statusOf(err))
		return
	}
	m.feed.Forget()
	response.Header().Set("Content-Type", "text/plain; charset=utf-8")
	_, _ = io.WriteString(response, outcome)
}

func (m *monitor) act(ctx context.Context, field func(string) string) (string, error) {
	c, nodes := m.feed.Client, conn.Selection{Constraint: field("constraint"), Pool: field("pool")}
	if name := field("node"); name != "" {
		nodes.Nodes = []string{name}
	}
	switch action := field("action"); action {
	case "cancel":
		tasks, err := c.Cancel(ctx, field("target"))
		return "Cancelled " + text.Count(tasks, "task") + ".", err
	case "retry":
		tasks, err := c.Retry(ctx, field("target"))
		return text.Count(tasks, "task") + " will run again.", err
	case "drain":
		names, err := c.Drain(ctx, nodes, "drained from the monitor")
		return "Drained " + named(names) + ".", err
	case "undrain":
		names, warnings, err := c.Undrain(ctx, nodes)
		return strings.Join(append([]string{"Undrained " + named(names) + "."}, warnings...), "\n"), err
	case "off", "preview-off":
		targets, warnings, err := c.Off(ctx, nodes, conn.OffOptions{Type: field("type"), DryRun: action != "off"})
		var names []string
		running := 0
		for _, target := range targets {
			names, running = append(names, target.Nodes...), running+target.Running
		}
		verb := map[string]string{"off": "Turned off", "preview-off": "This stops"}[action]
		outcome := fmt.Sprintf("%s %s, with %s and %s.", verb, text.Count(len(targets), "pilot"), named(names), text.Count(running, "running task"))
		return strings.Join(append([]string{outcome}, warnings...), "\n"), err
	default:
		return "", fmt.Errorf("%w: there is no action %q", conn.ErrInvalid, action)
	}
}

func named(nodes []string) string {
	if len(nodes) == 0 || len(nodes) > mostNamed {
		return text.Count(len(nodes), "node")
	}
	return fmt.Sprintf("%s (%s)", text.Count(len(nodes), "node"), strings.Join(nodes, ", "))
}
