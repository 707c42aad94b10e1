package monitor

import (
	"context"
	"fmt"
	"io"
	"net/http"

	"github.com/muster-hpc/muster/internal/api/conn"
)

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
	switch action := field("action"); action {
	case "cancel", "retry":
		return m.makeChange(ctx, m.changeOf(action, field("target")))
	case "preview-cancel", "preview-retry":
		return m.previewChange(ctx, m.changeOf(action, field("target")))
	case "drain":
		return m.drain(ctx, field)
	case "undrain":
		return m.undrain(ctx, field)
	case "off":
		return m.off(ctx, field)
	default:
		return "", fmt.Errorf("%w: there is no action %q", conn.ErrInvalid, action)
	}
}
