package agent

import (
	"cmp"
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

// mostTransfers bounds the connections on which one node carries files.
const mostTransfers = 4

// A carrier moves an attempt's files between the server and its sandbox. It works off the agent's thread.
type carrier struct {
	spec.Staged
	config *Config
	cache  *stage.Cache
	turns  chan struct{}
	// sandbox is the folder.
	sandbox         string
	node, job, slot uint32
	// members have only a role and a rank. A task that is no gang has one.
	members []*pb.StagedFile
	// leads is set on the node of the first member that is no service.
	leads bool
	// inputs is what the sandbox held when the attempt started.
	inputs stage.Inventory
}

type cargo struct {
	// file is nil for one that no flag names.
	file *pb.StagedFile
	spec.Passage
	// ofMember is set if the path differs between a gang's members.
	ofMember bool
	kept     *stage.CacheEntry
}

func (c *carrier) list(out bool, transfers []*pb.Transfer) (list []*cargo, _ error) {
	inputs := spec.Inputs{}
	for number, transfer := range transfers {
		ofMember := spec.Mentions(slices.Concat(transfer.Source, transfer.Target), "role", "rank")
		seen := map[spec.Passage]bool{}
		for _, member := range c.members {
			file := &pb.StagedFile{Number: uint32(number), Role: member.Role, Rank: member.Rank}
			passage, err := c.Passage(out, file)
			if err == nil && !out {
				err = inputs.Add(passage)
			}
			if err != nil {
				return nil, err
			}
			service := c.Template.Gang != nil && c.Template.Gang.Roles[member.Role].Service
			if !seen[passage] && (!out || !ofMember || !service) {
				seen[passage], list = true, append(list, &cargo{file: file, Passage: passage, ofMember: ofMember})
			}
		}
	}
	return list, nil
}

var errNoServer = errors.New("no server has answered while its files were being staged")

// call sends a request and talks, and does so again for as long as the connection is at fault.
func (c *carrier) call(ctx context.Context, out bool, list []*cargo, talk func(*stage.Conn) error) error {
	request := &pb.StageRequest{Node: c.node, Job: c.job, Slot: c.slot, Attempt: c.Values.Attempt, Out: out}
	for _, item := range list {
		if item.file == nil {
			request.Made = append(request.Made, []byte(item.Inside))
		} else {
			request.Files = append(request.Files, item.file)
		}
	}
	var firstBreak time.Time
	for pause := firstRetry; ; pause = min(2*pause, longestRetry) {
		err := c.callOnce(ctx, request, talk)
		switch firstBreak = cmp.Or(firstBreak, time.Now()); {
		case !errors.Is(err, stage.ErrBroken):
			return err
		case time.Since(firstBreak) > serverTimeout:
			return errNoServer
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (c *carrier) callOnce(ctx context.Context, request *pb.StageRequest, talk func(*stage.Conn) error) error {
	select {
	case c.turns <- struct{}{}:
		defer func() { <-c.turns }()
	case <-ctx.Done():
		return ctx.Err()
	}
	conn, err := dial(ctx, c.config, wire.StageProtocol)
	if err != nil {
		return stage.ErrBroken
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if wire.Send(conn, request) != nil {
		_ = conn.Close()
		return stage.ErrBroken
	}
	line := stage.NewConn(conn)
	defer line.Close()
	return talk(line)
}

// in fills the sandbox. What other tasks may want too goes through the cache.
func (c *carrier) in(ctx context.Context) error {
	list, err := c.list(false, c.Template.StageIn)
	if err != nil {
		return err
	}
	shared := slices.DeleteFunc(slices.Clone(list), func(item *cargo) bool {
		item.file.Look = !spec.Mentions(c.Template.StageIn[item.file.Number].Source, "index", "attempt")
		return !item.file.Look
	})
	defer func() {
		for _, item := range shared {
			if item.kept != nil {
				c.cache.Release(item.kept)
			}
		}
	}()
	if len(shared) > 0 {
		err = c.call(ctx, false, shared, func(line *stage.Conn) error { return c.look(line, shared) })
	}
	for i := 0; err == nil && i < len(list); i++ {
		if err = c.bring(ctx, list[i]); err != nil {
			err = fmt.Errorf("%s: %w", list[i].Outside, err)
		}
	}
	if err == nil && (spec.CarriesAll(c.Template) || c.Template.Warning != nil) {
		c.inputs, err = stage.TakeInventory(c.sandbox)
	}
	return err
}

func (c *carrier) look(line *stage.Conn, shared []*cargo) error {
	for _, item := range shared {
		version, err := line.ReceiveResult()
		if err != nil {
			return fmt.Errorf("%s: %w", item.Outside, err)
		}
		if item.kept == nil {
			item.kept = c.cache.Hold(version)
		}
	}
	return nil
}

func (c *carrier) bring(ctx context.Context, item *cargo) error {
	item.file.Look = false
	fetch := func(target string) (size int64, err error) {
		err = c.call(ctx, false, []*cargo{item}, func(line *stage.Conn) (err error) {
			size, err = put(target, filepath.Base(item.Outside), line.Receive)
			return err
		})
		return size, err
	}
	target := filepath.Join(c.sandbox, item.Inside)
	if item.kept == nil {
		_, err := fetch(target)
		return err
	}
	if err := c.cache.Fill(ctx, item.kept, fetch); err != nil {
		return err
	}
	// A task may change its inputs, so it gets a copy.
	_, err := put(target, filepath.Base(item.Outside), func(d *stage.Draft) error { return d.Copy(item.kept.Tree) })
	return err
}

func put(target, name string, fill func(*stage.Draft) error) (size int64, _ error) {
	draft, err := stage.NewDraft(target, false)
	if err != nil {
		return 0, err
	}
	defer draft.Discard()
	if err := fill(draft); err != nil {
		return 0, err
	}
	if target, err = draft.Place(target, name); err != nil {
		return 0, err
	}
	return draft.Size, draft.Publish(target)
}

func (c *carrier) news() (made, changed []string, _ error) {
	now, err := stage.TakeInventory(c.sandbox)
	made, changed = now.Since(c.inputs)
	return made, changed, err
}

// allMade lists the outputs of a task that names none. An input that it has changed is not sent, as that would replace the original.
func (c *carrier) allMade() (list []*cargo, _ error) {
	made, changed, err := c.news()
	if len(changed) > 0 {
		return nil, fmt.Errorf("%s: the task has changed its copy of that input, and --stage-out must say whether and where to keep it", listNames(changed))
	}
	for _, name := range made {
		list = append(list, &cargo{Passage: spec.Passage{Inside: name}})
	}
	return list, err
}

// named lists the outputs of --stage-out. Of those that a gang's members share, the nodes that do not lead add only to folders.
func (c *carrier) named() ([]*cargo, error) {
	list, err := c.list(true, c.Template.StageOut)
	return slices.DeleteFunc(list, func(item *cargo) bool {
		info, err := os.Stat(filepath.Join(c.sandbox, item.Inside))
		return !c.leads && !item.ofMember && (err != nil || !info.IsDir())
	}), err
}

func (c *carrier) checkAbove() error {
	entries, err := os.ReadDir(filepath.Dir(c.sandbox))
	for _, entry := range entries {
		if entry.Name() != filepath.Base(c.sandbox) {
			return fmt.Errorf("../%s: the task has made that outside its sandbox, from where nothing is carried back", entry.Name())
		}
	}
	return err
}

// out sends the outputs.
func (c *carrier) out(ctx context.Context) error {
	outputs := c.named
	if spec.CarriesAll(c.Template) {
		outputs = c.allMade
	}
	list, fault := outputs()
	fault = cmp.Or(fault, c.checkAbove())
	if len(list) == 0 && fault == nil {
		return nil
	}
	return c.call(ctx, true, list, func(line *stage.Conn) error {
		// Nothing is amiss if the files are not wanted, so the server speaks first.
		if _, err := line.ReceiveResult(); err != nil || fault != nil {
			return cmp.Or(err, fault)
		}
		for _, item := range list {
			if err := line.Send(stage.Tree{Path: filepath.Join(c.sandbox, item.Inside), Fence: c.sandbox}); err != nil {
				// The server answers once it has cleared away what had arrived.
				if line.SendResult(nil, err) == nil {
					_, _ = line.ReceiveResult()
				}
				return fmt.Errorf("%s: %w", item.Inside, err)
			}
		}
		_, err := line.ReceiveResult()
		return err
	})
}
