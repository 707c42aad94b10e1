package disk

import (
	"slices"

	"golang.org/x/sys/unix"
)

// lostHandle is what GlusterFS gives for a file that was open when its connection broke.
const lostHandle = unix.EBADFD

// IsShared reports whether other hosts may write in a folder. It is true of any file system not known to be local.
func IsShared(folder string) bool {
	const zfs = 0x2fc12fc1
	local := []uint32{
		unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC, zfs,
		unix.TMPFS_MAGIC, unix.RAMFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC,
	}
	var system unix.Statfs_t
	return unix.Statfs(folder, &system) != nil || !slices.Contains(local, uint32(system.Type))
}
