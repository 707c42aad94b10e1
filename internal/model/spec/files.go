package spec

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/model/gang"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/placeholder"
)

// under resolves a path from a folder.
func under(folder, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(folder, path)
}

// Redirects returns a process's --stdout and --stderr, each of which may be nil.
func Redirects(t *pb.Template) [2]*pb.Redirect { return [2]*pb.Redirect{t.Stdout, t.Stderr} }

// Files returns where a process's Redirects lead, from the job's folder.
func (r *CommandTemplate) Files(folder string, values placeholder.Values) [2]string {
	folder = under(folder, r.cwd.Fill(values))
	return [2]string{under(folder, r.stdout.Fill(values)), under(folder, r.stderr.Fill(values))}
}

// hasRedirect reports whether is holds of any process's Redirects. It is also called with nil.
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
func WritesOnNode(task *pb.Template) bool { return hasRedirect(task, isFileOnNode) }

func isFileOnNode(r *pb.Redirect) bool { return r != nil && !r.Collected && !IsDevice(string(r.Path)) }

// IsDevice reports whether a path is one that only the task's own node can open, and that nobody may replace.
func IsDevice(path string) bool {
	isUnderDev := strings.HasPrefix(path, "/dev/") && !strings.HasPrefix(path, "/dev/shm/")
	return isUnderDev || strings.HasPrefix(path, "/proc/")
}

func inSandbox(task, process *pb.Template, redirect *pb.Redirect) bool {
	isRelative := !filepath.IsAbs(string(redirect.Path)) && !filepath.IsAbs(string(process.Cwd))
	return HasSandbox(task) && isRelative
}

// staysOnNode is true of a device, and of a file in the sandbox that --stage-out carries.
func staysOnNode(task, process *pb.Template, redirect *pb.Redirect) bool {
	if IsDevice(string(redirect.Path)) {
		return true
	}
	asPath := func(written []byte) string { return placeholder.HideSlashes(string(written)) }
	carries := func(transfer *pb.Transfer) bool {
		inside, _ := filepath.Rel(asPath(transfer.Source), filepath.Join(asPath(process.Cwd), asPath(redirect.Path)))
		return filepath.IsLocal(inside)
	}
	return inSandbox(task, process, redirect) && slices.ContainsFunc(task.StageOut, carries)
}

func isOwnDescriptor(path string) bool {
	return path == "/dev/stdout" || path == "/dev/stderr" || strings.HasPrefix(path, "/dev/fd/")
}

func checkRedirects(task *pb.Template) error {
	for _, process := range Templates(task) {
		for _, redirect := range Redirects(process) {
			path := string(redirect.GetPath())
			if isOwnDescriptor(path) {
				return fmt.Errorf("%s would be the agent's, not the task's: "+
					"give --stdout and --stderr the same file, or use --shell with 2>&1", path)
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

// FirstFiles lists the chosen --stdout and --stderr files of each group's first process, for the job of that number.
func FirstFiles(id uint32, job *pb.JobSpec, chosen func(*pb.Redirect) bool) (paths []string) {
	numbers := groupsWith(job, writesFiles)
	if len(numbers) == 0 {
		return nil
	}
	layout := NewLayout(job)
	for _, number := range numbers {
		task := job.Groups[number].Template
		recipes, err := CommandTemplates(task, job.Groups[number].Items)
		if err != nil {
			continue
		}
		for p, values := range processesIn(layout, number, layout.Span(number)) {
			values.Job = id
			process := Templates(task)[p.role]
			for stream, path := range recipes[p.role].Files(string(job.Directory), values) {
				redirect := Redirects(process)[stream]
				if chosen(redirect) && !staysOnNode(task, process, redirect) {
					paths = append(paths, path)
				}
			}
			break
		}
	}
	return paths
}
