package proc

import (
	"errors"
	"slices"
	"sync"
	"time"
)

// A launch runs on the loop's own thread, which is quickest. If it blocks there, as on a mount that hangs, the loop is
// handed over to a new thread, and the launch is away. While one that is away is overdue, each new launch gets a thread
// of its own. So does each while there are many processes and many cores.

const (
	// launchPatience is the longest that a launch holds up the loop.
	launchPatience = 50 * time.Millisecond
	// fewCores is about how many one thread can keep busy with new processes. More threads would only cost wake-ups.
	fewCores = 4
	// maxAway bounds the threads. Further launches wait.
	maxAway = 1000
)

var errHandedOver = errors.New("the loop has gone on on another thread")

// A watchdog notices a launch that holds up the loop.
type watchdog struct {
	mutex sync.Mutex
	// watched is the process whose launch runs on the loop's thread, or nil.
	watched *Process
	since   time.Time
	// isArmed is set while a check is due. One timer serves many launches.
	isArmed bool
	// resume runs the loop on a new thread. It is nil outside Loop.
	resume func()
}

// Loop calls loop, and returns what that does. loop must return any error of Poll at once. It is called anew, on
// another thread, whenever a launch blocks the one before, so it can keep no state of its own.
func (s *Supervisor) Loop(loop func() error) error {
	result := make(chan error)
	s.watchdog.resume = func() {
		if err := onSideThread(loop); !errors.Is(err, errHandedOver) {
			result <- err
		}
	}
	go s.watchdog.resume()
	return <-result
}

// launchQueued fails with errHandedOver if this thread is no longer the loop's.
func (s *Supervisor) launchQueued() error {
	for len(s.queued) > 0 && len(s.away) < maxAway {
		p := s.queued[0]
		s.queued[0] = nil
		s.queued = s.queued[1:]
		isOneOverdue := len(s.away) > 0 && time.Since(s.away[0].awaySince) >= launchPatience
		if isOneOverdue || min(len(s.processes), s.cores) > fewCores {
			s.launchAway(p)
			continue
		}
		if !s.launchHere(p) {
			return errHandedOver
		}
		s.adopt(p)
	}
	return nil
}

func (s *Supervisor) launchAway(p *Process) {
	p.awaySince = time.Now()
	s.away = append(s.away, p)
	l := p.launch
	goOnSideThread(func() {
		l.run()
		s.comeBack(p)
	})
}

// launchHere reports whether this thread is still the loop's.
func (s *Supervisor) launchHere(p *Process) bool {
	w := &s.watchdog
	l := p.launch
	w.mutex.Lock()
	w.watched = p
	w.since = time.Now()
	if !w.isArmed && w.resume != nil {
		w.isArmed = true
		time.AfterFunc(launchPatience, s.checkLaunch)
	}
	w.mutex.Unlock()

	l.run()

	w.mutex.Lock()
	isStillLoop := w.watched == p
	if isStillLoop {
		w.watched = nil
	}
	w.mutex.Unlock()
	if !isStillLoop {
		s.comeBack(p)
	}
	return isStillLoop
}

// checkLaunch hands the loop over if a launch has held it up for too long.
func (s *Supervisor) checkLaunch() {
	w := &s.watchdog
	w.mutex.Lock()
	defer w.mutex.Unlock()
	p := w.watched
	if left := launchPatience - time.Since(w.since); p != nil && left > 0 {
		time.AfterFunc(left, s.checkLaunch)
		return
	}
	w.isArmed = false
	if p == nil {
		return
	}
	w.watched = nil
	p.awaySince = w.since
	s.away = append(s.away, p)
	go w.resume()
}

// comeBack tells the loop that a launch which was away has returned.
func (s *Supervisor) comeBack(p *Process) {
	s.withMutex(func() { s.back = append(s.back, p) })
	s.Wake()
}

func (s *Supervisor) adoptThoseBack() {
	var back []*Process
	s.withMutex(func() { back, s.back = s.back, nil })
	for _, p := range back {
		s.away = slices.DeleteFunc(s.away, func(other *Process) bool { return other == p })
		s.adopt(p)
	}
}
