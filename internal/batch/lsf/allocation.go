package lsf

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/batch"
	"github.com/muster-hpc/muster/internal/model/resource"
)

const (
	// hostsVariable has pairs of a host and its slots.
	hostsVariable = "LSB_MCPU_HOSTS"
	// hostFile has a line for each slot.
	hostFile = "LSB_DJOB_HOSTFILE"
)

// Scope hides the hosts, by which a task's mpirun would take the whole job for its own. Other names that start with
// LSB_ are the user's settings.
func (System) Scope(name string) batch.Scope {
	switch name {
	case "LSB_JOBID", "LSB_BATCH_JID", "LSB_JOBNAME", "LSB_QUEUE", "LSB_PROJECT_NAME", "LSB_SUB_HOST",
		"LS_SUBCWD", "LSF_JOB_TMPDIR":
		return batch.OfAllocation
	case "LSB_HOSTS", hostsVariable, "LSB_MAX_NUM_PROCESSORS", requestVariable, "LSB_SUB_RES_REQ",
		"LSB_JOBFILENAME", "LSB_OUTPUTFILE", "LSB_ERRORFILE", "LSB_INTERACTIVE", "LS_JOBPID", "LS_EXECCWD":
		return batch.OfStep
	}
	switch {
	case strings.HasPrefix(name, "LSB_JOBINDEX"):
		return batch.OfAllocation
	case batch.HasPrefix(name, "LSB_DJOB_", "LSB_AFFINITY_", "LSB_BIND_", "LSB_RANK_", "LSB_JOBRES_", "LSF_PM_"):
		return batch.OfStep
	}
	return batch.Unrelated
}

type allocation struct{ id string }

var _ batch.Marked = allocation{}

// Current wants hosts too, as other systems' wrappers may set just an id.
func (System) Current() batch.Allocation {
	number := os.Getenv("LSB_JOBID")
	if number == "" || os.Getenv(hostsVariable)+os.Getenv(hostFile) == "" {
		return nil
	}
	return allocation{jobID(number, os.Getenv("LSB_JOBINDEX"))}
}

func (allocation) System() string { return System{}.Name() }
func (a allocation) ID() string   { return a.id }
func (allocation) Mark() string   { return os.Getenv(hostFile) }

func (allocation) Nodes() (int, error) {
	hosts, err := readHosts()
	return len(hosts.names), err
}

// A hostList has each host once, with the job's own first.
type hostList struct {
	names []string
	slots map[string]int64
}

func (l *hostList) add(name string, slots int64) {
	if l.slots[name] == 0 {
		l.names = append(l.names, name)
	}
	l.slots[name] += slots
}

// readHosts falls back on the file, as LSF leaves out a variable that would be too long.
func readHosts() (hostList, error) {
	hosts := hostList{slots: map[string]int64{}}
	words := strings.Fields(os.Getenv(hostsVariable))
	if len(words) == 0 {
		lines, err := batch.ReadHostLines(hostFile)
		for _, name := range lines {
			hosts.add(name, 1)
		}
		return hosts, err
	}
	for pair := range slices.Chunk(words, 2) {
		slots, err := strconv.ParseInt(pair[len(pair)-1], 10, 32)
		if len(pair) < 2 || err != nil || slots < 1 || !batch.IsHostName(pair[0]) {
			return hostList{}, fmt.Errorf("%s: %.60q is not a host and its slots", hostsVariable, strings.Join(pair, " "))
		}
		hosts.add(pair[0], slots)
	}
	return hosts, nil
}

func (a allocation) parts(ctx context.Context) (parts []batch.Part, _ error) {
	hosts, err := readHosts()
	if err != nil {
		return nil, err
	}
	ends := a.ends(ctx)
	memory := reservedMemory(ctx)
	for _, name := range hosts.names {
		grant := resource.Grant{By: "LSF", MilliCPUs: hosts.slots[name] * units.Milli, MemoryMiB: memory.on(name, hosts)}
		parts = append(parts, batch.Part{Name: name, Grant: grant, Ends: ends})
	}
	return parts, nil
}

// Spread uses blaunch, which like rsh hands its words to a shell.
func (a allocation) Spread(ctx context.Context, words []string) (launchers []batch.Launcher, _ error) {
	parts, err := a.parts(ctx)
	for i, part := range parts {
		launcher := batch.Directly(part.Wrap(words))
		if i > 0 {
			launcher.Words = []string{program("blaunch"), part.Name, "exec " + text.ShellJoin(launcher.Words...)}
			launcher.Host = part.Name
			launcher.Direct = false
		}
		launchers = append(launchers, launcher)
	}
	return launchers, err
}

func (a allocation) Here(ctx context.Context) (batch.Part, bool) {
	parts, _ := a.parts(ctx)
	return batch.OwnPart(parts)
}

// program finds one of LSF's commands inside a job, whose login shell may have taken them off PATH.
func program(name string) string {
	path := filepath.Join(os.Getenv("LSF_BINDIR"), name)
	if _, err := exec.LookPath(name); err != nil && filepath.IsAbs(path) {
		return path
	}
	return name
}
