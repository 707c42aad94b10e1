package workspace

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	psdisk "github.com/shirou/gopsutil/v4/disk"

	"github.com/muster-hpc/muster/internal/base/disk"
	"github.com/muster-hpc/muster/internal/base/units"
)

const littleRoomMiB = 1024

// Examine tries what a server needs of the folder, or of the nearest one above it that exists. It leaves nothing there.
func (d Dir) Examine() (notes []string, _ error) {
	folder := nearestExisting(string(d))
	if d.Exists() {
		if err := d.checkPrivate(); err != nil {
			return nil, err
		}
	}
	if err := tryWriting(folder); err != nil {
		return nil, fmt.Errorf("%s needs room, the right to write, and hard links: %w; "+
			"free some room, or name another folder", d, err)
	}
	usage, err := psdisk.Usage(folder)
	if err != nil {
		return nil, nil // The notes are only advice.
	}
	if usage.Fstype == "tmpfs" {
		notes = append(notes, "it lies in this host's memory, so other hosts do not see it, and a reboot ends it")
	}
	if freeMiB := int64(usage.Free >> 20); freeMiB < littleRoomMiB {
		free := units.FormatSize(freeMiB)
		notes = append(notes, fmt.Sprintf("only %s are free; `muster forget` frees old jobs' room", free))
	}
	return notes, nil
}

func nearestExisting(path string) string {
	for path != "/" {
		if _, err := os.Stat(path); err == nil {
			break
		}
		path = filepath.Dir(path)
	}
	return path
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
	err = disk.Create(filepath.Join(probe, "file"), strings.NewReader("probe"))
	return errors.Join(err, os.RemoveAll(probe))
}
