package spec

import (
	"fmt"
	"iter"
	"path/filepath"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/model/gang"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/placeholder"
)

// mostListed bounds the processes of one array whose paths are compared.
const mostListed = 1_000_000

// A process is a task, or one member of a gang.
type process struct {
	slot       uint32
	role, rank int
}

// processes yields those of a group, with their values. If a few are enough it takes only an array's first two tasks, which
// show whether its paths differ.
func processes(layout *Layout, number int, fewAreEnough bool) iter.Seq2[process, placeholder.Values] {
	group, span := layout.groups[number], layout.Span(number)
	task, members := group.Template, 0
	for role := range Templates(task) {
		members += Ranks(task, role)
	}
	if group.Items == nil && (fewAreEnough && members == 1 || span.Len()*members > mostListed) {
		span.End = min(span.End, span.Start+2)
	}
	return func(yield func(process, placeholder.Values) bool) {
		for slot := span.Start; slot < span.End; slot++ {
			for role := range Templates(task) {
				for rank := range Ranks(task, role) {
					values := placeholder.Values{
						Index: layout.OwnIndex(slot), Attempt: 1, Row: layout.Row(slot), Gang: gang.UnplacedValues(task.Gang, role, rank),
					}
					if !yield(process{slot, role, rank}, values) {
						return
					}
				}
			}
		}
	}
}

func groupsWith(job *pb.JobSpec, has func(*pb.Template) bool) (numbers []int) {
	for number, group := range job.Groups {
		if has(group.Template) {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

func under(folder, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(folder, path)
}

// Redirects returns a process's --stdout and --stderr, each of which may be nil.
func Redirects(t *pb.Template) [2]*pb.Redirect { return [2]*pb.Redirect{t.Stdout, t.Stderr} }

// Files returns where a process's Redirects lead, from the job's folder.
func (r *Recipe) Files(folder string, values placeholder.Values) [2]string {
	folder = under(folder, r.cwd.Fill(values))
	return [2]string{under(folder, r.stdout.Fill(values)), under(folder, r.stderr.Fill(values))}
}

func hasRedirect(task *pb.Template, is func(*pb.Redirect) bool) bool {
	if task.Gang == nil {
		return is(task.Stdout) || is(task.Stderr)
	}
	return slices.ContainsFunc(task.Gang.Roles, func(role *pb.Role) bool { return hasRedirect(role.Template, is) })
}

func writesFiles(task *pb.Template) bool {
	return hasRedirect(task, func(r *pb.Redirect) bool { return r != nil })
}

// WritesOnNode reports whether a task's node opens any of its files.
func WritesOnNode(task *pb.Template) bool {
	return hasRedirect(task, func(r *pb.Redirect) bool { return r != nil && !r.Collected && !IsDevice(string(r.Path)) })
}

// Collects reports whether the server writes any of a task's files.
func Collects(task *pb.Template) bool { return hasRedirect(task, (*pb.Redirect).GetCollected) }

// CollectsLive reports whether it does so while the task runs.
func CollectsLive(task *pb.Template) bool { return hasRedirect(task, (*pb.Redirect).GetLive) }

// IsDevice reports whether a path is one that only the task's own node can open, and that nobody may replace.
func IsDevice(path string) bool {
	return strings.HasPrefix(path, "/dev/") && !strings.HasPrefix(path, "/dev/shm/") || strings.HasPrefix(path, "/proc/")
}

func inSandbox(task, process *pb.Template, redirect *pb.Redirect) bool {
	return Stages(task) && !filepath.IsAbs(string(redirect.Path)) && !filepath.IsAbs(string(process.Cwd))
}

// staysOnNode is true of a device, and of a file in the sandbox that --stage-out carries.
func staysOnNode(task, process *pb.Template, redirect *pb.Redirect) bool {
	carries := func(transfer *pb.Transfer) bool {
		inside, _ := filepath.Rel(string(transfer.Source), filepath.Join(string(process.Cwd), string(redirect.Path)))
		return filepath.IsLocal(inside)
	}
	return IsDevice(string(redirect.Path)) || inSandbox(task, process, redirect) && slices.ContainsFunc(task.StageOut, carries)
}

// fileUse is who writes to one path.
type fileUse struct {
	first                   process
	redirects               []*pb.Redirect
	isCollected, hasSeveral bool
}

// MarkCollectedFiles has the server write each --stdout or --stderr file that several processes share, and each that would be
// removed with its sandbox. Other files are written on their node. Unless fresh is set, a file of several tasks keeps
// what it holds. Marks that are there already stay.
func MarkCollectedFiles(job *pb.JobSpec, fresh bool) {
	layout, uses := NewLayout(job), map[string]*fileUse{}
	numbers := groupsWith(job, writesFiles)
	for _, number := range numbers {
		task := job.Groups[number].Template
		recipes, _ := Recipes(task, job.Groups[number].Items)
		templates := Templates(task)
		for p, values := range processes(layout, number, len(numbers) == 1) {
			for stream, path := range recipes[p.role].Files(string(job.Directory), values) {
				redirect := Redirects(templates[p.role])[stream]
				if redirect == nil || staysOnNode(task, templates[p.role], redirect) {
					continue
				}
				if uses[path] == nil {
					uses[path] = &fileUse{first: p}
				}
				uses[path].add(p, redirect, inSandbox(task, templates[p.role], redirect))
			}
		}
	}
	collected, notLive := map[*pb.Redirect]bool{}, map[*pb.Redirect]bool{}
	for _, use := range uses {
		for _, redirect := range use.redirects {
			collected[redirect] = collected[redirect] || use.isCollected
			notLive[redirect] = notLive[redirect] || use.hasSeveral
		}
	}
	for redirect, isCollected := range collected {
		if isCollected && !redirect.Collected {
			redirect.Collected, redirect.Fresh = true, fresh || !notLive[redirect]
		}
		redirect.Live = redirect.Collected && !notLive[redirect]
	}
}

func (u *fileUse) add(p process, redirect *pb.Redirect, inSandbox bool) {
	u.isCollected = u.isCollected || inSandbox || p != u.first
	u.hasSeveral = u.hasSeveral || p.slot != u.first.slot
	if n := len(u.redirects); !slices.Contains(u.redirects[max(0, n-2*MaxRoles):], redirect) {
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

func checkRedirects(group *pb.Group) error {
	task := group.Template
	for _, process := range Templates(task) {
		for _, redirect := range Redirects(process) {
			path := string(redirect.GetPath())
			if path == "/dev/stdout" || path == "/dev/stderr" || strings.HasPrefix(path, "/dev/fd/") {
				return fmt.Errorf("%s would be the agent's, not the task's: give --stdout and --stderr the same file, or use --shell with 2>&1", path)
			}
			for _, name := range placeholder.Mentioned(path) {
				if task.Gang != nil && gang.IsAddress(name) {
					return fmt.Errorf("{%s} cannot be part of a file's name: use {role}, {rank} or {node_rank}", name)
				}
			}
		}
	}
	return nil
}

// CollectedFiles finds the files that the server writes for the tasks of one job.
type CollectedFiles struct {
	id      uint32
	job     *pb.JobSpec
	layout  *Layout
	recipes map[int][]*Recipe
}

// CollectedFile is where one stream of one process goes.
type CollectedFile struct {
	Path string
	*pb.Redirect
	// Member is as in pb.Result.
	Member uint32
	Stream pb.Stream
}

// NewCollectedFiles takes a job and its number.
func NewCollectedFiles(id uint32, job *pb.JobSpec) *CollectedFiles {
	return &CollectedFiles{id, job, NewLayout(job), map[int][]*Recipe{}}
}

// Of lists those of an attempt. parts are its gang's, if it has one.
func (c *CollectedFiles) Of(slot, attempt uint32, parts []*pb.Part) (files []CollectedFile) {
	number := c.layout.Group(slot)
	task := c.job.Groups[number].Template
	if c.recipes[number] == nil {
		c.recipes[number], _ = Recipes(task, c.job.Groups[number].Items)
	}
	values := placeholder.Values{Index: c.layout.OwnIndex(slot), Job: c.id, Attempt: attempt, Row: c.layout.Row(slot)}
	add := func(member uint32, role int) {
		paths := c.recipes[number][role].Files(string(c.job.Directory), values)
		for stream, redirect := range Redirects(Templates(task)[role]) {
			if redirect.GetCollected() {
				files = append(files, CollectedFile{paths[stream], redirect, member, pb.Stream_STREAM_STDOUT_FILE + pb.Stream(stream)})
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

// FirstFiles lists the chosen --stdout and --stderr files of each group's first process, for the job of that number.
func FirstFiles(id uint32, job *pb.JobSpec, chosen func(*pb.Redirect) bool) (paths []string) {
	numbers := groupsWith(job, writesFiles)
	if len(numbers) == 0 {
		return nil
	}
	layout := NewLayout(job)
	for _, number := range numbers {
		task := job.Groups[number].Template
		recipes, err := Recipes(task, job.Groups[number].Items)
		if err != nil {
			continue
		}
		for p, values := range processes(layout, number, true) {
			values.Job = id
			process := Templates(task)[p.role]
			for stream, path := range recipes[p.role].Files(string(job.Directory), values) {
				if redirect := Redirects(process)[stream]; chosen(redirect) && !staysOnNode(task, process, redirect) {
					paths = append(paths, path)
				}
			}
			break
		}
	}
	return paths
}
