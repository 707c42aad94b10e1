package stage

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

// A Cache keeps the inputs that a node's tasks may share. It is safe for concurrent use.
type Cache struct {
	Folder string

	mutex   sync.Mutex
	entries map[string]*CacheEntry
	size    int64
	// clock counts the calls of Hold.
	clock int
}

// CacheEntry is one version of an input.
type CacheEntry struct {
	Tree
	version string
	// fetching is a lock, held by the one who fetches it. size is 0 until that has worked.
	fetching chan struct{}
	size     int64
	// asFetched is the version of the copy.
	asFetched string

	holders, uses, lastUse int
}

// Hold keeps a version from being evicted until Release.
func (c *Cache) Hold(version []byte) *CacheEntry {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.clock++
	entry := c.entries[string(version)]
	if entry == nil {
		entry = &CacheEntry{
			Tree:     Tree{Path: filepath.Join(c.Folder, fmt.Sprint(c.clock))},
			version:  string(version),
			fetching: make(chan struct{}, 1),
		}
		if c.entries == nil {
			c.entries = map[string]*CacheEntry{}
		}
		c.entries[entry.version] = entry
	}
	entry.holders++
	entry.uses++
	entry.lastUse = c.clock
	return entry
}

// Release undoes Hold.
func (c *Cache) Release(entry *CacheEntry) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	entry.holders--
	if entry.holders == 0 && entry.size == 0 {
		delete(c.entries, entry.version)
	}
}

// Fill calls fetch, which publishes the tree at the path and returns its size, unless another caller has.
func (c *Cache) Fill(ctx context.Context, entry *CacheEntry, fetch func(path string) (int64, error)) error {
	select {
	case entry.fetching <- struct{}{}:
		defer func() { <-entry.fetching }()
	case <-ctx.Done():
		return ctx.Err()
	}
	// Sites delete old files from their temporary folders.
	if sum, err := entry.Version(); err == nil && string(sum) == entry.asFetched {
		return nil
	}
	Remove(entry.Path)
	if err := os.MkdirAll(c.Folder, 0o700); err != nil {
		return err
	}
	c.evict()
	size, err := fetch(entry.Path)
	if err != nil {
		return err
	}
	sum, err := entry.Version()
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.size += size - entry.size
	entry.size = size
	entry.asFetched = string(sum)
	return err
}

// evict keeps the cache to a quarter of the room that there is.
func (c *Cache) evict() {
	var disk unix.Statfs_t
	if err := unix.Statfs(c.Folder, &disk); err != nil {
		return
	}
	free := int64(disk.Bavail) * int64(disk.Bsize) //nolint:unconvert // Its type differs between systems.
	for _, entry := range c.dropOverBudget(free) {
		Remove(entry.Path)
	}
}

// dropOverBudget forgets entries that nobody holds, and returns them. What only one task has used goes first.
func (c *Cache) dropOverBudget(free int64) (dropped []*CacheEntry) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	budget := (free + c.size) / 4
	if c.size <= budget {
		return nil
	}
	var idle []*CacheEntry
	for _, entry := range c.entries {
		if entry.holders == 0 {
			idle = append(idle, entry)
		}
	}
	slices.SortFunc(idle, func(a, b *CacheEntry) int { return cmp.Or(min(a.uses, 2)-min(b.uses, 2), a.lastUse-b.lastUse) })
	// Going well below the budget spares a sort at each fetch.
	goal := budget / 4 * 3
	for _, entry := range idle {
		if c.size <= goal {
			break
		}
		c.size -= entry.size
		delete(c.entries, entry.version)
		dropped = append(dropped, entry)
	}
	return dropped
}
