package monitor

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"time"

	"github.com/coder/websocket"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/frontend/monitor/feed"
)

const sendTimeout = 30 * time.Second

// serveLive sends a message on each beat: the page's title, a line end and its HTML. If nothing has changed the
// message is empty, so that the page can still tell that the monitor is there. One with no title has a notice.
//
// It uses a WebSocket, since a browser allows a host only six ordinary connections over all its windows.
func (m *monitor) serveLive(response http.ResponseWriter, request *http.Request) {
	address, err := url.ParseRequestURI(request.FormValue("page"))
	if err != nil {
		http.Error(response, "name a page", http.StatusBadRequest)
		return
	}
	// Accept refuses requests from other sites.
	socket, err := websocket.Accept(response, request, nil)
	if err != nil {
		return
	}
	defer func() { _ = socket.CloseNow() }()
	open := socket.CloseRead(request.Context())
	var sent rendered
	for {
		content, err := m.renderWithSigns(open, socket, address)
		var message []byte
		if err == nil && content != sent {
			message = []byte(text.Valid(text.Printable(content.Title) + "\n" + string(content.HTML)))
			sent = content
		}
		if err := send(open, socket, message); err != nil {
			return
		}
		select {
		case <-time.After(feed.NextBeat()):
		case <-open.Done():
			return
		}
	}
}

// renderWithSigns goes on sending while a page takes long, so that the monitor is not taken for gone.
func (m *monitor) renderWithSigns(ctx context.Context, socket *websocket.Conn, address *url.URL) (rendered, error) {
	var content rendered
	ended := make(chan error, 1)
	go func() {
		var err error
		content, err = m.render(address)
		ended <- err
	}()
	for {
		select {
		case err := <-ended:
			return content, err
		case <-time.After(2 * feed.Beat):
		}
		notice := "\nThis page takes long to read, so it is not up to date."
		if silence := m.feed.Silence(); silence > 0 {
			notice = "\nThe server has been silent for " + formatDuration(silence) + ". The monitor is reading its journal."
		}
		if err := send(ctx, socket, []byte(notice)); err != nil {
			return rendered{}, err
		}
	}
}

// gatherWatching starts again from the journal if the server falls silent in the middle of a page.
func (m *monitor) gatherWatching(ctx context.Context, address *url.URL) *page {
	stop := m.feed.Watch()
	p := m.gather(ctx, address)
	stop()
	if p.err == nil || !errors.Is(ctx.Err(), context.Canceled) {
		return p
	}
	m.feed.Invalidate()
	return m.gather(context.WithoutCancel(ctx), address)
}

func send(ctx context.Context, socket *websocket.Conn, message []byte) error {
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	return socket.Write(ctx, websocket.MessageText, message)
}
