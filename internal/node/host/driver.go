package host

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// A driver is what one maker's driver lets this process use.
type driver struct {
	// variable selects among its devices. It is empty if the machine has no driver.
	variable string
	// source is where ids have come from, or why there are none.
	source     string
	ids        []string
	idsPerCard int
	// isNarrowed is set if a cgroup keeps some of the machine's devices from this process.
	isNarrowed bool
	// cards are NVIDIA's, in the order of nvidia-smi.
	cards []card
	// folders are those of AMD's devices in /sys, in the order of ids.
	folders []string
}

func (d driver) exists() bool { return d.variable != "" }

// driver returns the first that the machine has.
func (m Machine) driver() driver {
	nvidia := m.nvidiaDriver()
	for _, d := range []driver{nvidia, m.amdDriver(), m.intelDriver()} {
		if d.exists() {
			return d
		}
	}
	return driver{source: nvidia.source}
}

// mayUse reports whether a device can be opened, and notes whether a cgroup forbids that. A device's mode gives
// another error.
func (d *driver) mayUse(accessErr error) bool {
	if errors.Is(accessErr, syscall.EPERM) {
		d.isNarrowed = true
	}
	return accessErr == nil
}

func (m Machine) access(device string) error { return m.Access(filepath.Join(m.Root, device)) }

func (m Machine) glob(pattern string) []string {
	names, _ := fs.Glob(os.DirFS(m.Root), pattern)
	return names
}

// amdDriver counts as ROCm does: the nodes of its topology whose render device can be opened.
func (m Machine) amdDriver() driver {
	d := driver{variable: amdVariable, source: "AMD's driver", idsPerCard: 1}
	installed := 0
	var usable []string
	files := m.glob("sys/class/kfd/kfd/topology/nodes/*/properties")
	// Node 10 comes after node 9.
	slices.SortStableFunc(files, func(a, b string) int { return cmp.Compare(len(a), len(b)) })
	for _, file := range files {
		var minor int
		// The kernel refuses this file where it refuses the device.
		properties, err := os.ReadFile(filepath.Join(m.Root, file))
		if err == nil {
			_, rest, _ := strings.Cut(string(properties), "drm_render_minor ")
			if _, _ = fmt.Sscan(rest, &minor); minor <= 0 {
				// The node is a CPU.
				continue
			}
			err = m.access(fmt.Sprint("dev/dri/renderD", minor))
		}
		installed++
		if d.mayUse(err) {
			usable = append(usable, filepath.Join(m.Root, fmt.Sprintf("sys/class/drm/renderD%d/device", minor)))
		}
	}
	if installed == 0 {
		return driver{}
	}
	if m.access("dev/kfd") == nil {
		d.ids = indices(len(usable))
		d.folders = usable
	}
	return d
}

const (
	// hierarchyVariable says whether Intel's devices are cards, or the tiles that those are made of.
	hierarchyVariable = "ZE_FLAT_DEVICE_HIERARCHY"
	byCard, byTile    = "COMPOSITE", "FLAT"
)

// intelHierarchy is that by which the node's ids count. A task that went by its submitter's would get other devices.
func (m Machine) intelHierarchy(ids []string) string {
	if slices.ContainsFunc(ids, func(id string) bool { return strings.Contains(id, ".") }) {
		return byCard
	}
	value, _ := m.LookupEnv(hierarchyVariable)
	return cmp.Or(value, byTile)
}

// intelDriver leaves out the graphics that are built into a processor, which Level Zero counts last.
func (m Machine) intelDriver() driver {
	d := driver{source: "Intel's driver", idsPerCard: 1}
	usable := 0
	for _, folder := range m.glob("sys/class/drm/renderD*") {
		description := readLine(os.DirFS(m.Root), folder+"/device/uevent")
		isIntel := strings.Contains(description, "PCI_ID=8086:")
		isBuiltIn := strings.Contains(description, "PCI_SLOT_NAME=0000:00:02.")
		if !isIntel || isBuiltIn {
			continue
		}
		d.variable = intelVariable
		if m.intelHierarchy(nil) != byCard {
			// The first is how the xe driver shows tiles, and the second how i915 does.
			d.idsPerCard = cmp.Or(len(m.glob(folder+"/device/tile[0-9]*")),
				len(m.glob(folder+"/device/drm/card*/gt/gt[0-9]*")), 1)
		}
		if d.mayUse(m.access("dev/dri/" + path.Base(folder))) {
			usable += d.idsPerCard
		}
	}
	d.ids = indices(usable)
	return d
}
