package mesos

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/batch"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// amounts are thousandths, which is how Mesos counts too, by its names for resources.
type amounts map[string]int64

var resourceNames = []string{"cpus", "mem", "gpus"}

func needs(pool *pb.PoolSpec) amounts {
	need := batch.RequestedOrDefault(pool)
	return amounts{"cpus": need.MilliCpus, "mem": need.MemoryMib * units.Milli, "gpus": need.MilliGpus}
}

func describeAmount(name string, milli int64) string {
	if name == "mem" {
		return units.FormatSize(milli/units.Milli) + " of memory"
	}
	noun := strings.ToUpper(name[:3])
	if milli != units.Milli {
		noun += "s"
	}
	return units.FormatMilli(milli) + " " + noun
}

func (a amounts) String() string {
	var parts []string
	for _, name := range resourceNames {
		if a[name] > 0 {
			parts = append(parts, describeAmount(name, a[name]))
		}
	}
	return strings.Join(parts, ", ")
}

func (r resource) milli() int64 { return int64(math.Round(r.Scalar.Value * units.Milli)) }

func (r resource) reserved() bool { return r.Role != "" && r.Role != "*" }

func (o offer) total() amounts {
	total := amounts{}
	for _, r := range o.Resources {
		total[r.Name] += r.milli()
	}
	return total
}

// take removes one task's resources from the offer, or returns nil. Reserved ones go first, as others cannot use them.
func (o offer) take(need amounts) (taken []object) {
	total := o.total()
	if slices.ContainsFunc(resourceNames, func(name string) bool { return total[name] < need[name] }) {
		return nil
	}
	need = maps.Clone(need)
	for _, reserved := range []bool{true, false} {
		for i, r := range o.Resources {
			if part := min(need[r.Name], r.milli()); part > 0 && r.reserved() == reserved {
				need[r.Name] -= part
				o.Resources[i].Scalar.Value = units.FromMilli(r.milli() - part)
				fields := maps.Clone(r.fields)
				fields["scalar"] = object{"value": units.FromMilli(part)}
				taken = append(taken, fields)
			}
		}
	}
	return taken
}

func taskID(tag string, index int) string { return fmt.Sprintf("%s.%d", tag, index) }

// script gets the log and the command as arguments, so that neither is read as shell text.
const script = `log=$1; shift; exec "$@" >>"$log" 2>&1`

func workspaceOf(files batch.Files) string { return filepath.Dir(filepath.Dir(files.Log)) }

func (o options) runsInDocker() bool { return o.image != "" && o.docker }

// checkPaths refuses what would not reach the task unchanged.
func (o options) checkPaths(files batch.Files) error {
	switch {
	case slices.ContainsFunc([]string{files.Binary, files.Ticket, files.Log}, notText):
		return errors.New("a pool on Mesos needs a workspace whose path is UTF-8 text")
	case o.runsInDocker() && strings.Contains(workspaceOf(files), ":"):
		return errors.New("the Docker containerizer cannot mount a workspace with a colon in its path")
	}
	return nil
}

// taskInfo describes a pilot's task, but for its agent.
func (o options) taskInfo(launch batch.Launch, name string, resources []object) object {
	arguments := append([]string{"-c", script, "sh", launch.Log}, launch.Command(launch.Tag)...)
	// Mesos takes the arguments for all of argv, but its Docker containerizer puts them after the value.
	if !o.runsInDocker() {
		arguments = slices.Insert(arguments, 0, "sh")
	}
	info := object{
		"name": name, "task_id": id{name}, "resources": resources,
		"command": object{"shell": false, "value": "/bin/sh", "arguments": arguments},
	}
	if o.image != "" {
		info["container"] = o.container(workspaceOf(launch.Files))
	}
	return info
}

func (o options) container(workspace string) object {
	// Docker refuses two mounts at one place, and Mesos mounts in order, so a folder must precede those inside it.
	volumes := slices.DeleteFunc(slices.Clone(o.volumes), func(v volume) bool { return v.ContainerPath == workspace })
	volumes = append(volumes, volume{HostPath: workspace, ContainerPath: workspace, Mode: "RW"})
	slices.SortStableFunc(volumes, func(a, b volume) int { return strings.Compare(a.ContainerPath, b.ContainerPath) })
	if !o.docker {
		// With no network_infos, the network is the host's.
		image := object{"type": "DOCKER", "docker": object{"name": o.image}, "cached": !o.forcePull}
		return object{"type": "MESOS", "volumes": volumes, "mesos": object{"image": image}}
	}
	// Docker would ignore the framework's user, and hand the command to the image's entry point.
	parameters := []object{
		{"key": "user", "value": fmt.Sprintf("%d:%d", os.Getuid(), os.Getgid())},
		{"key": "entrypoint", "value": ""},
	}
	docker := object{"image": o.image, "network": "HOST", "force_pull_image": o.forcePull, "parameters": parameters}
	return object{"type": "DOCKER", "volumes": volumes, "docker": docker}
}
