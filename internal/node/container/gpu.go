package container

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// engineGPUs returns the flags that pass GPUs in, and their ids inside. dev is "/dev" except in tests.
func (r Request) engineGPUs(podman bool, dev string) (flags, visible []string) {
	switch {
	case len(r.GPUs) == 0:
		return nil, nil
	case r.hasAMD():
		return deviceFlags(podman, append(renderDevices(dev), dev+"/kfd")), r.GPUs
	case r.hasIntel():
		return deviceFlags(podman, renderDevices(dev)), r.GPUs
	case podman:
		for _, id := range r.HostWideGPUs {
			flags = append(flags, "--device", "nvidia.com/gpu="+id)
		}
	default:
		flags = []string{"--gpus", `"device=` + strings.Join(r.HostWideGPUs, ",") + `"`}
	}
	// Inside, those that were passed in are numbered from 0.
	asNumbers := func(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) }
	ascending := slices.SortedFunc(slices.Values(r.HostWideGPUs), asNumbers)
	for _, id := range r.HostWideGPUs {
		if _, err := strconv.Atoi(id); err == nil {
			id = strconv.Itoa(slices.Index(ascending, id))
		}
		visible = append(visible, id)
	}
	return flags, visible
}

// renderDevices lists those that this process can open. AMD's and Intel's indices count these, so with no others in the
// container they mean the same there.
func renderDevices(dev string) []string {
	devices, _ := filepath.Glob(dev + "/dri/renderD*")
	return slices.DeleteFunc(devices, func(device string) bool { return unix.Access(device, unix.R_OK|unix.W_OK) != nil })
}

// deviceFlags passes in the devices, and the groups that may open them, such as render.
func deviceFlags(podman bool, devices []string) (flags []string) {
	var groups []string
	for _, device := range devices {
		flags = append(flags, "--device", device)
		// The image may know the group by another number, or not at all.
		var status unix.Stat_t
		if err := unix.Stat(device, &status); err == nil && status.Gid != 0 {
			groups = append(groups, strconv.FormatUint(uint64(status.Gid), 10))
		}
	}
	if podman && os.Getuid() != 0 {
		// Without root, the host's groups have no number in the container.
		groups = []string{"keep-groups"}
	}
	slices.Sort(groups)
	for _, group := range slices.Compact(groups) {
		flags = append(flags, "--group-add", group)
	}
	return flags
}
