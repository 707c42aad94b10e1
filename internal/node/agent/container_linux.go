package agent

import (
	"bytes"
	"context"
	"encoding/gob"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/node/container"
	"github.com/muster-hpc/muster/internal/node/proc"
)

// wrapInContainer changes the process into the runtime's, which runs it in the attempt's image. userEnv is its --env.
func (at *attempt) wrapInContainer(process *proc.Spec, userEnv []string) error {
	if err := checkFolder(process.Dir); err != nil {
		return err
	}
	unique, err := at.agent.scratch.newPath()
	if err != nil {
		return err
	}
	request, err := at.containerRequest(process, userEnv)
	if err != nil {
		return err
	}
	request.Name = filepath.Base(filepath.Dir(unique)) + "-" + filepath.Base(unique)
	command, err := container.Wrap(request, func(runtime string) (string, bool) {
		path, err := at.job.programs.find(program{runtime, at.job.env.Path(), process.Dir})
		return under(process.Dir, path), err == nil
	})
	if err != nil {
		return err
	}
	process.Path = command.Path
	process.Args = command.Args
	process.Env = command.Env
	if command.Removal == nil {
		return nil
	}
	// The runtime enforces the limit, and its own client is not to count against it.
	process.MemoryLimitMiB = 0
	at.removal = &containerRemoval{Args: command.Removal, Env: command.Env, file: unique + removalSuffix}
	return at.removal.store()
}

func (at *attempt) containerRequest(process *proc.Spec, userEnv []string) (container.Request, error) {
	share := at.agent.share
	image, isLocal, err := at.findImage()
	if err != nil {
		return container.Request{}, err
	}
	dir := filepath.Clean(process.Dir)
	return container.Request{
		Image:           image,
		Local:           isLocal,
		Pull:            at.template.Container.Pull,
		Words:           process.Args,
		Dir:             dir,
		Mounts:          at.mounts(dir),
		Env:             process.Env,
		Overrides:       variableNames(slices.Concat(share.Visibility(at.gpuIDs()), userEnv)),
		GPUs:            at.gpuIDs(),
		HostWideGPUs:    share.HostWideIDs(at.gpuIDs()),
		GPUVariable:     share.GPUVariable,
		MemoryMiB:       process.MemoryLimitMiB,
		CPUs:            process.CPUs,
		KeepsDescriptor: process.Extra != nil,
		Input:           process.Stdin != nil,
		Terminal:        process.Terminal,
	}, nil
}

// variableNames lists the names in a list of NAME=VALUE, each once.
func variableNames(variables []string) (names []string) {
	for _, variable := range variables {
		name, _, _ := strings.Cut(variable, "=")
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// findImage returns the path of an image that the node has as a file or folder, and else its name.
func (at *attempt) findImage() (image string, isLocal bool, _ error) {
	image = string(at.template.Container.Image)
	path := at.findOnNode(image)
	writtenAsPath := container.LooksLocal(image)
	// A folder may have an image's name by chance, so then only one that looks like a root counts.
	isImageFolder := isFolder(path+"/bin") || writtenAsPath && isFolder(path)
	if isFile(path) || isImageFolder {
		return path, true, nil
	}
	if writtenAsPath {
		return "", false, fmt.Errorf("the image %s does not exist on the node", image)
	}
	return image, false, nil
}

// mounts lists the attempt's folders, each at its own path, and then the user's volumes. dir is where it runs.
func (at *attempt) mounts(dir string) (mounts []container.Mount) {
	folders := []string{at.folder(), dir}
	if at.part != nil {
		folders = append(folders, at.part.folder)
	}
	for _, folder := range folders {
		if folder != "/" && isFolder(folder) {
			mounts = append(mounts, container.Mount{Host: folder, Inside: folder})
		}
	}
	for _, volume := range at.template.Container.Volumes {
		mounts = append(mounts, container.Mount{
			Host:     at.findOnNode(string(volume.Host)),
			Inside:   string(volume.Inside),
			ReadOnly: volume.ReadOnly,
		})
	}
	return mounts
}

// findOnNode prefers what has been staged in to what lies in the job's folder.
func (at *attempt) findOnNode(path string) string {
	if staged := under(at.folder(), path); isFile(staged) || isFolder(staged) {
		return staged
	}
	return under(at.job.directory, path)
}

const (
	removalSuffix = ".removal"
	// removalTimeout bounds a container runtime's command to remove a container.
	removalTimeout = 20 * time.Second
)

// A containerRemoval is the command that ends a container. It is stored in the scratch folder for as long as the
// container may exist, so that the guardian can run it if the agent dies.
type containerRemoval struct {
	Args, Env []string
	file      string
}

func (r *containerRemoval) store() error {
	var data bytes.Buffer
	if err := gob.NewEncoder(&data).Encode(r); err != nil {
		return err
	}
	draft := r.file + ".new"
	if err := os.WriteFile(draft, data.Bytes(), 0o600); err != nil {
		return err
	}
	return os.Rename(draft, r.file)
}

// runStoredRemoval does what it can. No supervisor may be running.
func runStoredRemoval(file string) {
	data, err := os.ReadFile(file)
	if err != nil {
		return
	}
	var r containerRemoval
	if err := gob.NewDecoder(bytes.NewReader(data)).Decode(&r); err != nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), removalTimeout)
	defer cancel()
	command := exec.CommandContext(ctx, r.Args[0], r.Args[1:]...)
	command.Env = r.Env
	_ = command.Run()
}

// removeContainer calls done once the attempt has no container. exit is that of the runtime's command.
func (at *attempt) removeContainer(exit proc.Exit, done func()) {
	r := at.removal
	if r == nil {
		done()
		return
	}
	removed := func() {
		_ = os.Remove(r.file)
		done()
	}
	// A runtime that exits by itself has removed its container.
	if exit.Cause == proc.ByItself && exit.Signal == 0 {
		removed()
		return
	}
	process := &proc.Spec{Path: r.Args[0], Args: r.Args, Env: slices.Clip(r.Env), Dir: "/", TimeLimit: removalTimeout}
	if _, err := at.agent.supervisor.Start(process, whenEnded(removed)); err != nil {
		removed()
	}
}

// whenEnded is a proc.Observer that wants no output.
type whenEnded func()

func (whenEnded) Output(int, []byte) {}
func (whenEnded) Lingering([]string) {}
func (f whenEnded) Ended(proc.Exit)  { f() }
