package host

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/model/resource"
)

// This file decides which GPUs are the node's. That a device can be opened does not make it ours: many sites leave
// other jobs' devices open.

const (
	nvidiaVariable = "CUDA_VISIBLE_DEVICES"
	amdVariable    = "ROCR_VISIBLE_DEVICES"
	intelVariable  = "ZE_AFFINITY_MASK"
	noSuchIndex    = resource.NoSuchGPU
)

// noGPU has the usual ways to say "none".
var noGPU = []string{"", "-1", noSuchIndex, "none", "void", "NoDevFiles"}

type gpuList struct {
	ids []string
	// variable is the one that names a task's GPUs, and source is where the list has come from, or why it is empty.
	variable, source string
	driver           driver
	// mapVariable is Grid Engine's, if that has named the GPUs. mapNames has its names, in the order of ids.
	mapVariable string
	mapNames    []string
	// hierarchy says what Intel's ids count.
	hierarchy string
}

// gpus returns those that are ours. stated is how many the user says that there are, or 0.
func (m Machine) gpus(grant resource.Grant, stated int) gpuList {
	d := m.driver()
	list, isNamed := m.namedGPUs(d)
	if !isNamed {
		list = m.grantedGPUs(d, grant, stated)
	}
	list.driver = d
	list.variable = cmp.Or(list.variable, d.variable, nvidiaVariable)
	list.hierarchy = m.intelHierarchy(list.ids)
	if stated > 0 {
		list.resize(stated)
	}
	return list
}

// namedGPUs takes the first variable that names any, or else the one that the driver reads. A variable that is set and
// names none says that the machine's GPUs are other people's.
func (m Machine) namedGPUs(d driver) (list gpuList, isNamed bool) {
	for _, variable := range resource.GPUVariables {
		value, set := m.LookupEnv(variable)
		isNamed = isNamed || set
		ids := splitIDs(value)
		isBetter := list.ids == nil || variable == d.variable
		if len(ids) > 0 && isBetter {
			list = gpuList{ids: ids, variable: variable, source: variable}
		}
	}
	return list, isNamed
}

func splitIDs(list string) []string {
	var ids []string
	for id := range strings.SplitSeq(list, ",") {
		id = strings.TrimSpace(id)
		if slices.Contains(noGPU, id) {
			// CUDA ignores what follows.
			break
		}
		if !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	return ids
}

// grantedGPUs is for a node where none of the makers' variables is set.
func (m Machine) grantedGPUs(d driver, grant resource.Grant, stated int) gpuList {
	variable, names, count := m.gridEngineMap()
	if len(names) > 0 {
		return mappedGPUs(d, variable, names)
	}
	granted := cmp.Or(grant.GPUs, count)
	if !d.exists() {
		if granted > 0 {
			return gpuList{ids: indices(granted), source: "granted by " + grant.By}
		}
		return gpuList{source: d.source}
	}
	list := gpuList{ids: d.ids, source: d.source}
	granted *= d.idsPerCard
	claimed := max(granted, stated)
	hasAll := d.isNarrowed || m.hasWholeHost(grant) || claimed >= len(d.ids)
	switch {
	case !hasAll && claimed == 0:
		return gpuList{source: fmt.Sprintf("the host has %d, but is shared, and none is granted", len(d.ids))}
	case !hasAll:
		// Any choice, even of an idle device, could be that of another job.
		const reason = "the host is shared, and nothing says which %d of its %d are ours: " +
			"ask for the whole host, or set %s"
		return gpuList{source: fmt.Sprintf(reason, claimed, len(d.ids), d.variable)}
	case granted > 0 && granted < len(d.ids):
		return gpuList{ids: d.ids[:granted], source: "granted by " + grant.By}
	}
	return list
}

// hasWholeHost counts threads. A grant as large as the number of cores may be half of a machine.
func (m Machine) hasWholeHost(grant resource.Grant) bool {
	if grant.By == "" {
		return true
	}
	online := int64(0)
	for _, span := range readCPUList(os.DirFS(m.Root), "sys/devices/system/cpu/online") {
		online += int64(span.last - span.first + 1)
	}
	return !grant.SharesHost && online > 0 && grant.MilliCPUs >= online*units.Milli
}

// gridEngineMap returns the names from a resource map, or else a count. A plain resource's is written as 2.000000.
func (m Machine) gridEngineMap() (variable string, names []string, count int) {
	for _, variable := range resource.GPUMapVariables {
		value, _ := m.LookupEnv(variable)
		whole, _, hasPoint := strings.Cut(value, ".")
		if count, err := strconv.ParseUint(whole, 10, 12); err == nil && hasPoint {
			return variable, nil, int(count)
		}
		for name := range strings.FieldsSeq(value) {
			// A map has a name several times if jobs may share the device.
			if !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
		if len(names) == 0 {
			continue
		}
		// Open Cluster Scheduler tells all of a job's hosts the names of one.
		if hosts, _ := m.LookupEnv("NHOSTS"); hosts != "" && hosts != "1" {
			return variable, nil, len(names)
		}
		return variable, names, 0
	}
	return "", nil, 0
}

// mappedGPUs finds the devices that a site's names stand for.
func mappedGPUs(d driver, variable string, names []string) gpuList {
	list := gpuList{source: variable, mapVariable: variable, mapNames: names}
	// The names count the whole machine's devices, and the driver only those that a cgroup has left.
	if len(d.ids) == len(names) {
		list.ids = d.ids
		return list
	}
	for _, name := range names {
		id, found := d.idOfName(name)
		if !found {
			const reason = "%s has %q, which is none of the devices that can be opened: set %s"
			return gpuList{source: fmt.Sprintf(reason, variable, text.Shorten(name, 60), cmp.Or(d.variable, nvidiaVariable))}
		}
		list.ids = append(list.ids, id)
	}
	return list
}

// idOfName reads a UUID, or a name that ends in the device's index, such as gpu0.
func (d driver) idOfName(name string) (id string, found bool) {
	if slices.Contains(d.ids, name) {
		return name, true
	}
	digits := strings.TrimLeftFunc(name, func(r rune) bool { return r < '0' || r > '9' })
	index, err := strconv.Atoi(digits)
	switch {
	case err != nil:
		return "", false
	case !d.exists():
		return strconv.Itoa(index), true
	case d.isNarrowed || d.idsPerCard > 1 || index >= len(d.ids):
		return "", false
	}
	return d.ids[index], true
}

// resize makes the list as long as the user has stated. It makes up ids only where no driver knows better.
func (l *gpuList) resize(count int) {
	if l.driver.exists() && len(l.ids) < count {
		l.source = fmt.Sprintf("not the %d asked for: %s", count, cmp.Or(l.source, "a variable hides them"))
		return
	}
	for i := 0; len(l.ids) < count; i++ {
		if id := strconv.Itoa(i); !slices.Contains(l.ids, id) {
			l.ids = append(l.ids, id)
		}
	}
	l.ids = l.ids[:count]
	l.source = asAskedFor
}

func indices(count int) (ids []string) {
	for i := range count {
		ids = append(ids, strconv.Itoa(i))
	}
	return ids
}

// Visibility returns the variables that show a task the given GPUs and no others.
func (s Share) Visibility(ids []string) []string {
	list := strings.Join(ids, ",")
	variables := []string{s.GPUVariable + "=" + list}
	if s.GPUVariable == intelVariable {
		// An empty mask would show all devices.
		variables = []string{intelVariable + "=" + cmp.Or(list, noSuchIndex), hierarchyVariable + "=" + s.gpuList.hierarchy}
	}
	// ROCm applies CUDA's variable on top of its own, so beside another it may only hide everything.
	if s.GPUVariable != nvidiaVariable && list == "" {
		variables = append(variables, nvidiaVariable+"=")
	}
	if s.gpuList.mapVariable != "" {
		// Scripts that were written for Grid Engine choose their devices by it.
		variables = append(variables, s.gpuList.mapVariable+"="+strings.Join(s.gpuList.mapNamesOf(ids), " "))
	}
	return variables
}

func (l gpuList) mapNamesOf(ids []string) (names []string) {
	for _, id := range ids {
		if i := slices.Index(l.ids, id); i < len(l.mapNames) {
			names = append(names, l.mapNames[i])
		}
	}
	return names
}
