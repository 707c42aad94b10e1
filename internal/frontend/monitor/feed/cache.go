package feed

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/api/conn"
)

const (
	// Beat is the time between two refreshes. All watchers refresh at the same instants, and so share each answer.
	// It is as long as it can be if a change is to show within two seconds, since each beat costs the server time.
	Beat = 1500 * time.Millisecond
	// readTimeout is long enough to replay a long journal.
	readTimeout = 30 * time.Second
	// evictAfter is how long the cache keeps an answer that nobody asks for.
	evictAfter = time.Minute
)

// NextBeat is how long it is until answers are read anew.
func NextBeat() time.Duration { return time.Until(beatAfter(time.Now())) }

func beatAfter(t time.Time) time.Time { return t.Truncate(Beat).Add(Beat) }

type cache struct {
	mutex        sync.Mutex
	entries      map[string]*entry
	lastEviction time.Time
}

type entry struct {
	// lastUse belongs to the cache's mutex.
	lastUse time.Time

	// mutex is held during a load, so that all who ask meanwhile wait for that one.
	mutex   sync.Mutex
	value   any
	err     error
	expires time.Time
}

// entry makes one if there is none.
func (c *cache) entry(key string) *entry {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	now := time.Now()
	if now.Sub(c.lastEviction) > evictAfter {
		c.lastEviction = now
		maps.DeleteFunc(c.entries, func(_ string, e *entry) bool { return now.Sub(e.lastUse) > evictAfter })
	}
	if c.entries[key] == nil {
		c.entries[key] = &entry{}
	}
	c.entries[key].lastUse = now
	return c.entries[key]
}

// Invalidate drops all answers, after a change that should show at once.
func (f *Feed) Invalidate() {
	f.cache.mutex.Lock()
	defer f.cache.mutex.Unlock()
	clear(f.cache.entries)
}

// Cached calls load at most once a beat for each key. Callers share the value, and must not change it.
func Cached[T any](f *Feed, key string, load func(context.Context) (T, error)) (T, error) {
	return cachedLonger(f, key, func(ctx context.Context) (T, int, error) {
		value, err := load(ctx)
		return value, 0, err
	})
}

// cachedLonger is Cached for an answer that may be costly. load says for how many more beats to keep it.
func cachedLonger[T any](f *Feed, key string, load func(context.Context) (_ T, moreBeats int, _ error)) (T, error) {
	e := f.cache.entry(key)
	e.mutex.Lock()
	defer e.mutex.Unlock()
	began := time.Now()
	if began.Before(e.expires) {
		return e.value.(T), e.err
	}
	ctx, cancel := context.WithTimeout(f.readContext(), readTimeout)
	defer cancel()
	value, moreBeats, err := load(ctx)
	e.expires = beatAfter(began.Add(time.Duration(moreBeats) * Beat))
	// A read that the server's silence has cut off leaves the last answer standing.
	wasCutOff := err != nil && ctx.Err() != nil && !errors.Is(err, conn.ErrInvalid)
	if !wasCutOff || e.value == nil {
		e.value, e.err = value, err
	}
	return e.value.(T), e.err
}
