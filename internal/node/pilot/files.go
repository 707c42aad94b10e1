// Package pilot is the inside of a pilot: its files in the workspace, and the process that starts its agents.
package pilot

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/base/disk"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/batch"
	"github.com/muster-hpc/muster/internal/batch/systems"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/resource"
	"github.com/muster-hpc/muster/internal/node/agent"
	"github.com/muster-hpc/muster/internal/store/workspace"
	"github.com/muster-hpc/muster/internal/transport/wire"
)

const (
	binaryPrefix = "muster-"
	// keptLogs is how many failed pilots' logs stay.
	keptLogs = 10
)

// Ticket describes a pool's pilot to its agents.
func Ticket(dir workspace.Dir, system batch.System, pool *pb.PoolSpec) workspace.Ticket {
	resources, limit := system.NodeSettings(pool)
	contained, mayBeContained := system.(batch.Contained)
	var grant resource.Grant
	// Such a pilot gets none of the batch job's variables, and must not take the host's GPUs for its own.
	if system == systems.Local && systems.Current() != nil {
		grant = resource.Grant{By: "the server's batch job", SharesHost: true}
	}
	return workspace.Ticket{
		Workspace: dir,
		System:    pool.System,
		Setup:     string(pool.Setup),
		InImage:   mayBeContained && contained.InImage(pool),
		InPool:    true,
		NodeSettings: workspace.NodeSettings{
			Resources:  resource.From(resources),
			Attributes: pool.Attributes,
			Time:       limit,
			Check:      string(pool.Check),
			Grant:      grant,
		},
	}
}

// Prepare writes a pilot's ticket, and returns its files. If copyBinary is set it starts from a copy in the
// workspace, which other nodes can see and which an upgrade does not replace.
func Prepare(id uint32, copyBinary bool, owner *wire.Credentials, ticket workspace.Ticket) (batch.Files, error) {
	dir := ticket.Workspace
	// A repair of the journal gives numbers out again.
	_ = os.Remove(dir.PilotLog(id))
	binary, err := chooseBinary(dir, copyBinary)
	if err != nil {
		return batch.Files{}, fmt.Errorf("cannot prepare the pilot: %w", err)
	}
	if err := writeTicket(id, owner, ticket); err != nil {
		return batch.Files{}, fmt.Errorf("cannot prepare the pilot: %w", err)
	}
	return Files(dir, id, binary), nil
}

func chooseBinary(dir workspace.Dir, copyBinary bool) (string, error) {
	if copyBinary {
		return OwnBinary(dir)
	}
	return os.Executable()
}

func writeTicket(id uint32, owner *wire.Credentials, ticket workspace.Ticket) (err error) {
	ticket.Pilot = id
	ticket.Credentials, err = owner.IssuePilot(id)
	if err != nil {
		return err
	}
	ticket.Server, err = ticket.Workspace.Server()
	if err != nil {
		return err
	}
	return ticket.Write(ticket.Workspace.Ticket(id))
}

// Files names a pilot's files.
func Files(dir workspace.Dir, id uint32, binary string) batch.Files {
	return batch.Files{Binary: binary, Ticket: dir.Ticket(id), Log: dir.PilotLog(id)}
}

// OwnBinary returns the copy of this program in the workspace, and makes it if need be.
func OwnBinary(dir workspace.Dir) (path string, err error) {
	err = disk.Retry(disk.Patiently, func() error {
		path, err = keepOwnBinary(dir)
		return err
	})
	return path, err
}

func keepOwnBinary(dir workspace.Dir) (string, error) {
	running, err := openRunningProgram()
	if err != nil {
		return "", err
	}
	defer func() { _ = running.Close() }()
	info, err := running.Stat()
	if err != nil {
		return "", err
	}
	kept := filepath.Join(dir.Pilots(), fmt.Sprintf("%s%x-%x", binaryPrefix, info.Size(), info.ModTime().UnixNano()))
	if _, err := os.Stat(kept); err == nil {
		return kept, nil
	}
	return kept, disk.Replace(kept, running, 0o700)
}

func openRunningProgram() (*os.File, error) {
	// This works even after the program's file has been replaced, or removed by `go run`. Only Linux has it.
	if running, err := os.Open("/proc/self/exe"); err == nil {
		return running, nil
	}
	path, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return os.Open(path)
}

// RemoveBinaries removes the copies, once no pilot is left.
func RemoveBinaries(dir workspace.Dir) {
	entries, _ := os.ReadDir(dir.Pilots())
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), binaryPrefix) {
			_ = os.Remove(filepath.Join(dir.Pilots(), entry.Name()))
		}
	}
}

// RemoveFiles clears up after a pilot. Only the logs of the latest failures stay, so files cannot pile up.
func RemoveFiles(dir workspace.Dir, id uint32, failed bool) {
	var ended []uint32
	entries, _ := os.ReadDir(dir.Pilots())
	for _, entry := range entries {
		path := filepath.Join(dir.Pilots(), entry.Name())
		isOwn := strings.HasPrefix(entry.Name(), fmt.Sprint(id, "."))
		explainsFailure := failed && path == dir.PilotLog(id)
		if isOwn && !explainsFailure {
			if err := os.Remove(path); err == nil {
				continue
			}
		}
		if pilot, found := endedPilotOf(dir, entry.Name()); found {
			ended = append(ended, pilot)
		}
	}
	slices.Sort(ended)
	for _, old := range ended[:max(0, len(ended)-keptLogs)] {
		_ = os.Remove(dir.PilotLog(old))
	}
}

// endedPilotOf returns the pilot whose log has the name, if its ticket has been removed.
func endedPilotOf(dir workspace.Dir, name string) (id uint32, found bool) {
	number, err := strconv.ParseUint(strings.TrimSuffix(name, ".log"), 10, 32)
	if err != nil {
		return 0, false
	}
	_, err = os.Stat(dir.Ticket(uint32(number)))
	return uint32(number), err != nil
}

// Messages returns the lines at the end of a pilot's log, each once, and whether the pilot has exited.
func Messages(dir workspace.Dir, id uint32) (messages string, exited bool) {
	const (
		readBytes = 32 << 10
		readLines = 200
		// Of many lines, the first have the cause and the last the outcome.
		firstLines, lastLines = 8, 8
	)
	tail, _ := disk.Tail(dir.PilotLog(id), readBytes)
	var lines []string
	for _, line := range text.LastLines(text.Valid(string(tail)), readLines) {
		if line == batch.EndMark {
			exited = true
		} else if !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	if len(lines) > firstLines+lastLines {
		lines = slices.Replace(lines, firstLines, len(lines)-lastLines, "...")
	}
	return strings.Join(lines, "\n"), exited
}

// ExplainEnd joins an account of a pilot's end and its Messages. The first line of the result is the cause, which is
// a failed --setup if the messages tell of one.
func ExplainEnd(account, messages string) string {
	var lines []string
	for line := range strings.SplitSeq(messages, "\n") {
		before, status, isFailure := strings.Cut(line, agent.SetupFailure)
		if isFailure {
			account = "its --setup ended with status " + status
		}
		if before != "" {
			lines = append(lines, before)
		}
	}
	return strings.Join(append([]string{account}, lines...), "\n")
}
