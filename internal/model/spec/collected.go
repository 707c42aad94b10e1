package spec

import (
	"slices"

	"github.com/muster-hpc/muster/internal/model/gang"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/placeholder"
)

// A --stdout or --stderr file is collected if the server writes it, from the output log, rather than the task's node.
// It is live if the server does so while the task runs, and not only at its end.

// Collects reports whether the server writes any of a task's files.
func Collects(task *pb.Template) bool { return hasRedirect(task, (*pb.Redirect).GetCollected) }

// CollectsLive reports whether it does so while the task runs.
func CollectsLive(task *pb.Template) bool { return hasRedirect(task, (*pb.Redirect).GetLive) }

// MarkCollectedFiles has the server write each --stdout or --stderr file that several processes share, and each that
// would be removed with its sandbox. Other files are written on their node. Unless fresh is set, a file of several
// tasks keeps what it holds. Marks that are there already stay.
func MarkCollectedFiles(job *pb.JobSpec, fresh bool) {
	// A redirect with placeholders leads to many paths, and one of them is enough.
	mustCollect := map[*pb.Redirect]bool{}
	hasSeveralTasks := map[*pb.Redirect]bool{}
	for _, use := range fileUses(job) {
		for _, redirect := range use.redirects {
			mustCollect[redirect] = mustCollect[redirect] || use.mustCollect
			hasSeveralTasks[redirect] = hasSeveralTasks[redirect] || use.hasSeveralTasks
		}
	}
	for redirect, must := range mustCollect {
		if must && !redirect.Collected {
			redirect.Collected = true
			redirect.Fresh = fresh || !hasSeveralTasks[redirect]
		}
		redirect.Live = redirect.Collected && !hasSeveralTasks[redirect]
	}
}

// A fileUse is who writes to one path.
type fileUse struct {
	first                        process
	redirects                    []*pb.Redirect
	mustCollect, hasSeveralTasks bool
}

// fileUses returns the use of each path that the server could write.
func fileUses(job *pb.JobSpec) map[string]*fileUse {
	layout := NewLayout(job)
	uses := map[string]*fileUse{}
	numbers := groupsWith(job, writesFiles)
	for _, number := range numbers {
		task := job.Groups[number].Template
		recipes, _ := CommandTemplates(task, job.Groups[number].Items)
		templates := Templates(task)
		for p, values := range processesToCompare(layout, number, len(numbers) == 1) {
			template := templates[p.role]
			for stream, path := range recipes[p.role].Files(string(job.Directory), values) {
				redirect := Redirects(template)[stream]
				if redirect == nil || staysOnNode(task, template, redirect) {
					continue
				}
				if uses[path] == nil {
					uses[path] = &fileUse{first: p}
				}
				uses[path].add(p, redirect, inSandbox(task, template, redirect))
			}
		}
	}
	return uses
}

func (u *fileUse) add(p process, redirect *pb.Redirect, inSandbox bool) {
	if inSandbox || p != u.first {
		u.mustCollect = true
	}
	if p.slot != u.first.slot {
		u.hasSeveralTasks = true
	}
	// Groups come one after another, so only the current group's redirects can come again.
	recent := u.redirects[max(0, len(u.redirects)-2*MaxRoles):]
	if !slices.Contains(recent, redirect) {
		u.redirects = append(u.redirects, redirect)
	}
}

// UnmarkNodeFiles migrates a job of format 1, which marked every path that several tasks name.
func UnmarkNodeFiles(task *pb.Template) {
	for _, process := range Templates(task) {
		for _, redirect := range Redirects(process) {
			if redirect.GetCollected() && staysOnNode(task, process, redirect) {
				redirect.Collected = false
			}
		}
	}
}

// CollectedFiles finds the files that the server writes for the tasks of one job.
type CollectedFiles struct {
	id     uint32
	job    *pb.JobSpec
	layout *Layout
	// recipes has those of each group that has been asked for.
	recipes map[int][]*CommandTemplate
}

// CollectedFile is where one stream of one process goes.
type CollectedFile struct {
	Path string
	*pb.Redirect
	// Member is as in pb.Result.
	Member uint32
	Stream pb.Stream
}

// fileStreams are in the order of Redirects.
var fileStreams = [2]pb.Stream{pb.Stream_STREAM_STDOUT_FILE, pb.Stream_STREAM_STDERR_FILE}

// NewCollectedFiles takes a job and its number.
func NewCollectedFiles(id uint32, job *pb.JobSpec) *CollectedFiles {
	return &CollectedFiles{id, job, NewLayout(job), map[int][]*CommandTemplate{}}
}

// Of lists those of an attempt. parts are its gang's, if it has one.
func (c *CollectedFiles) Of(slot, attempt uint32, parts []*pb.Part) (files []CollectedFile) {
	number := c.layout.Group(slot)
	task := c.job.Groups[number].Template
	if c.recipes[number] == nil {
		c.recipes[number], _ = CommandTemplates(task, c.job.Groups[number].Items)
	}
	values := placeholder.Values{Index: c.layout.OwnIndex(slot), Job: c.id, Attempt: attempt, Row: c.layout.Row(slot)}
	add := func(member uint32, role int) {
		paths := c.recipes[number][role].Files(string(c.job.Directory), values)
		for stream, redirect := range Redirects(Templates(task)[role]) {
			if redirect.GetCollected() {
				files = append(files, CollectedFile{paths[stream], redirect, member, fileStreams[stream]})
			}
		}
	}
	if task.Gang == nil {
		add(0, 0)
		return files
	}
	for member := range gang.Members(parts) {
		values.Gang = gang.PlacedValues(task.Gang, member, len(parts))
		// The user's own mpiexec has no number, and the first member's values.
		if member.Number == 0 && task.Gang.Mpi {
			add(0, member.Role)
		}
		add(uint32(member.Number+1), member.Role)
	}
	return files
}
