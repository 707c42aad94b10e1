package bridge

import (
	"context"
	"crypto/rand"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/store/workspace"
	"github.com/muster-hpc/muster/internal/transport/channel"
	"github.com/muster-hpc/muster/internal/transport/wire"
)

const (
	retryPause = 200 * time.Millisecond
	// drainTimeout is how long the last bytes of a task that has ended may take.
	drainTimeout = 10 * time.Second
	// listeningConnections is how many tasks can connect at the same moment.
	listeningConnections = 4
	// noLink is the number in the frame of an event that is not about a link.
	noLink = 0
)

type taskKey struct{ job, slot uint32 }

// A link is the channel to one interpreter. The script knows it by its number.
type link struct {
	number uint32
	stream *channel.Stream
	// drained is closed when all that the task has written has gone to the script.
	drained chan struct{}
}

// links are all of a script's. A task does not connect to the bridge itself: the bridge keeps a few connections
// waiting at the server, which joins one to each task that asks for it by name.
type links struct {
	script     *frameWriter
	name       string
	listenOnce sync.Once

	mutex sync.Mutex
	// byTask has nil for a task that has ended, so that it cannot connect again.
	byTask     map[taskKey]*link
	byNumber   map[uint32]*link
	lastNumber uint32
}

func newLinks(script *frameWriter) *links {
	return &links{script: script, name: rand.Text(), byTask: map[taskKey]*link{}, byNumber: map[uint32]*link{}}
}

// listen begins to accept tasks' connections, unless it has already.
func (l *links) listen(ctx context.Context, dir workspace.Dir) {
	l.listenOnce.Do(func() {
		for range listeningConnections {
			go func() {
				for ctx.Err() == nil {
					l.accept(ctx, dir)
				}
			}()
		}
	})
}

// accept waits at the server for one task. After a failure it pauses.
func (l *links) accept(ctx context.Context, dir workspace.Dir) {
	connection, err := conn.Dial(ctx, dir, wire.ChannelProtocol)
	if err != nil {
		time.Sleep(retryPause)
		return
	}
	_ = wire.Send(connection, &pb.ChannelHello{Listen: l.name})
	hello := &pb.ChannelHello{}
	if err := wire.Receive(connection, hello, 2*channel.ListenTime); err != nil {
		_ = connection.Close()
		time.Sleep(retryPause / 10)
		return
	}
	found := l.open(taskKey{hello.Job, hello.Slot})
	if found == nil {
		_ = connection.Close()
		return
	}
	go func() { _ = found.stream.Carry(connection) }()
}

// open returns a task's link, or nil if the task has ended. It tells the script of a new one.
func (l *links) open(task taskKey) *link {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if found, ok := l.byTask[task]; ok {
		return found
	}
	l.lastNumber++
	added := &link{number: l.lastNumber, drained: make(chan struct{})}
	added.stream = channel.New(func(data []byte) {
		if data != nil {
			l.script.send(dataFrame, added.number, data)
			return
		}
		added.stream.End()
		close(added.drained)
	})
	l.byTask[task] = added
	l.byNumber[added.number] = added
	l.script.sendJSON(eventFrame, added.number, event{Job: task.job, Task: task.slot})
	return added
}

func (l *links) find(number uint32) *link {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.byNumber[number]
}

// write passes the script's data on. It drops that for a link that has been closed.
func (l *links) write(number uint32, data []byte) {
	if found := l.find(number); found != nil {
		_, _ = found.stream.Write(data)
	}
}

// end tells a task that the script has no more data for it.
func (l *links) end(number uint32) {
	if found := l.find(number); found != nil {
		found.stream.End()
	}
}

func (l *links) isConnected(task taskKey) bool {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.byTask[task] != nil
}

// markEnded keeps a task from connecting again. It returns the task's link, or nil if it never had one.
func (l *links) markEnded(task taskKey) *link {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	found := l.byTask[task]
	l.byTask[task] = nil
	return found
}

// close drops the link of a task that has ended. If more of its data may be on the way, it waits for that first.
func (l *links) close(ended *link, drain bool) {
	if drain {
		select {
		case <-ended.drained:
		case <-time.After(drainTimeout):
		}
	}
	ended.stream.End()
	l.mutex.Lock()
	defer l.mutex.Unlock()
	delete(l.byNumber, ended.number)
}
