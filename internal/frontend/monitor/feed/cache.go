package feed

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/api/conn"
)

const (
	// Beat is how often anything is read anew. All watchers keep to the same beats, and so share each answer.
	// It is as long as it can be if a change is to show within two seconds, since each beat costs the server time.
	Beat = 1500 * time.Millisecond
	// timeout bounds a read. It covers replaying a long journal.
	timeout = 30 * time.Second
	// unusedTime is how long an answer stays that nobody asks for.
	unusedTime = time.Minute
)

type cache struct {
	mutex   sync.Mutex
	entries map[string]*entry
	swept   time.Time
}

type entry struct {
	// used belongs to the cache's mutex.
	used time.Time

	mutex sync.Mutex
	value any
	err   error
	stale time.Time
}

// NextBeat is how long it is until answers are read anew.
func NextBeat() time.Duration { return time.Until(time.Now().Truncate(Beat).Add(Beat)) }

func (c *cache) entry(key string) *entry {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	now := time.Now()
	if now.Sub(c.swept) > unusedTime {
		for key, e := range c.entries {
			if c.swept = now; now.Sub(e.used) > unusedTime {
				delete(c.entries, key)
			}
		}
	}
	if c.entries[key] == nil {
		c.entries[key] = &entry{}
	}
	c.entries[key].used = now
	return c.entries[key]
}

// Forget drops all answers, after a change that should show at once.
func (f *Feed) Forget() {
	f.cache.mutex.Lock()
	defer f.cache.mutex.Unlock()
	clear(f.cache.entries)
}

// Shared returns what load has returned during this beat, or during the further time that it asked for. The value must not be changed.
func Shared[T any](f *Feed, key string, load func(context.Context) (value T, further time.Duration, err error)) (T, error) {
	e := f.cache.entry(key)
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if began := time.Now(); !began.Before(e.stale) {
		ctx, cancel := context.WithTimeout(f.reads(), timeout)
		defer cancel()
		value, further, err := load(ctx)
		// A read that the server's silence has cut off leaves the last answer standing.
		if e.stale = began.Add(further).Truncate(Beat).Add(Beat); ctx.Err() == nil || e.value == nil || errors.Is(err, conn.ErrInvalid) {
			e.value, e.err = value, err
		}
	}
	return e.value.(T), e.err
}

func everyBeat[T any](f *Feed, key string, load func(context.Context) (T, error)) (T, error) {
	return Shared(f, key, func(ctx context.Context) (T, time.Duration, error) {
		value, err := load(ctx)
		return value, 0, err
	})
}

// restAfter is the further time for an answer that has cost so many items, of which perBeat are cheap.
func restAfter[N int | int64](items, perBeat N) time.Duration {
	return time.Duration(items/perBeat) * Beat
}
