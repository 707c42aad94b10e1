package agent

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/node/container"
	"github.com/muster-hpc/muster/internal/node/proc"
)

// contain changes the process into the runtime's, which runs it in the attempt's image. userEnv is its --env.
func (at *attempt) contain(process *proc.Spec, userEnv []string) error {
	a, wanted := at.agent, at.template.Container
	if err := checkFolder(process.Dir); err != nil {
		return err
	}
	record, err := a.scratch.path()
	if err != nil {
		return err
	}
	request := container.Request{
		Image: string(wanted.Image), Pull: wanted.Pull, Name: filepath.Base(a.scratch.root) + "-" + filepath.Base(record),
		Words: process.Args, Dir: filepath.Clean(process.Dir), Env: process.Env, MemoryMiB: process.MemoryLimitMiB, CPUs: process.CPUs,
		GPUs: at.gpuIDs(), GPUVariable: a.share.GPUVariable, KeepsDescriptor: process.Extra != nil,
	}
	// A folder may have a name by chance, so only one that looks like a root counts.
	if path := at.find(request.Image); isFile(path) || isFolder(path+"/bin") || isFolder(path) && container.LooksLocal(request.Image) {
		request.Image, request.Local = path, true
	} else if container.LooksLocal(request.Image) {
		return fmt.Errorf("the image %s does not exist on the node", request.Image)
	}
	folders := []string{at.folder(), request.Dir}
	if at.part != nil {
		folders = append(folders, at.part.folder)
	}
	for _, folder := range folders {
		if folder != "/" && isFolder(folder) {
			request.Mounts = append(request.Mounts, container.Mount{Host: folder, Inside: folder})
		}
	}
	for _, volume := range wanted.Volumes {
		host := at.find(string(volume.Host))
		request.Mounts = append(request.Mounts, container.Mount{Host: host, Inside: string(volume.Inside), ReadOnly: volume.ReadOnly})
	}
	for _, variable := range slices.Concat(a.share.Visibility(at.gpuIDs()), userEnv) {
		if name, _, _ := strings.Cut(variable, "="); !slices.Contains(request.SetByBatchSystem, name) {
			request.SetByBatchSystem = append(request.SetByBatchSystem, name)
		}
	}
	command, err := container.Wrap(request, func(name string) (string, bool) {
		path, err := at.job.programs.find(program{name, at.job.env.Path(), process.Dir})
		return under(process.Dir, path), err == nil
	})
	if err != nil {
		return err
	}
	process.Path, process.Args, process.Env = command.Path, command.Args, command.Env
	if command.Removal == nil {
		return nil
	}
	// The runtime enforces the limit, and its own client is not to count against it.
	process.MemoryLimitMiB = 0
	at.removal = &removal{command.Removal, command.Env, record + removalSuffix}
	return store(at.removal.file, at.removal)
}

// find prefers what has been staged in to what lies in the job's folder.
func (at *attempt) find(path string) string {
	if staged := under(at.folder(), path); isFile(staged) || isFolder(staged) {
		return staged
	}
	return under(at.job.directory, path)
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// removeContainer calls done once the attempt's container is gone.
func (at *attempt) removeContainer(exit proc.Exit, done func()) {
	r := at.removal
	finish := func() {
		_ = os.Remove(r.file)
		done()
	}
	// A runtime that exits by itself has seen its container out.
	if exit.Cause == proc.ByItself && exit.Signal == 0 {
		finish()
		return
	}
	process := &proc.Spec{Path: r.Args[0], Args: r.Args, Env: slices.Clip(r.Env), Dir: "/", TimeLimit: removalTime}
	if _, err := at.agent.supervisor.Start(process, whenEnded(finish)); err != nil {
		finish()
	}
}

// whenEnded is an observer that wants no output.
type whenEnded func()

func (whenEnded) Output(int, []byte) {}
func (whenEnded) Lingering([]string) {}
func (f whenEnded) Ended(proc.Exit)  { f() }
