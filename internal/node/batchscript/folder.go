package batchscript

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/batch"
	"github.com/muster-hpc/muster/internal/batch/systems"
)

// Commands are those of Slurm's that muster has look-alikes of.
var Commands = []string{"sbatch", "squeue", "scancel", "sacct", "srun", "sinfo", "scontrol", "sacctmgr", "sshare"}

const (
	folderName    = "muster-as-slurm"
	workspaceLink = "workspace"
	jobFile       = "job.json"
)

// A Folder has a link to muster for each of the Commands, and one to the workspace that they are for. So they work
// whatever a tool does to their variables. A job's also says what the job has.
type Folder string

// NewFolder makes one in a private folder.
func NewFolder(parent, workspace string) (Folder, error) {
	f := Folder(filepath.Join(parent, folderName))
	binary, err := os.Executable()
	if err != nil {
		return "", err
	}
	if err := os.Mkdir(string(f), 0o700); err != nil {
		return "", err
	}
	for _, name := range Commands {
		if err := os.Symlink(binary, f.File(name)); err != nil {
			return "", err
		}
	}
	return f, os.Symlink(workspace, f.File(workspaceLink))
}

func isFolder(path string) bool { return filepath.Base(path) == folderName }

// FindFolder returns the one that this program was called through, or else the first on PATH, or "".
func FindFolder(program string) Folder {
	candidates := append([]string{filepath.Dir(program)}, filepath.SplitList(os.Getenv("PATH"))...)
	for _, path := range candidates {
		if isFolder(path) && Folder(path).Workspace() != "" {
			return Folder(path)
		}
	}
	return ""
}

// File returns the path of one in it.
func (f Folder) File(name string) string { return filepath.Join(string(f), name) }

// Workspace is "" for a folder that does not exist.
func (f Folder) Workspace() string {
	if f == "" {
		return ""
	}
	path, _ := os.Readlink(f.File(workspaceLink))
	return path
}

// FirstOn returns a PATH that has this folder in front, and no other of its kind.
func (f Folder) FirstOn(path string) string {
	return strings.TrimSuffix(string(f)+":"+WithoutFolders(path), ":")
}

// WithoutFolders returns a PATH that leads to the real Slurm.
func WithoutFolders(path string) string {
	return strings.Join(slices.DeleteFunc(filepath.SplitList(path), isFolder), ":")
}

// Leave makes this process see the real Slurm, and not take a script's job for one of that.
func (f Folder) Leave() {
	if f == "" {
		return
	}
	_ = os.Setenv("PATH", WithoutFolders(os.Getenv("PATH")))
	if f.Job() == nil {
		return
	}
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); systems.Scope(name) != batch.Unrelated {
			_ = os.Unsetenv(name)
		}
	}
}

// Job returns nil outside one.
func (f Folder) Job() *Job {
	job := &Job{}
	if data, err := os.ReadFile(f.File(jobFile)); f == "" || err != nil || json.Unmarshal(data, job) != nil {
		return nil
	}
	return job
}

func (f Folder) setJob(job *Job) error {
	data, err := json.Marshal(job)
	if err != nil {
		return err
	}
	return os.WriteFile(f.File(jobFile), data, 0o600)
}
