package output

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"sort"
)

// Gaps are the parts of the log that have been given up, in order and apart. No method changes them.
type Gaps [][2]int64

// With adds one.
func (g Gaps) With(start, end int64) Gaps {
	first := sort.Search(len(g), func(i int) bool { return g[i][1] >= start })
	after := sort.Search(len(g), func(i int) bool { return g[i][0] > end })
	if first < after {
		start, end = min(start, g[first][0]), max(end, g[after-1][1])
	}
	return append(append(g[:first:first], [2]int64{start, end}), g[after:]...)
}

// Skip returns the first position, from the given one on, that is in no gap.
func (g Gaps) Skip(position int64) int64 {
	if i := sort.Search(len(g), func(i int) bool { return g[i][1] > position }); i < len(g) && g[i][0] <= position {
		return g[i][1]
	}
	return position
}

// Free gives the gaps' room back to the file system.
func Free(dir string, gaps Gaps) error {
	files, err := listFiles(dir)
	for i, file := range files {
		path, limit := filepath.Join(dir, file.name), int64(math.MaxInt64)
		if i+1 < len(files) {
			limit = files[i+1].start
		}
		if gaps.Skip(file.start) >= limit {
			err = errors.Join(err, os.Remove(path))
			continue
		}
		for _, gap := range gaps {
			if start, end := max(gap[0], file.start), min(gap[1], limit); start < end && err == nil {
				err = punch(path, start-file.start, end-start)
			}
		}
	}
	return err
}

// SetAside moves the files that start at or past the log's end into a folder. After the journal has been cut short, they would hide new output.
func SetAside(dir string, end int64, epoch uint64) error {
	files, err := listFiles(dir)
	aside := filepath.Join(dir, fmt.Sprintf("before-%06d", epoch))
	for _, file := range files {
		if file.start >= end {
			err = errors.Join(err, os.MkdirAll(aside, 0o700), os.Rename(filepath.Join(dir, file.name), filepath.Join(aside, file.name)))
		}
	}
	return err
}
