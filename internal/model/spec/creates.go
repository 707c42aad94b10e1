package spec

import (
	"errors"
	"fmt"
	"iter"
	"os"
	"slices"

	"github.com/muster-hpc/muster/internal/base/lazy"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/placeholder"
	"github.com/muster-hpc/muster/internal/model/ranges"
)

// Results finds the files that the tasks of a job are known to make.
type Results struct {
	job    *pb.JobSpec
	layout *Layout
	// recipes has those of each group that has been asked for.
	recipes map[int][]*CommandTemplate
}

// NewResults takes a job that Check has accepted.
func NewResults(job *pb.JobSpec, layout *Layout) *Results {
	return &Results{job, layout, map[int][]*CommandTemplate{}}
}

func isOwnFile(redirect *pb.Redirect) bool {
	return redirect != nil && !isShared(redirect) && !IsDevice(string(redirect.Path))
}

// HasResults reports whether All yields anything for a task.
func HasResults(task *pb.Template) bool {
	hasOwnFile := func(t *pb.Template) bool { return isOwnFile(t.Stdout) }
	return declaresResults(task) || slices.ContainsFunc(Templates(task), hasOwnFile)
}

// Declared yields what --creates names for a task, as absolute paths.
func (r *Results) Declared(slot uint32) iter.Seq[string] { return r.paths(slot, 0, false) }

// All also yields a --stdout file that is the task's own. id is what {job} stands for.
func (r *Results) All(slot, id uint32) iter.Seq[string] { return r.paths(slot, id, true) }

func (r *Results) paths(slot, id uint32, withStdout bool) iter.Seq[string] {
	number := r.layout.Group(slot)
	group := r.job.Groups[number]
	if r.recipes[number] == nil {
		r.recipes[number], _ = CommandTemplates(group.Template, group.Items)
	}
	return func(yield func(string) bool) {
		for p, values := range processesIn(r.layout, number, ranges.One(slot)) {
			values.Job = id
			recipe := r.recipes[number][p.role]
			var paths []string
			if gang := group.Template.Gang; gang == nil || !gang.Roles[p.role].Service {
				paths = recipe.Creates(string(r.job.Directory), values)
			}
			if withStdout && isOwnFile(Templates(group.Template)[p.role].Stdout) {
				paths = append(paths, recipe.Files(string(r.job.Directory), values)[0])
			}
			for _, path := range paths {
				if !yield(path) {
					return
				}
			}
		}
	}
}

// Creates returns where a process's declared results lie, from the job's folder.
func (r *CommandTemplate) Creates(folder string, values placeholder.Values) (paths []string) {
	for _, pattern := range r.creates {
		paths = append(paths, under(under(folder, r.cwd.Fill(values)), pattern.Fill(values)))
	}
	return paths
}

func declaresResults(task *pb.Template) bool { return len(task.Creates) > 0 }

// Missing returns the tasks of a checked job that lack a declared result just now.
func Missing(job *pb.JobSpec) (slots ranges.Set) {
	layout := NewLayout(job)
	results := NewResults(job, layout)
	for _, number := range groupsWith(job, declaresResults) {
		for slot := range (ranges.Set{layout.Span(number)}).All() {
			for path := range results.Declared(slot) {
				if _, err := os.Stat(path); err != nil {
					slots.Add(ranges.One(slot))
				}
			}
		}
	}
	return slots
}

// SharedFiles lists the --stdout and --stderr files that the server makes of several tasks' output, less those that
// have {job} in their names.
func SharedFiles(job *pb.JobSpec) (paths []string) {
	isLasting := func(redirect *pb.Redirect) bool { return isShared(redirect) && !namesRun().Match(redirect.Path) }
	layout := NewLayout(job)
	for number, group := range job.Groups {
		redirects := Redirects(Templates(group.Template)[0])
		if !isLasting(redirects[0]) && !isLasting(redirects[1]) {
			continue
		}
		recipes, _ := CommandTemplates(group.Template, group.Items)
		for p, values := range processesToCompare(layout, number, true) {
			for stream, path := range recipes[p.role].Files(string(job.Directory), values) {
				if isLasting(Redirects(Templates(group.Template)[p.role])[stream]) {
					paths = append(paths, path)
				}
			}
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// LacksSharedFile reports whether one of a checked job's SharedFiles is gone just now.
func LacksSharedFile(job *pb.JobSpec) bool {
	return slices.ContainsFunc(SharedFiles(job), func(path string) bool {
		_, err := os.Stat(path)
		return err != nil
	})
}

// checkCreates refuses results that would not tell one task's work from another's.
func checkCreates(job *pb.JobSpec) error {
	numbers := groupsWith(job, declaresResults)
	if len(numbers) == 0 {
		return nil
	}
	layout := NewLayout(job)
	results := NewResults(job, layout)
	for _, number := range numbers {
		if err := results.checkGroup(number); err != nil {
			return &GroupError{number, job.Groups[number].Name, "creates", err}
		}
	}
	return nil
}

func (r *Results) checkGroup(number int) error {
	task := r.job.Groups[number].Template
	for _, path := range task.Creates {
		if namesRun().Match(path) {
			return errors.New("--creates cannot have {job} or {attempt}, as a resume must find the same file")
		}
	}
	makers := map[string]uint32{}
	for p := range processesToCompare(r.layout, number, true) {
		if p.role != 0 || p.rank != 0 {
			continue
		}
		for path := range r.Declared(p.slot) {
			if other, isTaken := makers[path]; isTaken && other != p.slot {
				return fmt.Errorf("tasks %d and %d would both create %s, and one's result would be lost: "+
					"put {index} or a column in its name", r.layout.Index(other), r.layout.Index(p.slot), path)
			}
			makers[path] = p.slot
		}
	}
	return nil
}

var namesRun = lazy.Regexp(`(^|[^\\$])\{(job|attempt)\}`)
