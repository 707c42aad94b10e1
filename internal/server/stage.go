package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/core"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
	"github.com/muster-hpc/muster/internal/transport/stage"
	"github.com/muster-hpc/muster/internal/transport/wire"
)

// A transfer serves one StageRequest.
type transfer struct {
	server  *Server
	pilot   uint32
	request *pb.StageRequest
	line    *stage.Line
}

func (s *Server) serveStaging(conn *tls.Conn) {
	state := conn.ConnectionState()
	pilot, owner := s.credentials.Peer(&state)
	t := transfer{server: s, pilot: pilot, request: &pb.StageRequest{}}
	if !owner && pilot == 0 || wire.Receive(conn, t.request, helloTimeout) != nil {
		return
	}
	select {
	case s.files.transfers <- struct{}{}:
		defer func() { <-s.files.transfers }()
	default:
		return
	}
	defer context.AfterFunc(s.ctx, func() { _ = conn.NetConn().Close() })()
	t.line = stage.NewLine(conn)
	defer t.line.Linger()
	passages, err := t.passages()
	if err == nil && t.request.Out {
		err = t.receive(passages)
	} else if err == nil {
		err = t.send(passages)
	}
	if err != nil && !errors.Is(err, stage.ErrBroken) {
		_ = t.line.Say(nil, err)
	}
}

// passages have absolute paths for the outside.
func (t transfer) passages() (passages []spec.Passage, _ error) {
	var staged spec.Staged
	var folder string
	var wanted bool
	t.server.with(func(c *core.Core) { staged, folder, wanted = c.Staging(t.pilot, t.request) })
	if !wanted {
		return nil, stage.ErrUnwanted
	}
	for _, file := range t.request.Files {
		passage, err := staged.Passage(t.request.Out, file)
		if err != nil {
			return nil, err
		}
		passage.Outside = stage.Under(folder, passage.Outside)
		passages = append(passages, passage)
	}
	for _, name := range text.Strings(t.request.Made) {
		if !t.request.Out || !spec.CarriesAll(staged.Template) || !filepath.IsLocal(name) {
			return nil, fmt.Errorf("%q is not a file that the task may send", name)
		}
		passages = append(passages, spec.Passage{Inside: name, Outside: stage.Under(folder, name)})
	}
	return passages, nil
}

func (t transfer) send(passages []spec.Passage) (err error) {
	for i, passage := range passages {
		var version []byte
		if tree := (stage.Tree{Path: passage.Outside}); !t.request.Files[i].Look {
			err = t.line.Send(tree)
		} else if version, err = tree.Version(); err == nil {
			err = t.line.Say(version, nil)
		}
		if err != nil {
			return fmt.Errorf("on %s: %w", t.server.self.Host, err)
		}
	}
	return nil
}

// receive publishes nothing until all has arrived.
func (t transfer) receive(passages []spec.Passage) error {
	if err := t.line.Say(nil, nil); err != nil {
		return err
	}
	var umask fs.FileMode
	t.server.with(func(c *core.Core) { umask = fs.FileMode(c.UmaskOf(t.request.Job)) })
	drafts, places := make([]*stage.Draft, len(passages)), make([]string, len(passages))
	for i, passage := range passages {
		draft, err := stage.NewDraft(passage.Outside, true)
		if err == nil {
			defer draft.Discard()
			draft.Umask = umask
			err = t.line.Receive(draft)
		}
		if err == nil {
			places[i], err = draft.Place(passage.Outside, filepath.Base(passage.Inside))
		}
		if drafts[i] = draft; err != nil {
			return fmt.Errorf("%s: %w", passage.Inside, err)
		}
	}
	if err := t.publish(drafts, places); err != nil {
		return err
	}
	for i, draft := range drafts {
		if err := draft.Settle(places[i]); err != nil {
			return fmt.Errorf("%s: %w", passages[i].Inside, err)
		}
		draft.Discard()
	}
	return t.line.Say(nil, nil)
}
