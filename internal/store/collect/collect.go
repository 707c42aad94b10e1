// Package collect writes the --stdout and --stderr files that several processes share, from the output log.
//
// Such a file is only a view of the log. So nothing about it is stored: a writer that does not know a file, or finds
// that it has changed, writes it anew. That covers a crash in mid-write, a retry, and a file that another job has used.
package collect

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/muster-hpc/muster/internal/base/disk"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/store/output"
)

// Attempt is the output of one task so far.
type Attempt struct {
	Slot, Number uint32
	// First is the number of the attempt that it continues, or else its own.
	First uint32
	// Output is its newest block.
	Output int64
	// Parts are its gang's.
	Parts []*pb.Part
}

// Update is what has happened to a job since the writer was last told of it.
type Update struct {
	Job  uint32
	Spec *pb.JobSpec
	// Round rises when the output of tasks that had ended no longer counts.
	Round int
	// Earlier is only for a writer that does not know the round: the tasks that ended before these.
	Earlier []Attempt
	// Ended are the tasks that wait for their output to be written, and Running have new output for a live file.
	Ended, Running []Attempt
	// Found has the lengths that files which are not fresh had before the job.
	Found    map[string]int64
	Finished bool
}

// Writer keeps the files of all jobs up to date. It is not safe for concurrent use.
type Writer struct {
	// StoreFound returns once the length that a file had before the job is durable.
	StoreFound func(job uint32, path string, length int64) error
	// MayPublish fails once another server has taken over.
	MayPublish func() error
	jobs       map[uint32]*job
}

// A job is what a writer knows of one round of a job.
type job struct {
	id       uint32
	round    int
	umask    fs.FileMode
	found    map[string]int64
	resolver *resolver
	files    map[string]*file
}

// Knows reports whether the writer has a job's earlier tasks.
func (w *Writer) Knows(id uint32, round int) bool {
	return w.jobs[id] != nil && w.jobs[id].round == round
}

// Write brings a job's files up to date. It returns the tasks that have ended, by why their output is not on disk, or
// under "" if it is.
func (w *Writer) Write(update Update, log *output.Reader) map[string][]Attempt {
	if update.Finished {
		delete(w.jobs, update.Job)
		return nil
	}
	if !w.Knows(update.Job, update.Round) {
		w.startRound(update)
	}
	j := w.jobs[update.Job]
	j.found = update.Found

	// touched has the files to write, each with the slots whose end waits for it.
	touched := map[*file][]uint32{}
	for _, attempt := range update.Running {
		for _, f := range j.add(attempt, (*pb.Redirect).GetLive) {
			touched[f] = nil
		}
	}
	for _, attempt := range update.Ended {
		for _, f := range j.add(attempt, (*pb.Redirect).GetCollected) {
			touched[f] = append(touched[f], attempt.Slot)
		}
	}
	problems := map[uint32]string{}
	for f, ended := range touched {
		write := func() error { return w.writeFile(j, f, log, len(ended) > 0) }
		if err := disk.Retry(disk.Patiently, write); err != nil {
			for _, slot := range ended {
				problems[slot] = err.Error()
			}
		}
		if f.Live && len(ended) > 0 {
			delete(j.files, f.path)
		}
	}
	byProblem := map[string][]Attempt{}
	for _, attempt := range update.Ended {
		problem := problems[attempt.Slot]
		byProblem[problem] = append(byProblem[problem], attempt)
	}
	return byProblem
}

func (w *Writer) startRound(update Update) {
	j := &job{
		id:       update.Job,
		round:    update.Round,
		umask:    fs.FileMode(update.Spec.GetUmask()),
		resolver: newResolver(update.Job, update.Spec),
		files:    map[string]*file{},
	}
	// In the order of their ends, the same tasks always give the same file.
	slices.SortFunc(update.Earlier, func(a, b Attempt) int { return cmp.Compare(a.Output, b.Output) })
	for _, attempt := range update.Earlier {
		j.add(attempt, func(r *pb.Redirect) bool { return !r.Live })
	}
	if w.jobs == nil {
		w.jobs = map[uint32]*job{}
	}
	w.jobs[update.Job] = j
}

// add puts an attempt in those of its files that are chosen, and returns them.
func (j *job) add(attempt Attempt, chosen func(*pb.Redirect) bool) (files []*file) {
	seen := map[string]bool{}
	for _, collected := range j.resolver.filesOf(attempt) {
		if seen[collected.Path] || !chosen(collected.Redirect) {
			continue
		}
		seen[collected.Path] = true
		f := j.files[collected.Path]
		if f == nil {
			f = &file{path: collected.Path, Redirect: collected.Redirect}
			j.files[collected.Path] = f
		}
		f.add(attempt)
		files = append(files, f)
	}
	return files
}

// writeFile adds to a file that is as the writer left it, and writes any other anew. durable is set if a task's end
// waits for the file.
func (w *Writer) writeFile(j *job, f *file, log *output.Reader, durable bool) error {
	fill := func(out *os.File) error {
		if err := f.writeRest(out, j.resolver, log); err != nil {
			return err
		}
		if durable {
			return out.Sync()
		}
		return nil
	}
	if out, unchanged := f.reopen(); unchanged {
		return f.close(out, fill(out))
	}

	kept, err := w.keptLength(j, f)
	if err != nil {
		return err
	}
	successor, err := disk.NewSuccessor(f.path, kept, j.umask)
	if err != nil {
		return err
	}
	defer successor.Discard()
	f.rewind()
	if err := fill(successor.File); err != nil {
		return f.close(successor.File, err)
	}
	err = w.publish(successor)
	return f.close(successor.File, errors.Join(err, disk.Sync(filepath.Dir(f.path))))
}

func (w *Writer) publish(successor *disk.Successor) error {
	if err := w.MayPublish(); err != nil {
		return err
	}
	return successor.Publish()
}

// keptLength is how much of a file is from before the job, and stays when it is written anew.
func (w *Writer) keptLength(j *job, f *file) (int64, error) {
	length, known := j.found[f.path]
	if f.Fresh || known {
		return length, nil
	}
	info, err := os.Stat(f.path)
	if disk.IsPassing(err) {
		return 0, err
	}
	if err == nil {
		length = info.Size()
	}
	return length, w.StoreFound(j.id, f.path, length)
}
