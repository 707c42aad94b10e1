package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
	"github.com/muster-hpc/muster/internal/transport/stage"
	"github.com/muster-hpc/muster/internal/transport/wire"
)

// maxTransfers bounds the connections on which one node stages files.
const maxTransfers = 4

// These are the directions of staging, as values of isOut.
const (
	inbound  = false
	outbound = true
)

// A stager moves an attempt's files between the server and its sandbox. It works off the loop's thread.
type stager struct {
	spec.Staged
	config *Config
	cache  *stage.Cache
	// slots is the agent's transferSlots.
	slots chan struct{}
	// folder is the sandbox.
	folder          string
	node, job, slot uint32
	// shell is the name of the one that the sandbox is for, if any.
	shell string
	// members have only a role and a rank. A task that is no gang has one.
	members []*pb.StagedFile
	// leads is set on the node of the first member that is no service.
	leads bool
	// inputs is what the sandbox held when the attempt started. It is nil if nothing will ask what has changed.
	inputs stage.Inventory
}

// A stagedItem is one file or folder to move.
type stagedItem struct {
	spec.ResolvedTransfer
	// file is nil for one that no flag names.
	file *pb.StagedFile
	// perMember is set if the path differs between a gang's members.
	perMember bool
	// cached is its place in the node's cache, if it is an input that other tasks may want too.
	cached *stage.CacheEntry
}

// list returns what the transfers name for all members, each once.
func (s *stager) list(isOut bool, transfers []*pb.Transfer) (items []*stagedItem, _ error) {
	inputs := spec.Inputs{}
	for number, transfer := range transfers {
		perMember := spec.Mentions(slices.Concat(transfer.Source, transfer.Target), "role", "rank")
		seen := map[spec.ResolvedTransfer]bool{}
		for _, member := range s.members {
			file := &pb.StagedFile{Number: uint32(number), Role: member.Role, Rank: member.Rank}
			passage, err := s.Passage(isOut, file)
			if err != nil {
				return nil, err
			}
			if !isOut {
				if err := inputs.Add(passage); err != nil {
					return nil, err
				}
			}
			isOutputOfService := isOut && perMember && s.isService(member)
			if seen[passage] || isOutputOfService {
				continue
			}
			seen[passage] = true
			items = append(items, &stagedItem{ResolvedTransfer: passage, file: file, perMember: perMember})
		}
	}
	return items, nil
}

func (s *stager) isService(member *pb.StagedFile) bool {
	return s.Template.Gang != nil && s.Template.Gang.Roles[member.Role].Service
}

var errNoServer = errors.New("no server has answered while its files were being staged")

// request asks the server to move the items, and has exchange do so. It tries again for as long as the connection is at
// fault.
func (s *stager) request(ctx context.Context, isOut bool, items []*stagedItem, exchange exchangeFunc) error {
	request := &pb.StageRequest{Node: s.node, Job: s.job, Slot: s.slot, Attempt: s.Values.Attempt, Out: isOut}
	request.Shell = s.shell
	for _, item := range items {
		if item.file == nil {
			request.Made = append(request.Made, []byte(item.Inside))
		} else {
			request.Files = append(request.Files, item.file)
		}
	}
	var firstBreak time.Time
	for pause := minRetryPause; ; pause = nextRetryPause(pause) {
		err := s.requestOnce(ctx, request, exchange)
		if !errors.Is(err, stage.ErrBroken) {
			return err
		}
		if firstBreak.IsZero() {
			firstBreak = time.Now()
		}
		if time.Since(firstBreak) > serverTimeout {
			return errNoServer
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// An exchangeFunc is the node's side of what follows a request.
type exchangeFunc func(*stage.Conn) error

func (s *stager) requestOnce(ctx context.Context, request *pb.StageRequest, exchange exchangeFunc) error {
	select {
	case s.slots <- struct{}{}:
		defer func() { <-s.slots }()
	case <-ctx.Done():
		return ctx.Err()
	}
	conn, err := dial(ctx, s.config, wire.StageProtocol)
	if err != nil {
		return stage.ErrBroken
	}
	stopWatching := context.AfterFunc(ctx, func() { _ = conn.Close() })
	defer stopWatching()
	if err := wire.Send(conn, request); err != nil {
		_ = conn.Close()
		return stage.ErrBroken
	}
	transfer := stage.NewConn(conn)
	defer transfer.Close()
	return exchange(transfer)
}

// stageIn fills the sandbox. What other tasks may want too goes through the cache.
func (s *stager) stageIn(ctx context.Context) error {
	items, err := s.list(inbound, s.Template.StageIn)
	if err != nil {
		return err
	}
	defer s.releaseCached(items)
	if err := s.holdCached(ctx, items); err != nil {
		return err
	}
	for _, item := range items {
		if err := s.fetch(ctx, item); err != nil {
			return fmt.Errorf("%s: %w", item.Outside, err)
		}
	}
	if spec.StagesOutAll(s.Template) || s.Template.Warning != nil {
		s.inputs, err = stage.TakeInventory(s.folder)
	}
	return err
}

// holdCached asks the server for the versions of the items that other tasks may want too, and holds their places in
// the cache.
func (s *stager) holdCached(ctx context.Context, items []*stagedItem) error {
	var shared []*stagedItem
	for _, item := range items {
		perTask := spec.Mentions(s.Template.StageIn[item.file.Number].Source, "index", "attempt")
		if !perTask {
			item.file.Look = true
			shared = append(shared, item)
		}
	}
	if len(shared) == 0 {
		return nil
	}
	return s.request(ctx, inbound, shared, func(transfer *stage.Conn) error {
		for _, item := range shared {
			version, err := transfer.ReceiveResult()
			if err != nil {
				return fmt.Errorf("%s: %w", item.Outside, err)
			}
			// An earlier try may have got this far.
			if item.cached == nil {
				item.cached = s.cache.Hold(version)
			}
		}
		return nil
	})
}

func (s *stager) releaseCached(items []*stagedItem) {
	for _, item := range items {
		if item.cached != nil {
			s.cache.Release(item.cached)
		}
	}
}

// fetch puts one input into the sandbox.
func (s *stager) fetch(ctx context.Context, item *stagedItem) error {
	item.file.Look = false
	name := filepath.Base(item.Outside)
	download := func(target string) (size int64, err error) {
		err = s.request(ctx, inbound, []*stagedItem{item}, func(transfer *stage.Conn) (err error) {
			size, err = putInPlace(target, name, transfer.Receive)
			return err
		})
		return size, err
	}
	target := filepath.Join(s.folder, item.Inside)
	if item.cached == nil {
		_, err := download(target)
		return err
	}
	if err := s.cache.Fill(ctx, item.cached, download); err != nil {
		return err
	}
	// A task may change its inputs, so it gets a copy.
	_, err := putInPlace(target, name, func(draft *stage.Draft) error { return draft.Copy(item.cached.Tree) })
	return err
}

// putInPlace has fill write a draft, and publishes that once it is whole.
func putInPlace(target, name string, fill func(*stage.Draft) error) (size int64, _ error) {
	draft, err := stage.NewDraft(target, false)
	if err != nil {
		return 0, err
	}
	defer draft.Discard()
	if err := fill(draft); err != nil {
		return 0, err
	}
	target, err = draft.Place(target, name)
	if err != nil {
		return 0, err
	}
	return draft.Size, draft.Publish(target)
}

// changes compares the sandbox with its inputs.
func (s *stager) changes() (made, changed []string, _ error) {
	now, err := stage.TakeInventory(s.folder)
	made, changed = now.Since(s.inputs)
	return made, changed, err
}

// newFiles lists the outputs of a task that names none. An input that it has changed is not sent, as that would replace
// the original.
func (s *stager) newFiles() (items []*stagedItem, _ error) {
	made, changed, err := s.changes()
	if len(changed) > 0 {
		const problem = "the task has changed its copy of that input, and --stage-out must say whether and where to keep it"
		return nil, fmt.Errorf("%s: %s", listNames(changed), problem)
	}
	for _, name := range made {
		items = append(items, &stagedItem{ResolvedTransfer: spec.ResolvedTransfer{Inside: name}})
	}
	return items, err
}

// namedOutputs lists those of --stage-out. Of those that a gang's members share, the nodes that do not lead add only to
// folders.
func (s *stager) namedOutputs() ([]*stagedItem, error) {
	items, err := s.list(outbound, s.Template.StageOut)
	if err != nil || s.leads {
		return items, err
	}
	isLeadersToSend := func(item *stagedItem) bool {
		return !item.perMember && !isFolder(filepath.Join(s.folder, item.Inside))
	}
	return slices.DeleteFunc(items, isLeadersToSend), nil
}

// checkOuterFolder finds what the task has written to ../, which would be lost.
func (s *stager) checkOuterFolder() error {
	entries, err := os.ReadDir(filepath.Dir(s.folder))
	for _, entry := range entries {
		if entry.Name() != filepath.Base(s.folder) {
			const problem = "the task has made that outside its sandbox, from where nothing is carried back"
			return fmt.Errorf("../%s: %s", entry.Name(), problem)
		}
	}
	return err
}

// outputs lists what to send. It may return some beside an error.
func (s *stager) outputs() (items []*stagedItem, err error) {
	if spec.StagesOutAll(s.Template) {
		items, err = s.newFiles()
	} else {
		items, err = s.namedOutputs()
	}
	if err != nil {
		return items, err
	}
	return items, s.checkOuterFolder()
}

// stageOut sends the outputs.
func (s *stager) stageOut(ctx context.Context) error {
	items, listErr := s.outputs()
	if len(items) == 0 && listErr == nil {
		return nil
	}
	return s.request(ctx, outbound, items, func(transfer *stage.Conn) error {
		// Nothing is amiss if the files are not wanted, so the server speaks first.
		if _, err := transfer.ReceiveResult(); err != nil {
			return err
		}
		if listErr != nil {
			return listErr
		}
		return s.send(transfer, items)
	})
}

func (s *stager) send(transfer *stage.Conn, items []*stagedItem) error {
	for _, item := range items {
		err := transfer.Send(stage.Tree{Path: filepath.Join(s.folder, item.Inside), Fence: s.folder})
		if err != nil {
			// The server answers once it has cleared away what had arrived.
			if transfer.SendResult(nil, err) == nil {
				_, _ = transfer.ReceiveResult()
			}
			return fmt.Errorf("%s: %w", item.Inside, err)
		}
	}
	_, err := transfer.ReceiveResult()
	return err
}
