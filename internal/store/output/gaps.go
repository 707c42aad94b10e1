package output

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sort"
)

// Gaps are the parts of the log that have been given up, each as [start, end), in order and apart. No method changes
// them.
type Gaps [][2]int64

// With returns the gaps with one more, which is merged with those that it touches.
func (g Gaps) With(start, end int64) Gaps {
	first := sort.Search(len(g), func(i int) bool { return g[i][1] >= start })
	after := sort.Search(len(g), func(i int) bool { return g[i][0] > end })
	if first < after {
		start, end = min(start, g[first][0]), max(end, g[after-1][1])
	}
	return slices.Concat(g[:first], Gaps{{start, end}}, g[after:])
}

// Skip returns the first position, from the given one on, that is in no gap.
func (g Gaps) Skip(position int64) int64 {
	next := sort.Search(len(g), func(i int) bool { return g[i][1] > position })
	if next < len(g) && g[next][0] <= position {
		return g[next][1]
	}
	return position
}

// Free gives the gaps' room back to the file system, as much of it as it can. The log is committed up to end.
func Free(dir string, gaps Gaps, end int64) error {
	files, err := listFiles(dir)
	for i, file := range files {
		path := filepath.Join(dir, file.name)
		isLast := i == len(files)-1
		limit := end
		if !isLast {
			limit = files[i+1].start
		}
		if gaps.Skip(file.start) >= limit && !isLast {
			err = errors.Join(err, os.Remove(path))
			continue
		}
		for _, gap := range gaps {
			from, to := max(gap[0], file.start), min(gap[1], limit)
			if from >= to {
				continue
			}
			if to == limit {
				// This works where holes cannot be punched, as on most NFS.
				err = errors.Join(err, os.Truncate(path, from-file.start))
				continue
			}
			// Where one hole cannot be punched none can, so that is said only once.
			errPunch := punch(path, from-file.start, to-from)
			if err == nil {
				err = errPunch
			}
		}
	}
	return err
}

// Missing counts the bytes of the log, up to end, that are in no gap and in no file.
func Missing(dir string, gaps Gaps, end int64) (missing int64, _ error) {
	files, err := listFiles(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return 0, err
	}
	present := gaps
	for i, file := range files {
		info, err := os.Stat(filepath.Join(dir, file.name))
		if err != nil {
			return 0, err
		}
		limit := file.start + info.Size()
		if i+1 < len(files) {
			limit = min(limit, files[i+1].start)
		}
		present = present.With(file.start, limit)
	}
	missing = end - Start
	for _, part := range present {
		missing -= max(0, min(part[1], end)-max(part[0], Start))
	}
	return missing, nil
}

// SetAside moves the files that start at or past the log's end into a folder. After the journal has been cut short,
// they would hide new output.
func SetAside(dir string, end int64, epoch uint64) error {
	files, err := listFiles(dir)
	if err != nil {
		return err
	}
	aside := filepath.Join(dir, fmt.Sprintf("before-%06d", epoch))
	for _, file := range files {
		if file.start < end {
			continue
		}
		if err := os.MkdirAll(aside, 0o700); err != nil {
			return err
		}
		if err := os.Rename(filepath.Join(dir, file.name), filepath.Join(aside, file.name)); err != nil {
			return err
		}
	}
	return nil
}
