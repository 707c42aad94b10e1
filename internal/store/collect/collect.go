// Package collect writes the --stdout and --stderr files that several processes share, from the output log.
//
// Such a file is only a view of the log. So nothing about it is stored: a writer that does not know a file, or finds that it has
// changed, writes it anew. That covers a crash in mid-write, a retry, and a file that another job has used.
package collect

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/base/disk"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
	"github.com/muster-hpc/muster/internal/store/output"
)

// Attempt is the output of one task so far.
type Attempt struct {
	// First is the number of the attempt that it continues, or else its own.
	Slot, Number, First uint32
	// Output is its newest block.
	Output int64
	// Parts are its gang's.
	Parts []*pb.Part
}

// News is what has happened to a job since the writer last heard of it.
type News struct {
	Job  uint32
	Spec *pb.JobSpec
	// Round rises when the output of tasks that had ended no longer counts.
	Round int
	// Earlier is only for a writer that does not know the round: the tasks that ended before these.
	Earlier, Ended, Running []Attempt
	// Found has the lengths that files which are not fresh had before the job.
	Found    map[string]int64
	Finished bool
}

// Writer is not safe for concurrent use.
type Writer struct {
	// StoreFound returns once the length that a file had before the job is durable.
	StoreFound func(job uint32, path string, length int64) error
	// MayPublish fails once another server has taken over.
	MayPublish func() error
	jobs       map[uint32]*job
}

type job struct {
	News
	resolver *resolver
	files    map[string]*file
}

// A resolver gives one name to a file that has several through links.
type resolver struct {
	files *spec.CollectedFiles
	real  map[string]string
}

func (r *resolver) Of(slot, attempt uint32, parts []*pb.Part) []spec.CollectedFile {
	files := r.files.Of(slot, attempt, parts)
	for i, file := range files {
		if r.real[file.Path] == "" {
			r.real[file.Path] = realPath(file.Path)
		}
		files[i].Path = r.real[file.Path]
	}
	return files
}

// realPath follows the links in as much of a path as exists.
func realPath(path string) string {
	if real, err := filepath.EvalSymlinks(path); err == nil || path == filepath.Dir(path) {
		return cmp.Or(real, path)
	}
	return filepath.Join(realPath(filepath.Dir(path)), filepath.Base(path))
}

// Knows reports whether the writer has a job's earlier tasks.
func (w *Writer) Knows(id uint32, round int) bool {
	return w.jobs[id] != nil && w.jobs[id].Round == round
}

// Write brings a job's files up to date. It returns the tasks that have ended, by why their output is not on disk, or under "" if it is.
func (w *Writer) Write(news News, log *output.Reader) map[string][]Attempt {
	if news.Finished {
		delete(w.jobs, news.Job)
		return nil
	}
	j := w.take(news)
	touched := map[*file][]uint32{}
	for _, attempt := range news.Running {
		for _, f := range j.add(attempt, (*pb.Redirect).GetLive) {
			touched[f] = nil
		}
	}
	for _, attempt := range news.Ended {
		for _, f := range j.add(attempt, (*pb.Redirect).GetCollected) {
			touched[f] = append(touched[f], attempt.Slot)
		}
	}
	problems := map[uint32]string{}
	for f, ended := range touched {
		if err := w.update(j, f, log, len(ended) > 0); err != nil {
			for _, slot := range ended {
				problems[slot] = err.Error()
			}
		}
		if f.Live && len(ended) > 0 {
			delete(j.files, f.path)
		}
	}
	outcomes := map[string][]Attempt{}
	for _, attempt := range news.Ended {
		outcomes[problems[attempt.Slot]] = append(outcomes[problems[attempt.Slot]], attempt)
	}
	return outcomes
}

func (w *Writer) take(news News) *job {
	if w.Knows(news.Job, news.Round) {
		w.jobs[news.Job].Found = news.Found
		return w.jobs[news.Job]
	}
	j := &job{News: news, resolver: &resolver{spec.NewCollectedFiles(news.Job, news.Spec), map[string]string{}}, files: map[string]*file{}}
	// In the order of their ends, the same tasks always give the same file.
	slices.SortFunc(news.Earlier, func(a, b Attempt) int { return cmp.Compare(a.Output, b.Output) })
	for _, attempt := range news.Earlier {
		j.add(attempt, func(r *pb.Redirect) bool { return !r.Live })
	}
	if w.jobs == nil {
		w.jobs = map[uint32]*job{}
	}
	j.Earlier, j.Ended, j.Running, w.jobs[news.Job] = nil, nil, nil, j
	return j
}

// add puts an attempt in those of its files that are chosen, and returns them.
func (j *job) add(attempt Attempt, chosen func(*pb.Redirect) bool) (files []*file) {
	seen := map[string]bool{}
	for _, found := range j.resolver.Of(attempt.Slot, attempt.Number, attempt.Parts) {
		if seen[found.Path] || !chosen(found.Redirect) {
			continue
		}
		seen[found.Path] = true
		if j.files[found.Path] == nil {
			j.files[found.Path] = &file{path: found.Path, Redirect: found.Redirect}
		}
		j.files[found.Path].add(attempt)
		files = append(files, j.files[found.Path])
	}
	return files
}

// update makes the file durable too if a task's end waits for it.
func (w *Writer) update(j *job, f *file, log *output.Reader, durable bool) error {
	out, unchanged := f.reopen()
	publish := func() error { return nil }
	if !unchanged {
		kept, err := w.keptLength(j, f)
		if err != nil {
			return err
		}
		successor, err := disk.NewSuccessor(f.path, kept, fs.FileMode(j.Spec.GetUmask()))
		if err != nil {
			return err
		}
		defer successor.Discard()
		out, f.written, f.through, f.unfinished = successor.File, 0, 0, nil
		publish = func() error { return errors.Join(w.publish(successor), disk.Sync(filepath.Dir(f.path))) }
	}
	err := f.writeRest(out, j.resolver, log)
	if err == nil && durable {
		err = out.Sync()
	}
	if err == nil {
		err = publish()
	}
	f.stamp, _ = out.Stat()
	if err = cmp.Or(err, out.Close()); err != nil {
		f.stamp = nil
	}
	return err
}

func (w *Writer) publish(successor *disk.Successor) error {
	if err := w.MayPublish(); err != nil {
		return err
	}
	return successor.Publish()
}

func (w *Writer) keptLength(j *job, f *file) (int64, error) {
	length, known := j.Found[f.path]
	if f.Fresh || known {
		return length, nil
	}
	if info, err := os.Stat(f.path); err == nil {
		length = info.Size()
	}
	return length, w.StoreFound(j.Job, f.path, length)
}

// CheckPlaces refuses a job whose first collected files cannot be written, before any task has spent its time.
func CheckPlaces(job *pb.JobSpec) error {
	for _, path := range spec.FirstFiles(0, job, (*pb.Redirect).GetCollected) {
		nearest := path
		info, err := os.Stat(nearest)
		for errors.Is(err, fs.ErrNotExist) {
			nearest = filepath.Dir(nearest)
			info, err = os.Stat(nearest)
		}
		switch {
		case err == nil && nearest == path && !info.Mode().IsRegular():
			err = errors.New("it is not a plain file")
		case err == nil:
			err = unix.Access(nearest, unix.W_OK)
		}
		if err != nil {
			return fmt.Errorf("the server writes %s, which tasks share, and cannot: %w", path, err)
		}
	}
	return nil
}
