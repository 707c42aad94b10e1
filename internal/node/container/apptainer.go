package container

import (
	"path/filepath"
	"slices"
	"strings"
)

// apptainer serves Singularity too. Either shares the node's network, devices and variables by itself.
func apptainer(r Request, path string) Command {
	args := append([]string{path, "exec", "--pwd", r.Dir}, mountFlags(r.Mounts)...)
	if len(r.GPUs) > 0 && !r.hasIntel() {
		if r.hasAMD() {
			args = append(args, "--rocm")
		} else {
			args = append(args, "--nv")
		}
	}
	if r.Pull {
		args = append(args, "--disable-cache")
	}
	if !r.Local && !strings.Contains(r.Image, "://") {
		r.Image = "docker://" + r.Image
	}
	prefix := strings.ToUpper(filepath.Base(path))
	// Without this, a shell in the container would evaluate the values of variables.
	env := append(slices.Clip(r.Env), prefix+"_NO_EVAL=1")
	for _, name := range r.Overrides {
		env = append(env, prefix+"ENV_"+name+"="+lookUp(r.Env, name))
	}
	return Command{Path: path, Args: slices.Concat(args, []string{r.Image}, r.Words), Env: env}
}
