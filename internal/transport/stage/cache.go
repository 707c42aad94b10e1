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
	entries map[string]*Kept
	size    int64
	clock   int
}

// Kept is one version of an input.
type Kept struct {
	Tree
	version string
	// turn is held by the one who fetches it. size is 0 until that has worked.
	turn chan struct{}
	size int64
	// asFetched is the version of the copy.
	asFetched string

	holders, uses, lastUse int
}

// Hold keeps a version from being evicted until Release.
func (c *Cache) Hold(version []byte) *Kept {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.clock++
	k := c.entries[string(version)]
	if k == nil {
		k = &Kept{Tree: Tree{Path: filepath.Join(c.Folder, fmt.Sprint(c.clock))}, version: string(version), turn: make(chan struct{}, 1)}
		if c.entries == nil {
			c.entries = map[string]*Kept{}
		}
		c.entries[k.version] = k
	}
	k.holders, k.uses, k.lastUse = k.holders+1, k.uses+1, c.clock
	return k
}

// Release undoes Hold.
func (c *Cache) Release(k *Kept) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if k.holders--; k.holders == 0 && k.size == 0 {
		delete(c.entries, k.version)
	}
}

// Fill calls fetch, which publishes the tree at the path and returns its size, unless another caller has.
func (c *Cache) Fill(ctx context.Context, k *Kept, fetch func(path string) (int64, error)) error {
	select {
	case k.turn <- struct{}{}:
		defer func() { <-k.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	// Sites delete old files from their temporary folders.
	if sum, err := k.Version(); err == nil && string(sum) == k.asFetched {
		return nil
	}
	Remove(k.Path)
	if err := os.MkdirAll(c.Folder, 0o700); err != nil {
		return err
	}
	c.evict()
	size, err := fetch(k.Path)
	if err != nil {
		return err
	}
	sum, err := k.Version()
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.size, k.size, k.asFetched = c.size+size-k.size, size, string(sum)
	return err
}

// evict keeps to a quarter of the room that there is. What only one task has used goes first.
func (c *Cache) evict() {
	var disk unix.Statfs_t
	if unix.Statfs(c.Folder, &disk) != nil {
		return
	}
	for _, k := range c.shed(int64(disk.Bavail) * int64(disk.Bsize)) { //nolint:unconvert // Its type differs between systems.
		Remove(k.Path)
	}
}

func (c *Cache) shed(free int64) (idle []*Kept) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	budget := (free + c.size) / 4
	if c.size <= budget {
		return nil
	}
	for _, k := range c.entries {
		if k.holders == 0 {
			idle = append(idle, k)
		}
	}
	slices.SortFunc(idle, func(a, b *Kept) int { return cmp.Or(min(a.uses, 2)-min(b.uses, 2), a.lastUse-b.lastUse) })
	shed := 0
	// Going well below the budget spares a sort at each fetch.
	for ; shed < len(idle) && c.size > budget/4*3; shed++ {
		c.size -= idle[shed].size
		delete(c.entries, idle[shed].version)
	}
	return idle[:shed]
}
