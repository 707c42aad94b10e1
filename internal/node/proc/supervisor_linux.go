package proc

import (
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/node/cgroup"
)

// Options change how a Supervisor works.
type Options struct {
	// NoCgroups enforces memory limits by sampling even where a cgroup is writable.
	NoCgroups bool
	// Log gets warnings of what does not work as it should.
	Log *slog.Logger
}

// Supervisor owns every child of this process, and reaps them all: nothing else may start one while it runs.
// Only Wake may be called from outside the functions given to Supervise and Loop.
type Supervisor struct {
	log *slog.Logger

	// mutex guards what launches share with the loop: the fields up to the next blank line.
	mutex sync.Mutex
	// broken is why it cannot go on.
	broken error
	// back has the processes of away whose launches have returned.
	back                          []*Process
	cgroups                       *cgroup.Parent
	triedCgroups, warnedOfCgroups bool

	epollFD, wakeFD, orphansFD int
	hasPidfds                  bool
	events                     []unix.EpollEvent
	buffer                     []byte
	// reading is as in the current Poll.
	reading bool

	// queued processes wait for their launch, and away has those whose launch runs beside the loop, oldest first.
	queued, away []*Process
	watchdog     watchdog
	cores        int
	kernel       *kernel
	devNull      *os.File
	// markPrefix and a serial number make a process's MarkVariable.
	markPrefix string

	// serial is the number of the newest process. processes has those that have not finished, by that number.
	serial    uint64
	processes map[uint64]*Process
	// byPID has those not yet reaped.
	byPID map[int]*Process
	byFD  map[int]*Process
	// checkAt is the earliest deadline of any process.
	checkAt time.Time

	// sweepAt is when the next sweep is due. The last began at sweptAt, took sweepCost, and found the descendants.
	sweepAt, sweptAt time.Time
	sweepCost        time.Duration
	descendants      map[int]descendant
	// latestOwnerInExec is the highest latestOwner of the descendants that may be in an exec, or 0.
	latestOwnerInExec uint64
	ownPeakKiB        int64

	// occupiedGroups could not be removed when their processes finished. Each sweep tries again.
	occupiedGroups []*cgroup.Group
	ceilingWatch   ceilingWatch
}

// Supervise calls run on a thread of its own, and then kills whatever is left. It takes over the children and the
// cgroup of the whole process, so a program calls it once.
func Supervise(options Options, run func(*Supervisor) error) error {
	s, err := newSupervisor(options)
	if err != nil {
		return fmt.Errorf("cannot supervise processes: %w", err)
	}
	return onSideThread(func() error {
		defer s.close()
		return run(s)
	})
}

// goOnSideThread starts work on one thread that is not the main one; see cgroup.Group.Admit.
func goOnSideThread(work func()) {
	go func() {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		if unix.Gettid() != os.Getpid() {
			work()
			return
		}
		// While this goroutine holds the main thread, the next must get another.
		hasThread := make(chan struct{})
		goOnSideThread(func() {
			close(hasThread)
			work()
		})
		<-hasThread
	}()
}

// onSideThread is goOnSideThread, and waits for the result.
func onSideThread(work func() error) error {
	result := make(chan error)
	goOnSideThread(func() { result <- work() })
	return <-result
}

func newSupervisor(options Options) (*Supervisor, error) {
	s := &Supervisor{
		log:          options.Log,
		orphansFD:    openOrphans(),
		hasPidfds:    hasPidfds(),
		events:       make([]unix.EpollEvent, 128),
		buffer:       make([]byte, 64<<10),
		cores:        runtime.GOMAXPROCS(0),
		kernel:       examineKernel(),
		markPrefix:   fmt.Sprintf("%s=%d-", MarkVariable, os.Getpid()),
		processes:    map[uint64]*Process{},
		byPID:        map[int]*Process{},
		byFD:         map[int]*Process{},
		sweptAt:      time.Now(),
		triedCgroups: options.NoCgroups,
	}
	if err := s.openDescriptors(); err != nil {
		return nil, err
	}
	if err := AdoptOrphans(); err != nil {
		return nil, err
	}
	if !s.hasPidfds {
		s.wakeOnSIGCHLD()
	}
	s.spareExistingChildren()
	return s, nil
}

func (s *Supervisor) openDescriptors() (err error) {
	s.epollFD, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return err
	}
	s.wakeFD, err = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return err
	}
	s.devNull, err = os.Open(os.DevNull)
	if err != nil {
		return err
	}
	return s.watch(s.wakeFD, nil)
}

// hasPidfds is false on kernels before 5.3.
func hasPidfds() bool {
	fd, err := unix.PidfdOpen(os.Getpid(), 0)
	if err != nil {
		return false
	}
	_ = unix.Close(fd)
	return true
}

func (s *Supervisor) wakeOnSIGCHLD() {
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, unix.SIGCHLD)
	go func() {
		for range exits {
			s.Wake()
		}
	}()
}

// close leaves the descriptors open, since Wake may still be called.
func (s *Supervisor) close() {
	for _, p := range s.away {
		p.callOff(0)
	}
	KillDescendants()
	s.withMutex(func() {
		if s.cgroups != nil {
			cgroup.RemoveLeftovers(os.Getpid())
		}
	})
}

func (s *Supervisor) withMutex(work func()) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	work()
}
