package stage

import (
	"io/fs"
	"syscall"
)

// identity tells apart files of one size whose times were set to be the same.
func identity(info fs.FileInfo) (inode uint64, changed int64) {
	stat := info.Sys().(*syscall.Stat_t)
	return stat.Ino, stat.Ctimespec.Nano()
}
