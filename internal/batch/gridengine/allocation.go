package gridengine

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/base/lazy"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/batch"
	"github.com/muster-hpc/muster/internal/model/resource"
)

const (
	hostFile    = "PE_HOSTFILE"
	spoolFolder = "SGE_JOB_SPOOL_DIR"
)

// Scope claims the plain names only inside a job: elsewhere they are the user's.
func (s System) Scope(name string) batch.Scope {
	switch {
	case batch.HasPrefix(name, "SGE_O_", "SGE_JOB_", "SGE_STD", "SGE_CWD_PATH", "SGE_BINDING", "SGE_HGR_", hostFile):
		return batch.OfAllocation
	case name == "JOB_ID" && s.Current() != nil:
		return batch.OfAllocation
	case slices.Contains([]string{"NSLOTS", "NHOSTS", "NQUEUES"}, name) && s.Current() != nil:
		return batch.OfStep
	}
	return batch.Unrelated
}

type allocation struct{ id string }

var _ batch.Marked = allocation{}

func (System) Current() batch.Allocation {
	if id := os.Getenv("JOB_ID"); id != "" && os.Getenv(spoolFolder) != "" {
		return allocation{id}
	}
	return nil
}

func (allocation) System() string { return System{}.Name() }
func (a allocation) ID() string   { return a.id }
func (allocation) Mark() string   { return os.Getenv(spoolFolder) }

func (allocation) Nodes() (int, error) {
	parts, err := readParts()
	return len(parts), err
}

var lineEnd = lazy.Regexp(`\r\n?|\n`)

// readHostFile makes up a line for this host in a job with no parallel environment, which has no such file.
func readHostFile() (string, error) {
	file := os.Getenv(hostFile)
	if file == "" {
		name, _ := os.Hostname()
		return name + " 1", nil
	}
	data, err := os.ReadFile(file)
	if err != nil {
		return "", fmt.Errorf("%s: %w", hostFile, err)
	}
	return string(data), nil
}

// readParts adds up each host's slots, which may be in several queues. The job's own host comes first.
func readParts() (parts []batch.Part, _ error) {
	lines, err := readHostFile()
	if err != nil {
		return nil, err
	}
	for i, line := range lineEnd().Split(strings.TrimSpace(lines), -1) {
		var name string
		var slots int64
		if _, err := fmt.Sscan(line, &name, &slots); err != nil || !batch.IsHostName(name) {
			err := fmt.Errorf("%q is not a host and its slots", text.Shorten(line, 60))
			return nil, &text.LineError{File: os.Getenv(hostFile), Line: i + 1, Err: err}
		}
		at := slices.IndexFunc(parts, func(p batch.Part) bool { return p.Name == name })
		if at < 0 {
			at = len(parts)
			parts = append(parts, batch.Part{Name: name, Grant: resource.Grant{By: title}})
		}
		parts[at].Grant.MilliCPUs += slots * units.Milli
	}
	return parts, nil
}

var (
	timeLimit    = lazy.Regexp(`<CE_name>[hs]_rt</CE_name>(?s:.*?)<CE_doubleval>(\d+)`)
	startTime    = lazy.Regexp(`<JAT_start_time>(\d+)<`)
	hardRequests = lazy.Regexp(`(?s)_hard_resource_list>.*?_hard_resource_list>`)
	gpuRequest   = lazy.Regexp(`<CE_name>(?i:n?gpus?|gpu_card)</CE_name>(?s:.*?)<CE_doubleval>(\d{1,3})\b`)
)

// parts adds what qstat says to what the host file does.
func (a allocation) parts(ctx context.Context) ([]batch.Part, error) {
	parts, err := readParts()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	description, _ := batch.Run(ctx, os.Environ(), "", "qstat", "-xml", "-j", a.id)
	ends := endOf(description)
	for i := range parts {
		parts[i].Ends = ends
	}
	// Sites count a resource for each slot, each host or the whole job. In each case the job's own host has this many.
	if match := gpuRequest().FindStringSubmatch(hardRequests().FindString(description)); match != nil {
		parts[0].Grant.GPUs, _ = strconv.Atoi(match[1])
	}
	return parts, nil
}

// endOf is zero if the job asked for no limit: its queue's is not known.
func endOf(description string) (ends time.Time) {
	started := startOf(description)
	for _, match := range timeLimit().FindAllStringSubmatch(description, -1) {
		seconds, err := strconv.ParseInt(match[1], 10, 32)
		if err != nil {
			continue
		}
		end := started.Add(time.Duration(seconds) * time.Second)
		if ends.IsZero() || end.Before(ends) {
			ends = end
		}
	}
	return ends
}

func startOf(description string) time.Time {
	// An array lists the start of each of its tasks, which does not tell this one's.
	if matches := startTime().FindAllStringSubmatch(description, 2); len(matches) == 1 {
		// Univa's and Altair's Grid Engine count milliseconds, so only ten digits are read.
		digits := matches[0][1]
		seconds, _ := strconv.ParseInt(digits[:min(10, len(digits))], 10, 64)
		return time.Unix(seconds, 0)
	}
	if info, err := os.Stat(os.Getenv(spoolFolder) + "/config"); err == nil {
		return info.ModTime()
	}
	return time.Now()
}

// Spread needs a parallel environment with control_slaves. qrsh hands its words to a shell.
func (a allocation) Spread(ctx context.Context, words []string) (launchers []batch.Launcher, _ error) {
	parts, err := a.parts(ctx)
	for i, part := range parts {
		launcher := batch.Directly(part.Wrap(words))
		if i > 0 {
			// qrsh would say that there is one host, and an agent trusts the names of GPUs only then.
			script := fmt.Sprintf("exec env NHOSTS=%d %s", len(parts), text.ShellJoin(launcher.Words...))
			launcher.Words = []string{"qrsh", "-inherit", part.Name, script}
			launcher.Host = part.Name
			launcher.Direct = false
			launcher.Unwatched = true
		}
		launchers = append(launchers, launcher)
	}
	return launchers, err
}

func (a allocation) Here(ctx context.Context) (batch.Part, bool) {
	parts, _ := a.parts(ctx)
	return batch.OwnPart(parts)
}
