package server

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/muster-hpc/muster/internal/base/disk"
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
	conn    *stage.Conn
}

// A receivedTree is an output that has arrived, and is not yet in its place.
type receivedTree struct {
	draft *stage.Draft
	place string
}

// serveStaging serves one connection, which carries one request. pilot is 0 if the agent has the owner's key.
func (s *Server) serveStaging(conn *tls.Conn, pilot uint32) {
	request := &pb.StageRequest{}
	if err := wire.Receive(conn, request, helloTimeout); err != nil {
		return
	}
	select {
	case s.files.transfers <- struct{}{}:
		defer func() { <-s.files.transfers }()
	default:
		return // The agent tries again.
	}
	stop := s.closeAtEnd(conn)
	defer stop()
	t := transfer{server: s, pilot: pilot, request: request, conn: stage.NewConn(conn)}
	err := t.run()
	if disk.IsPassing(err) {
		t.conn.Close() // The agent tries again.
		return
	}
	if err != nil && !errors.Is(err, stage.ErrBroken) {
		_ = t.conn.SendResult(nil, err)
	}
	t.conn.Linger()
}

func (t transfer) run() error {
	passages, err := t.passages()
	if err != nil {
		return err
	}
	if t.request.Out {
		return t.receiveOutputs(passages)
	}
	for i, passage := range passages {
		if err := t.sendInput(passage, t.request.Files[i].Look); err != nil {
			return fmt.Errorf("on %s: %w", t.server.self.Host, err)
		}
	}
	return nil
}

// passages works out the paths of the request's files, which are absolute on the server's side. It fails with
// stage.ErrUnwanted unless the node holds the attempt.
func (t transfer) passages() ([]spec.ResolvedTransfer, error) {
	var staged spec.Staged
	var folder string
	var wanted bool
	t.server.withCore(func(c *core.Core) { staged, folder, wanted = c.Staging(t.pilot, t.request) })
	if !wanted {
		return nil, stage.ErrUnwanted
	}
	var passages []spec.ResolvedTransfer
	for _, file := range t.request.Files {
		passage, err := staged.Passage(t.request.Out, file)
		if err != nil {
			return nil, err
		}
		passage.Outside = stage.Under(folder, passage.Outside)
		passages = append(passages, passage)
	}
	maySendMadeFiles := t.request.Out && spec.StagesOutAll(staged.Template)
	for _, name := range text.Strings(t.request.Made) {
		if !maySendMadeFiles || !filepath.IsLocal(name) {
			return nil, fmt.Errorf("%q is not a file that the task may send", name)
		}
		passages = append(passages, spec.ResolvedTransfer{Inside: name, Outside: stage.Under(folder, name)})
	}
	return passages, nil
}

func (t transfer) sendInput(passage spec.ResolvedTransfer, onlyVersion bool) error {
	tree := stage.Tree{Path: passage.Outside}
	if !onlyVersion {
		return t.conn.Send(tree)
	}
	version, err := tree.Version()
	if err != nil {
		return err
	}
	return t.conn.SendResult(version, nil)
}

// receiveOutputs publishes nothing until all has arrived.
func (t transfer) receiveOutputs(passages []spec.ResolvedTransfer) error {
	if err := t.conn.SendResult(nil, nil); err != nil {
		return err
	}
	var umask fs.FileMode
	t.server.withCore(func(c *core.Core) { umask = fs.FileMode(c.UmaskOf(t.request.Job)) })
	var trees []receivedTree
	defer func() {
		for _, tree := range trees {
			tree.draft.Discard()
		}
	}()
	for _, passage := range passages {
		tree, err := t.receiveTree(passage, umask)
		if err != nil {
			return fmt.Errorf("%s: %w", passage.Inside, err)
		}
		trees = append(trees, tree)
	}
	if err := t.publish(trees); err != nil {
		return err
	}
	for i, tree := range trees {
		if err := tree.draft.Settle(tree.place); err != nil {
			return fmt.Errorf("%s: %w", passages[i].Inside, err)
		}
		// The draft's folder must be gone before the task counts as done.
		tree.draft.Discard()
	}
	return t.conn.SendResult(nil, nil)
}

func (t transfer) receiveTree(passage spec.ResolvedTransfer, umask fs.FileMode) (receivedTree, error) {
	draft, err := stage.NewDraft(passage.Outside, true)
	if err != nil {
		return receivedTree{}, err
	}
	draft.Umask = umask
	if err := t.conn.Receive(draft); err != nil {
		draft.Discard()
		return receivedTree{}, err
	}
	place, err := draft.Place(passage.Outside, filepath.Base(passage.Inside))
	if err != nil {
		draft.Discard()
		return receivedTree{}, err
	}
	return receivedTree{draft, place}, nil
}
