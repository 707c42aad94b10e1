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

// mostNamed is how many nodes an answer lists by name.
const mostNamed = 8

// serveAction answers in a sentence. The page has asked for confirmation first.
func (m *monitor) serveAction(response http.ResponseWriter, request *http.Request) {
	if m.ReadOnly {
		http.Error(response, "this monitor is read-only", http.StatusForbidden)
		return
	}
	m.probeServer()
	outcome, err := m.act(request.Context(), request.PostFormValue)
	if err != nil {
		http.Error(response, err.Error(), statusOf(err))
		return
	}
	m.feed.Invalidate()
	response.Header().Set("Content-Type", "text/plain; charset=utf-8")
	_, _ = io.WriteString(response, outcome)
}

// act does what a button's data attributes say. field returns them by name.
func (m *monitor) act(ctx context.Context, field func(string) string) (string, error) {
	c := m.feed.Client
	nodes := conn.Selection{Constraint: field("constraint"), Pool: field("pool")}
	if name := field("node"); name != "" {
		nodes.Nodes = []string{name}
	}
	switch action := field("action"); action {
	case "cancel", "retry":
		return m.makeChange(ctx, m.changeOf(action, field("target")))
	case "preview-cancel", "preview-retry":
		return m.previewChange(ctx, m.changeOf(action, field("target")))
	case "drain":
		names, err := c.Drain(ctx, nodes, "drained from the monitor")
		return "Drained " + describeNodes(names) + ".", err
	case "undrain":
		names, warnings, err := c.Undrain(ctx, nodes)
		return withWarnings("Undrained "+describeNodes(names)+".", warnings), err
	case "off":
		return m.off(ctx, nodes, conn.OffOptions{Type: field("type")})
	case "preview-off":
		return m.off(ctx, nodes, conn.OffOptions{Type: field("type"), DryRun: true})
	default:
		return "", fmt.Errorf("%w: there is no action %q", conn.ErrInvalid, action)
	}
}

func (m *monitor) off(ctx context.Context, nodes conn.Selection, options conn.OffOptions) (string, error) {
	targets, warnings, err := m.feed.Client.Off(ctx, nodes, options)
	if err != nil {
		return "", err
	}
	var names []string
	running := 0
	for _, target := range targets {
		names = append(names, target.Nodes...)
		running += target.Running
	}
	verb := "Turned off"
	if options.DryRun {
		verb = "This stops"
	}
	outcome := fmt.Sprintf("%s %s, with %s and %s.",
		verb, text.Count(len(targets), "pilot"), describeNodes(names), text.Count(running, "running task"))
	return withWarnings(outcome, warnings), nil
}

func withWarnings(outcome string, warnings []string) string {
	return strings.Join(append([]string{outcome}, warnings...), "\n")
}

func describeNodes(nodes []string) string {
	if len(nodes) == 0 || len(nodes) > mostNamed {
		return text.Count(len(nodes), "node")
	}
	return fmt.Sprintf("%s (%s)", text.Count(len(nodes), "node"), strings.Join(nodes, ", "))
}
