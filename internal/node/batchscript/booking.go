package batchscript

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"syscall"
	"time"
)

// A job's steps share its CPUs and GPUs through locks on the bytes of one file, which end with their process however
// that ends. The file's length counts the steps.

const (
	stepsFile = "steps"
	// A step's own byte is at its number. The next in line holds turnByte, and each node has unitBytes for its CPUs and
	// as many for its GPUs.
	turnByte  = 1 << 32
	unitBytes = 1 << 20

	bookingPause = 20 * time.Millisecond
)

type booking struct {
	file *os.File
	step int
}

// newBooking numbers a step.
func (f Folder) newBooking() (*booking, error) {
	file, err := os.OpenFile(f.File(stepsFile), os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	_, errWrite := file.WriteString("\n")
	length, errSeek := file.Seek(0, io.SeekCurrent)
	return &booking{file, int(length) - 1}, errors.Join(errWrite, errSeek)
}

func (b *booking) lock(command int, kind int16, start, length int64) error {
	for {
		err := syscall.FcntlFlock(b.file.Fd(), command, &syscall.Flock_t{Type: kind, Start: start, Len: length})
		if !errors.Is(err, syscall.EINTR) {
			return err
		}
	}
}

// markRunning makes this process one of the runningSteps.
func (b *booking) markRunning() error {
	if err := b.lock(syscall.F_SETLK, syscall.F_WRLCK, int64(b.step), 1); err != nil {
		return fmt.Errorf("cannot lock a file in the node's temporary folder: %w", err)
	}
	return nil
}

// runningSteps lists their processes.
func (f Folder) runningSteps() (pids []int) {
	file, err := os.Open(f.File(stepsFile))
	if err != nil {
		return nil
	}
	defer func() { _ = file.Close() }()
	count, _ := file.Seek(0, io.SeekEnd)
	for step := range count {
		holder := syscall.Flock_t{Type: syscall.F_WRLCK, Start: step, Len: 1}
		if syscall.FcntlFlock(file.Fd(), syscall.F_GETLK, &holder) == nil && holder.Type != syscall.F_UNLCK {
			pids = append(pids, int(holder.Pid))
		}
	}
	return pids
}

// A share is what a step has on one node.
type share struct {
	ranks, cpus, gpus int
	// These are filled in by book. devices are places in the node's GPUs.
	node    int
	devices []int
}

// book gives each share one of the candidate nodes. It waits for other steps, and calls onWait if it has to.
func (b *booking) book(job *Job, shares []share, candidates []int, onWait func()) error {
	if err := b.lock(syscall.F_SETLKW, syscall.F_WRLCK, turnByte, 1); err != nil {
		return fmt.Errorf("cannot lock a file in the node's temporary folder: %w", err)
	}
	for isFirst := true; !b.tryToBook(job, shares, candidates); isFirst = false {
		// A length of 0 reaches to the end.
		_ = b.lock(syscall.F_SETLK, syscall.F_UNLCK, turnByte+1, 0)
		if isFirst {
			onWait()
		}
		time.Sleep(bookingPause)
	}
	return b.lock(syscall.F_SETLK, syscall.F_UNLCK, turnByte, 1)
}

func (b *booking) tryToBook(job *Job, shares []share, candidates []int) bool {
	left := slices.Clone(candidates)
	for i := range shares {
		taken := slices.IndexFunc(left, func(node int) bool { return b.take(job, &shares[i], node) })
		if taken < 0 {
			return false
		}
		left = slices.Delete(left, taken, taken+1)
	}
	return true
}

func (b *booking) take(job *Job, s *share, node int) bool {
	start := turnByte + int64(1+2*node)*unitBytes
	cpus := b.takeUnits(start, job.CPUs, s.cpus)
	s.node, s.devices = node, b.takeUnits(start+unitBytes, len(job.Nodes[node].GPUs), s.gpus)
	if len(cpus) == s.cpus && len(s.devices) == s.gpus {
		return true
	}
	_ = b.lock(syscall.F_SETLK, syscall.F_UNLCK, start, 2*unitBytes)
	return false
}

func (b *booking) takeUnits(start int64, total, wanted int) (units []int) {
	for unit := 0; unit < total && len(units) < wanted; unit++ {
		if b.lock(syscall.F_SETLK, syscall.F_WRLCK, start+int64(unit), 1) == nil {
			units = append(units, unit)
		}
	}
	return units
}
