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
	minBackoff    = 250 * time.Millisecond
	maxBackoff    = 15 * time.Second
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

	mutex     sync.Mutex
	framework framework
	// connection is nil between subscriptions, and lastError says why.
	connection *connection
	lastError  error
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

func (s *session) locked(use func()) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	use()
}

// start goes on from a subscription, or from none.
func (s *session) start(c *connection) {
	ctx, cancel := context.WithCancel(context.Background())
	s.cancel = cancel
	s.done = make(chan struct{})
	s.connection = c
	go s.run(ctx, c)
}

// stop leaves the framework as a crash would.
func (s *session) stop() {
	if s.cancel != nil {
		s.cancel()
		<-s.done
	}
}

// run serves the subscription c, if there is one, and subscribes again until the framework is removed.
func (s *session) run(ctx context.Context, c *connection) {
	defer close(s.done)
	for backoff := minBackoff; ; backoff = min(2*backoff, maxBackoff) {
		lasted, err := s.subscribeAndServe(ctx, c)
		c = nil
		if lasted > maxBackoff {
			backoff = minBackoff
		}
		removed := errors.Is(err, errRemoved)
		s.locked(func() {
			s.connection = nil
			s.lastError = err
			s.removed = removed
		})
		if removed {
			return
		}
		// The jitter keeps many pilots from calling a new leader at once.
		select {
		case <-ctx.Done():
			return
		case <-time.After(backoff/2 + rand.N(backoff/2)):
		}
	}
}

// subscribeAndServe subscribes only if c is nil. It returns how long the subscription has lasted, and why it ended.
func (s *session) subscribeAndServe(ctx context.Context, c *connection) (lasted time.Duration, err error) {
	if c == nil {
		c, err = s.subscribe(ctx)
		if err != nil {
			return 0, err
		}
	}
	began := time.Now()
	err = s.serve(ctx, c)
	return time.Since(began), err
}

// serve returns why the subscription ended. A call that fails ends it too: the next one sorts out what took effect.
func (s *session) serve(ctx context.Context, c *connection) error {
	events := make(chan event)
	var reader sync.WaitGroup
	defer reader.Wait()
	defer c.close()
	reader.Go(func() { c.readEvents(events) })
	s.locked(func() {
		s.connection = c
		s.lastError = nil
		s.suppressed = false
	})
	ticker := time.NewTicker(reconcileInterval)
	defer ticker.Stop()
	if err := s.reconcile(ctx, c, true); err != nil {
		return err
	}
	ticks := 0
	for {
		if err := s.adjustOffers(ctx, c); err != nil {
			return err
		}
		select {
		case e := <-events:
			if err := s.handle(ctx, c, e); err != nil {
				return err
			}
		case <-ticker.C:
			ticks++
			if err := s.reconcile(ctx, c, ticks%fullReconcileEvery == 0); err != nil {
				return err
			}
		case <-c.ctx.Done():
			return context.Cause(c.ctx)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// reconcile asks about all live tasks, or just those that nothing was heard of.
func (s *session) reconcile(ctx context.Context, c *connection, all bool) error {
	var questions []object
	s.locked(func() {
		s.framework.markUnconfirmed(func(t *task) bool { return all || t.last.State == "" })
		questions = s.framework.unconfirmedTasks()
	})
	if questions == nil {
		return nil
	}
	return c.send(ctx, "RECONCILE", object{"tasks": questions})
}

// adjustOffers turns offers off and on, and removes a framework that has nothing left to do.
func (s *session) adjustOffers(ctx context.Context, c *connection) error {
	var finished, wanted bool
	s.locked(func() {
		finished = s.framework.finished()
		wanted = s.framework.wantsOffers()
	})
	switch {
	case finished:
		if err := c.send(ctx, "TEARDOWN", nil); err != nil {
			return err
		}
		return errRemoved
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
		return s.answerOffers(ctx, c, e.Offers.Offers)
	case "UPDATE":
		return s.applyUpdate(ctx, c, e.Update.Status)
	}
	return nil
}

// applyUpdate records and acknowledges only an update with a UUID. Others come from the master, not from an agent.
func (s *session) applyUpdate(ctx context.Context, c *connection, update status) error {
	needsAcknowledging := update.UUID != ""
	if needsAcknowledging {
		_ = s.record.add(update) // A full disk must not hold up a running pilot.
	}
	s.locked(func() { s.framework.update(update) })
	if !needsAcknowledging {
		return nil
	}
	return c.send(ctx, "ACKNOWLEDGE", object{"agent_id": update.AgentID, "task_id": update.TaskID, "uuid": update.UUID})
}

func (s *session) answerOffers(ctx context.Context, c *connection, offers []offer) error {
	filters := object{"refuse_seconds": refuseSeconds}
	describe := func(name string, resources []object) object { return s.taskInfo(s.launch, name, resources) }
	var declined []id
	for _, o := range offers {
		var infos []object
		s.locked(func() { infos = s.framework.place(o, describe) })
		if infos == nil {
			declined = append(declined, o.ID)
			continue
		}
		launch := object{"type": "LAUNCH", "launch": object{"task_infos": infos}}
		accept := object{"offer_ids": []id{o.ID}, "operations": []object{launch}, "filters": filters}
		if err := c.send(ctx, "ACCEPT", accept); err != nil {
			return err
		}
	}
	if declined == nil {
		return nil
	}
	return c.send(ctx, "DECLINE", object{"offer_ids": declined, "filters": filters})
}

func (s *session) status() batch.Status {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	state, detail := s.framework.status(s.role)
	switch {
	case s.framework.finished():
		// How its tasks have ended says more than the framework's removal.
	case s.removed:
		return batch.Status{ID: s.id, State: batch.Ended, Detail: errRemoved.Error()}
	case s.lastError != nil:
		return batch.Status{ID: s.id, State: batch.Unclear, Detail: s.master.wrapError(s.lastError).Error()}
	}
	return batch.Status{ID: s.id, State: state, Detail: detail}
}

// tearDown stops the session whether or not it succeeds, so that nothing more is launched.
func (s *session) tearDown(ctx context.Context) error {
	var c *connection
	s.locked(func() { c = s.connection })
	// The end of its stream removes a tied framework.
	removed := s.launch.Tied
	if c != nil {
		if err := c.send(ctx, "TEARDOWN", nil); err == nil {
			removed = true
		}
	}
	s.stop()
	s.locked(func() { removed = removed || s.removed })
	if !removed {
		if err := s.subscribeAndTearDown(ctx); err != nil && !errors.Is(err, errRemoved) {
			s.locked(func() { s.lastError = err })
			return s.master.wrapError(err)
		}
	}
	s.locked(func() { s.removed = true })
	s.record.remove()
	return nil
}

func (s *session) subscribeAndTearDown(ctx context.Context) error {
	c, err := s.subscribe(ctx)
	if err != nil {
		return err
	}
	defer c.close()
	return c.send(ctx, "TEARDOWN", nil)
}
