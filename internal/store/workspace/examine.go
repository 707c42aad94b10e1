package workspace

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/shirou/gopsutil/v4/disk"

	files "github.com/muster-hpc/muster/internal/base/disk"
	"github.com/muster-hpc/muster/internal/base/units"
)

const littleRoomMiB = 1024

// Examine tries what a server needs of the folder, or of the nearest one above it that exists. It leaves nothing there.
func (d Dir) Examine() (notes []string, _ error) {
	folder := string(d)
	for _, err := os.Stat(folder); err != nil && folder != "/"; _, err = os.Stat(folder) {
		folder = filepath.Dir(folder)
	}
	if d.Exists() {
		if err := d.checkPrivate(); err != nil {
			return nil, err
		}
	}
	if err := tryWriting(folder); err != nil {
		return nil, fmt.Errorf("%s needs room, the right to write, and hard links: %w; free some room, or name another folder", d, err)
	}
	usage, err := disk.Usage(folder)
	if err == nil && usage.Fstype == "tmpfs" {
		notes = append(notes, "it lies in this host's memory, so other hosts do not see it, and a reboot ends it")
	}
	if err == nil && usage.Free>>20 < littleRoomMiB {
		notes = append(notes, fmt.Sprintf("only %s are free; `muster forget` frees old jobs' room", units.FormatSize(int64(usage.Free>>20))))
	}
	return notes, nil
}

// ExamineScratch tries the temporary folder.
func ExamineScratch() error {
	probe, err := os.MkdirTemp("", "muster-")
	if err != nil {
		return err
	}
	return os.Remove(probe)
}

func tryWriting(folder string) error {
	probe, err := os.MkdirTemp(folder, ".muster-doctor-")
	if err != nil {
		return err
	}
	return errors.Join(files.Create(filepath.Join(probe, "file"), strings.NewReader("probe")), os.RemoveAll(probe))
}
