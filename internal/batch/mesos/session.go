package mesos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/user"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/batch"
)

const (
	// failover is how long Mesos keeps a framework whose server is away, beyond the pilot's time limit.
	failover = 7 * 24 * time.Hour
	// refuseSeconds is how long declined resources are not offered again.
	refuseSeconds = 5
	firstPause    = 250 * time.Millisecond
	longestPause  = 15 * time.Second
	// reconcileInterval spaces the questions about tasks, which a master drops while its agents come back.
	reconcileInterval = 15 * time.Second
	// fullReconcileEvery counts those intervals. Any message may be lost, so all tasks are asked about now and then.
	fullReconcileEvery = 40
)

// session keeps one pilot's framework subscribed.
type session struct {
	options
	launch     batch.Launch
	user, id   string
	record     record
	cancel     context.CancelFunc
	done       chan struct{}
	suppressed bool

	mu        sync.Mutex
	framework framework
	// connection is nil between subscriptions, and trouble says why.
	connection *connection
	trouble    error
	removed    bool
}

func newSession(launch batch.Launch) (*session, error) {
	o, err := parse(launch.Pool)
	if err != nil {
		return nil, err
	}
	s := &session{options: o, launch: launch, user: os.Getenv("USER"), framework: newFramework(launch)}
	// A static binary cannot look up a user who is only in LDAP.
	if current, err := user.Current(); err == nil {
		s.user = current.Username
	} else if s.user == "" {
		return nil, fmt.Errorf("a pool on Mesos needs your user name, so set USER: %w", err)
	}
	if !launch.Tied {
		s.record = recordOf(launch.Files, launch.Tag)
	}
	return s, nil
}

func (s *session) frameworkInfo() object {
	capabilities := []object{{"type": "MULTI_ROLE"}}
	// Mesos keeps agents with GPUs for the frameworks that say this.
	if s.framework.need["gpus"] > 0 {
		capabilities = append(capabilities, object{"type": "GPU_RESOURCES"})
	}
	info := object{
		"user": s.user, "name": cmp.Or(s.name, s.launch.Tag), "roles": []string{s.role}, "capabilities": capabilities,
		"checkpoint": true, "failover_timeout": failover.Seconds() + float64(batch.Seconds(s.launch.Pool)),
	}
	if s.launch.Tied {
		info["failover_timeout"] = 0
	}
	if s.id != "" {
		info["id"] = id{s.id}
	}
	return info
}

func (s *session) subscribe(ctx context.Context) (*connection, error) {
	return subscribe(ctx, s.master, s.frameworkInfo(), s.id)
}

func (s *session) with(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

// start goes on from a subscription, or from none.
func (s *session) start(c *connection) {
	ctx, cancel := context.WithCancel(context.Background())
	s.cancel, s.done, s.connection = cancel, make(chan struct{}), c
	go s.run(ctx, c)
}

// stop leaves the framework as a crash would.
func (s *session) stop() {
	if s.cancel != nil {
		s.cancel()
		<-s.done
	}
}

func (s *session) run(ctx context.Context, c *connection) {
	defer close(s.done)
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		var err error
		if c == nil {
			c, err = s.subscribe(ctx)
		}
		if err == nil {
			began := time.Now()
			if err = s.serve(ctx, c); time.Since(began) > longestPause {
				pause = firstPause
			}
		}
		removed := errors.Is(err, errRemoved)
		s.with(func() { c, s.connection, s.trouble, s.removed = nil, nil, err, removed })
		if removed {
			return
		}
		// The jitter keeps many pilots from calling a new leader at once.
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause/2 + rand.N(pause/2)):
		}
	}
}

// serve returns why the subscription ended. A call that fails ends it too: the next one sorts out what took effect.
func (s *session) serve(ctx context.Context, c *connection) error {
	events := make(chan event)
	var reader sync.WaitGroup
	defer reader.Wait()
	defer c.close()
	reader.Go(func() {
		for c.ctx.Err() == nil {
			e, err := c.next()
			if err != nil {
				c.hangUp(err)
				return
			}
			select {
			case events <- e:
			case <-c.ctx.Done():
			}
		}
	})
	s.with(func() { s.connection, s.trouble, s.suppressed = c, nil, false })
	ticker := time.NewTicker(reconcileInterval)
	defer ticker.Stop()
	err := s.reconcile(ctx, c, true)
	for ticks := 0; err == nil; {
		if err = s.steer(ctx, c); err != nil {
			break
		}
		select {
		case e := <-events:
			err = s.handle(ctx, c, e)
		case <-ticker.C:
			ticks++
			err = s.reconcile(ctx, c, ticks%fullReconcileEvery == 0)
		case <-c.ctx.Done():
			err = context.Cause(c.ctx)
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}

// reconcile asks about all live tasks, or just those that nothing was heard of.
func (s *session) reconcile(ctx context.Context, c *connection, all bool) error {
	var questions []object
	s.with(func() {
		s.framework.doubt(func(t *task) bool { return all || t.last.State == "" })
		questions = s.framework.doubted()
	})
	if questions == nil {
		return nil
	}
	return c.send(ctx, "RECONCILE", object{"tasks": questions})
}

// steer turns offers off and on, and removes a framework that has nothing left to do.
func (s *session) steer(ctx context.Context, c *connection) error {
	var over, wanted bool
	s.with(func() { over, wanted = s.framework.over(), s.framework.wantsOffers() })
	switch {
	case over:
		return cmp.Or(c.send(ctx, "TEARDOWN", nil), errRemoved)
	case wanted && s.suppressed:
		s.suppressed = false
		return c.send(ctx, "REVIVE", nil)
	case !wanted && !s.suppressed:
		s.suppressed = true
		return c.send(ctx, "SUPPRESS", nil)
	}
	return nil
}

func (s *session) handle(ctx context.Context, c *connection, e event) error {
	switch e.Type {
	case "OFFERS":
		return s.answer(ctx, c, e.Offers.Offers)
	case "UPDATE":
		update := e.Update.Status
		if update.UUID != "" {
			// A full disk must not hold up a running pilot.
			_ = s.record.add(update)
		}
		if s.with(func() { s.framework.update(update) }); update.UUID != "" {
			return c.send(ctx, "ACKNOWLEDGE", object{"agent_id": update.AgentID, "task_id": update.TaskID, "uuid": update.UUID})
		}
	}
	return nil
}

func (s *session) answer(ctx context.Context, c *connection, offers []offer) error {
	filters := object{"refuse_seconds": refuseSeconds}
	describe := func(name string, resources []object) object { return s.taskInfo(s.launch, name, resources) }
	var declined []id
	for _, o := range offers {
		var infos []object
		if s.with(func() { infos = s.framework.place(o, describe) }); infos == nil {
			declined = append(declined, o.ID)
			continue
		}
		launch := object{"type": "LAUNCH", "launch": object{"task_infos": infos}}
		if err := c.send(ctx, "ACCEPT", object{"offer_ids": []id{o.ID}, "operations": []object{launch}, "filters": filters}); err != nil {
			return err
		}
	}
	if declined == nil {
		return nil
	}
	return c.send(ctx, "DECLINE", object{"offer_ids": declined, "filters": filters})
}

func (s *session) status() batch.Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	state, detail := s.framework.status(s.role)
	switch {
	case s.framework.over():
	case s.removed:
		state, detail = batch.Ended, errRemoved.Error()
	case s.trouble != nil:
		state, detail = batch.Unclear, s.master.blame(s.trouble).Error()
	}
	return batch.Status{ID: s.id, State: state, Detail: detail}
}

// tearDown stops the session whether or not it succeeds, so that nothing more is launched.
func (s *session) tearDown(ctx context.Context) error {
	var c *connection
	s.with(func() { c = s.connection })
	removed := c != nil && c.send(ctx, "TEARDOWN", nil) == nil
	s.stop()
	// The end of its stream removes a tied framework.
	s.with(func() { removed = removed || s.removed || s.launch.Tied })
	if !removed {
		c, err := s.subscribe(ctx)
		if err == nil {
			defer c.close()
			err = c.send(ctx, "TEARDOWN", nil)
		}
		if err != nil && !errors.Is(err, errRemoved) {
			s.with(func() { s.trouble = err })
			return s.master.blame(err)
		}
	}
	s.with(func() { s.removed = true })
	s.record.remove()
	return nil
}
