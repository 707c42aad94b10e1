package proc

import (
	"testing"
	"time"
)

func TestLeftoversAreEndedByWhatTheyDo(t *testing.T) {
	const (
		idleTime = 2 * time.Second
		interval = 250 * time.Millisecond
		watched  = time.Minute
		// Leftovers that work outlast the watch.
		never = time.Duration(0)
	)
	using := func(c counters) sample { return sample{used: map[int]counters{1: c}} }
	for name, test := range map[string]struct {
		// sample returns the nth, of which there are four a second.
		sample     func(n int64) sample
		endedAfter time.Duration
		everActive bool
	}{
		"asleep, however much it did before the exit": {
			func(int64) sample { return using(counters{1000, 1 << 30, 1 << 30}) }, idleTime, false,
		},
		"a daemon that wakes once a second": {
			func(n int64) sample { return using(counters{ticks: n / 4, read: 100 * n}) }, idleTime, false,
		},
		"computing": {func(n int64) sample { return using(counters{ticks: 25 * n}) }, never, true},
		"reading":   {func(n int64) sample { return using(counters{read: n << 20}) }, never, true},
		"writing":   {func(n int64) sample { return using(counters{written: n << 13}) }, never, true},
		"waiting for a CPU or a disk": {
			func(int64) sample { return sample{used: map[int]counters{}, runnable: true} }, never, true,
		},
		"runnable only now and then": {
			func(n int64) sample { return sample{used: map[int]counters{}, runnable: n%2 == 0} },
			activeIdleTimes * idleTime, true,
		},
		"logging a line now and then": {
			func(n int64) sample { return using(counters{written: 80 * n}) }, activeIdleTimes * idleTime, true,
		},
		"a script that waits for its child": {
			func(int64) sample { return sample{used: map[int]counters{}, midway: true} },
			activeIdleTimes * idleTime, true,
		},
		"starting an idle process now and then": {
			func(n int64) sample { return sample{used: map[int]counters{int(n / 4): {}}} },
			activeIdleTimes * idleTime, true,
		},
		"computing for five seconds": {
			func(n int64) sample { return using(counters{ticks: 25 * min(n, 20)}) }, 5*time.Second + idleTime, true,
		},
		"a new process for each step": {
			func(n int64) sample { return sample{used: map[int]counters{int(n): {ticks: 10}}} }, never, true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			exited := time.Unix(1e9, 0)
			var l leftovers
			l.restartClocks(exited)
			endedAfter := never
			for n := range int64(watched / interval) {
				now := exited.Add(time.Duration(n) * interval)
				l.add(test.sample(n), idleTime, now)
				if l.areIdle(idleTime, now) {
					endedAfter = now.Sub(exited)
					break
				}
			}
			if endedAfter != test.endedAfter || l.everActive != test.everActive {
				t.Errorf("ended after %v, and everActive is %v; want %v and %v",
					endedAfter, l.everActive, test.endedAfter, test.everActive)
			}
		})
	}
}

func TestLeftoversAreNotIdleBeforeTheyHaveBeenWatched(t *testing.T) {
	exited := time.Unix(1e9, 0)
	firstSample := exited.Add(time.Minute)
	var l leftovers
	l.restartClocks(exited)
	l.add(sample{used: map[int]counters{1: {}}}, time.Second, firstSample)
	if l.areIdle(time.Second, firstSample) {
		t.Error("one sample has shown them idle")
	}
}

func TestAParentIsMidwayUnlessItIsKnownToWaitForSomethingElse(t *testing.T) {
	parent, child := entry{pid: 1}, entry{pid: 2, parent: 1}
	for _, test := range []struct {
		process entry
		waitsIn string
		want    bool
	}{
		{parent, "do_wait", true},
		{parent, "0", true},
		{parent, "", true},
		{parent, "do_epoll_wait", false},
		{child, "0", false},
		{child, "locks_lock_inode_wait", true},
	} {
		if got := isMidway(test.process, []entry{parent, child}, []byte(test.waitsIn)); got != test.want {
			t.Errorf("process %d in %q: got %v", test.process.pid, test.waitsIn, got)
		}
	}
}
