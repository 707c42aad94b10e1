package host

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/model/resource"
)

const (
	nvidiaVariable = "CUDA_VISIBLE_DEVICES"
	amdVariable    = "ROCR_VISIBLE_DEVICES"
)

type gpuList struct {
	ids              []string
	variable, source string
}

func (m Machine) gpus(grant resource.Grant) gpuList {
	restricted := grant.By != ""
	var found gpuList
	for _, variable := range resource.GPUVariables {
		value, set := m.LookupEnv(variable)
		restricted = restricted || set
		if ids := splitIDs(value); len(ids) > 0 && (found.ids == nil || variable == amdVariable && m.has("dev/kfd") && !m.has("dev/nvidiactl")) {
			found = gpuList{ids, variable, variable}
		}
	}
	if found.ids != nil {
		return found
	}
	// Where something hands out GPUs and has named none, those in the machine are other people's.
	if restricted {
		return gpuList{variable: nvidiaVariable}
	}
	return askNvidia()
}

func splitIDs(list string) []string {
	var ids []string
	for id := range strings.SplitSeq(list, ",") {
		// These are the usual ways to say "none" (10000 is HTCondor's), and CUDA ignores what follows them.
		if id = strings.TrimSpace(id); slices.Contains([]string{"", "-1", "10000", "none", "void", "NoDevFiles"}, id) {
			break
		}
		if !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	return ids
}

func (m Machine) has(path string) bool {
	_, err := os.Stat(filepath.Join(m.Root, path))
	return err == nil
}

// askNvidia lists UUIDs, since nvidia-smi and CUDA may number the same devices differently.
func askNvidia() gpuList {
	list := gpuList{variable: nvidiaVariable}
	if _, err := exec.LookPath("nvidia-smi"); err != nil {
		return list
	}
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	out, err := exec.CommandContext(ctx, "nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader").Output()
	if err != nil {
		list.source = "nvidia-smi failed: " + err.Error()
		return list
	}
	list.ids, list.source = strings.Fields(string(out)), "nvidia-smi"
	return list
}

// Visibility returns the variables that show a task the given GPUs and no others.
func (s Share) Visibility(ids []string) []string {
	list := strings.Join(ids, ",")
	variables := []string{s.GPUVariable + "=" + list}
	// ROCm applies CUDA's variable on top of its own, so beside another it may only hide everything.
	if s.GPUVariable != nvidiaVariable && list == "" {
		variables = append(variables, nvidiaVariable+"=")
	}
	return variables
}
