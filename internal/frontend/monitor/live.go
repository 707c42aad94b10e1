package monitor

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"github.com/coder/websocket"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/frontend/monitor/feed"
)

const sendTimeout = 30 * time.Second

// serveLive sends a message on each beat: the page's title, a line end and its HTML. If nothing has changed the
// message is empty, so that the page can still tell that the monitor is there.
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
		content, err := m.render(address)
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

func send(ctx context.Context, socket *websocket.Conn, message []byte) error {
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	return socket.Write(ctx, websocket.MessageText, message)
}
