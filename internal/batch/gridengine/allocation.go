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
	case batch.HasPrefix(name, "SGE_O_", "SGE_JOB_", "SGE_STD", "SGE_CWD_PATH", "SGE_BINDING", hostFile):
		return batch.OfAllocation
	case name == "JOB_ID" && s.Current() != nil:
		return batch.OfAllocation
	case slices.Contains([]string{"NSLOTS", "NHOSTS", "NQUEUES"}, name) && s.Current() != nil:
		return batch.OfStep
	}
	return batch.Unrelated
}

type allocation struct{ id string }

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

// readParts adds up each host's slots, which may be in several queues. The job's own host comes first.
func readParts() (parts []batch.Part, _ error) {
	file := os.Getenv(hostFile)
	name, _ := os.Hostname()
	data := fmt.Appendf(nil, "%s 1", name)
	if file != "" {
		var err error
		if data, err = os.ReadFile(file); err != nil {
			return nil, fmt.Errorf("%s: %w", hostFile, err)
		}
	}
	for i, line := range lineEnd().Split(strings.TrimSpace(string(data)), -1) {
		var slots int64
		if _, err := fmt.Sscan(line, &name, &slots); err != nil || !batch.IsHostName(name) {
			return nil, &text.LineError{File: file, Line: i + 1, Err: fmt.Errorf("%q is not a host and its slots", text.Shorten(line, 60))}
		}
		at := slices.IndexFunc(parts, func(p batch.Part) bool { return p.Name == name })
		if at < 0 {
			at, parts = len(parts), append(parts, batch.Part{Name: name, Grant: resource.Grant{By: title}})
		}
		parts[at].Grant.MilliCPUs += slots * units.Milli
	}
	return parts, nil
}

var (
	timeLimit = lazy.Regexp(`<CE_name>[hs]_rt</CE_name>(?s:.*?)<CE_doubleval>(\d+)`)
	startTime = lazy.Regexp(`<JAT_start_time>(\d+)<`)
)

// ends is zero if the job asked for no limit: its queue's is not known.
func (a allocation) ends(ctx context.Context) (ends time.Time) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	out, _ := batch.Run(ctx, os.Environ(), "", "qstat", "-xml", "-j", a.id)
	started := time.Now()
	// An array lists the start of each of its tasks. Univa's and Altair's count milliseconds.
	if matches := startTime().FindAllStringSubmatch(out, 2); len(matches) == 1 {
		seconds, _ := strconv.ParseInt(matches[0][1][:min(10, len(matches[0][1]))], 10, 64)
		started = time.Unix(seconds, 0)
	} else if info, err := os.Stat(os.Getenv(spoolFolder) + "/config"); err == nil {
		started = info.ModTime()
	}
	for _, match := range timeLimit().FindAllStringSubmatch(out, -1) {
		seconds, err := strconv.ParseInt(match[1], 10, 32)
		if end := started.Add(time.Duration(seconds) * time.Second); err == nil && (ends.IsZero() || end.Before(ends)) {
			ends = end
		}
	}
	return ends
}

// Spread needs a parallel environment with control_slaves. qrsh hands its words to a shell.
func (a allocation) Spread(ctx context.Context, words []string) (launchers []batch.Launcher, _ error) {
	parts, err := readParts()
	ends := a.ends(ctx)
	for i, part := range parts {
		part.Ends = ends
		launcher := batch.Directly(part.Around(words))
		if i > 0 {
			launcher.Words = []string{"qrsh", "-inherit", part.Name, "exec " + text.ShellJoin(launcher.Words...)}
			launcher.Host, launcher.Direct, launcher.Unwatched = part.Name, false, true
		}
		launchers = append(launchers, launcher)
	}
	return launchers, err
}

func (a allocation) Here(ctx context.Context) (batch.Part, bool) {
	parts, _ := readParts()
	part, has := batch.OwnPart(parts)
	part.Ends = a.ends(ctx)
	return part, has
}
