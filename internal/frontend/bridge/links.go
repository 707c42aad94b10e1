package bridge

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/frontend/session"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
	"github.com/muster-hpc/muster/internal/store/workspace"
	"github.com/muster-hpc/muster/internal/transport/channel"
	"github.com/muster-hpc/muster/internal/transport/wire"
)

const (
	retryPause = 200 * time.Millisecond
	// drainTime is how long the last bytes of a task that has ended may take.
	drainTime = 10 * time.Second
	// spareConnections is how many tasks can connect at the same moment.
	spareConnections = 4
)

type taskKey struct{ job, slot uint32 }

// links are the channels to a script's tasks, and the jobs that end with the script.
type links struct {
	bridge *bridge
	name   string
	listen sync.Once

	mutex sync.Mutex
	site  *session.Session
	jobs  map[uint32]bool
	// byTask has nil for a task that has ended.
	byTask   map[taskKey]*link
	byNumber map[uint32]*link
	last     uint32
}

type link struct {
	number  uint32
	stream  *channel.Stream
	drained chan struct{}
}

// An event says that a task has connected, or has ended. Then the frame's number is 0 if it never connected.
type event struct {
	Job     uint32 `json:"job"`
	Ended   bool   `json:"ended"`
	Reason  string `json:"reason"`
	Stderr  string `json:"stderr"`
	Node    string `json:"node"`
	Lost    bool   `json:"lost"`
	Warning string `json:"warning"`
	// Spare counts tasks that were cancelled before they ran.
	Spare int `json:"spare"`
}

func (l *links) hold(ctx context.Context, site *session.Session, job, size uint32, talks bool) {
	l.mutex.Lock()
	known := l.jobs[job]
	l.site, l.jobs[job] = site, true
	l.mutex.Unlock()
	if known || !talks {
		return
	}
	l.listen.Do(func() {
		for range spareConnections {
			go l.accept(ctx, site.Dir)
		}
	})
	go l.follow(ctx, site, job, size)
}

func (l *links) accept(ctx context.Context, dir workspace.Dir) {
	for ctx.Err() == nil {
		conn, err := conn.Dial(ctx, dir, wire.ChannelProtocol)
		if err != nil {
			time.Sleep(retryPause)
			continue
		}
		hello := &pb.ChannelHello{}
		_ = wire.Send(conn, &pb.ChannelHello{Listen: l.name})
		if wire.Receive(conn, hello, 2*channel.ListenTime) != nil {
			_ = conn.Close()
			time.Sleep(retryPause / 10)
		} else if found := l.linkTo(taskKey{hello.Job, hello.Slot}); found == nil {
			_ = conn.Close()
		} else {
			go func() { _ = found.stream.Carry(conn) }()
		}
	}
}

func (l *links) linkTo(task taskKey) *link {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if found, known := l.byTask[task]; known {
		return found
	}
	l.last++
	added := &link{number: l.last, drained: make(chan struct{})}
	added.stream = channel.New(func(data []byte) {
		if data != nil {
			l.bridge.send(dataFrame, added.number, data)
			return
		}
		added.stream.End()
		close(added.drained)
	})
	l.byTask[task], l.byNumber[added.number] = added, added
	l.bridge.sendJSON(eventFrame, added.number, event{Job: task.job})
	return added
}

func (l *links) pass(number uint32, data []byte, end bool) {
	l.mutex.Lock()
	found := l.byNumber[number]
	l.mutex.Unlock()
	if found != nil && end {
		found.stream.End()
	} else if found != nil {
		_, _ = found.stream.Write(data)
	}
}

// follow tells the script of each task's end, whatever becomes of the server.
func (l *links) follow(ctx context.Context, site *session.Session, job, size uint32) {
	var seen ranges.Set
	var warnings []string
	for target := fmt.Sprint(job); ctx.Err() == nil; time.Sleep(retryPause) {
		for update, err := range site.Watch(ctx, target, conn.WatchOptions{}) {
			if errors.Is(err, conn.ErrInvalid) {
				l.report(ctx, site, job, l.forgotten(job, size, seen, err))
				return
			}
			if err != nil {
				break
			}
			for _, warning := range update.Warnings {
				if !slices.Contains(warnings, warning) {
					l.bridge.sendJSON(eventFrame, 0, event{Job: job, Warning: warning})
				}
			}
			// No other node will come to a server of its own.
			if warnings = update.Warnings; update.Stranded && site.IsTemporary() {
				_, _ = site.Cancel(ctx, target)
			}
			tasks, _ := newlyEnded(ctx, site, target, &seen, int(update.Job.Tasks-update.Job.Waiting-update.Job.Running))
			if l.report(ctx, site, job, tasks); seen.Len() == int(update.Job.Tasks) {
				l.mutex.Lock()
				defer l.mutex.Unlock()
				delete(l.jobs, job)
				return
			}
		}
	}
}

// forgotten makes up the ends of the tasks not yet seen, which the server can no longer tell.
func (l *links) forgotten(job, size uint32, seen ranges.Set, cause error) (tasks []*pb.Task) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	for slot := range size {
		if seen.Contains(slot) {
			continue
		}
		task := &pb.Task{Job: job, Slot: slot, Reason: cause.Error()}
		if tasks = append(tasks, task); l.byTask[taskKey{job, slot}] != nil {
			task.Attempts = []*pb.Attempt{{Node: "unknown"}}
		}
	}
	return tasks
}

func (l *links) report(ctx context.Context, site *session.Session, job uint32, tasks []*pb.Task) {
	spare := event{Job: job}
	for _, task := range tasks {
		if len(task.Attempts) == 0 {
			spare.Spare, spare.Reason = spare.Spare+1, task.Reason
			continue
		}
		l.mutex.Lock()
		found := l.byTask[taskKey{job, task.Slot}]
		l.byTask[taskKey{job, task.Slot}] = nil
		l.mutex.Unlock()
		go l.reportEnd(ctx, site, task, found)
	}
	if spare.Spare > 0 {
		l.bridge.sendJSON(eventFrame, 0, spare)
	}
}

func (l *links) reportEnd(ctx context.Context, site *session.Session, task *pb.Task, found *link) {
	last := task.Attempts[len(task.Attempts)-1]
	end := event{Job: task.Job, Ended: true, Reason: task.Reason, Node: last.Node, Lost: last.Interrupted}
	if task.State == pb.TaskState_TASK_STATE_FAILED {
		if why, _ := site.Why(ctx, fmt.Sprint(task.Job, ".", task.Index)); len(why.Failures) > 0 && len(why.Failures[0].Examples) > 0 {
			end.Stderr = why.Failures[0].Examples[0].Stderr
		}
	}
	if found == nil {
		l.bridge.sendJSON(eventFrame, 0, end)
		return
	}
	// A node that has not said how the task ended will send nothing more either.
	if last.ExitCode != nil {
		select {
		case <-found.drained:
		case <-time.After(drainTime):
		}
	}
	found.stream.End()
	l.mutex.Lock()
	delete(l.byNumber, found.number)
	l.mutex.Unlock()
	l.bridge.sendJSON(eventFrame, found.number, end)
}

// release cancels the jobs that have no use without the script.
func (l *links) release(ctx context.Context) {
	l.mutex.Lock()
	site, jobs := l.site, slices.Collect(maps.Keys(l.jobs))
	clear(l.jobs)
	l.mutex.Unlock()
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	var all sync.WaitGroup
	for _, job := range jobs {
		all.Go(func() {
			if _, err := site.Cancel(ctx, fmt.Sprint(job)); err == nil {
				_, _ = site.Wait(ctx, fmt.Sprint(job))
			}
		})
	}
	all.Wait()
}
