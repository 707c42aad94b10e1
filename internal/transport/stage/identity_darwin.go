package stage

import (
	"io/fs"
	"syscall"
)

// identity tells apart files of one size whose times were set to be the same.
func identity(info fs.FileInfo) [2]int64 {
	stat := info.Sys().(*syscall.Stat_t)
	return [2]int64{int64(stat.Ino), stat.Ctimespec.Nano()}
}
