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

// serveLive uses a WebSocket, since a browser allows a host only six ordinary connections over all its windows.
// A message is the title, a line end and the HTML. It is empty if nothing has changed, so that the page can tell calm from silence.
func (m *monitor) serveLive(response http.ResponseWriter, request *http.Request) {
	address, err := url.ParseRequestURI(request.FormValue("page"))
	if err != nil {
		http.Error(response, "name a page", http.StatusBadRequest)
		return
	}
	// This refuses other sites.
	socket, err := websocket.Accept(response, request, nil)
	if err != nil {
		return
	}
	defer func() { _ = socket.CloseNow() }()
	open := socket.CloseRead(request.Context())
	for sent := (rendered{}); ; {
		content, err := m.render(address)
		var message []byte
		if err == nil && content != sent {
			message, sent = []byte(text.Valid(text.Printable(content.Title)+"\n"+string(content.HTML))), content
		}
		ctx, cancel := context.WithTimeout(open, sendTimeout)
		err = socket.Write(ctx, websocket.MessageText, message)
		if cancel(); err != nil {
			return
		}
		select {
		case <-time.After(feed.NextBeat()):
		case <-open.Done():
			return
		}
	}
}
