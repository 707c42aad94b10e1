package host

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/model/resource"
)

const (
	nvidiaVariable = "CUDA_VISIBLE_DEVICES"
	amdVariable    = "ROCR_VISIBLE_DEVICES"
)

// noGPU has the usual ways to say "none". 10000 is HTCondor's.
var noGPU = []string{"", "-1", "10000", "none", "void", "NoDevFiles"}

type gpuList struct {
	ids []string
	// variable is the one that names a task's GPUs, and source is where the list has come from.
	variable, source string
}

// gpus takes the first variable that names any, or AMD's on a machine that has only their driver.
func (m Machine) gpus(grant resource.Grant) gpuList {
	restricted := grant.By != ""
	var found gpuList
	for _, variable := range resource.GPUVariables {
		value, set := m.LookupEnv(variable)
		if set {
			restricted = true
		}
		ids := splitIDs(value)
		if len(ids) == 0 {
			continue
		}
		suitsDriver := variable == amdVariable && m.hasOnlyAMD()
		if found.ids == nil || suitsDriver {
			found = gpuList{ids: ids, variable: variable, source: variable}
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

// resize makes the list as long as the user has asked for, with made-up ids if need be.
func (l *gpuList) resize(count int) {
	for i := 0; len(l.ids) < count; i++ {
		if id := strconv.Itoa(i); !slices.Contains(l.ids, id) {
			l.ids = append(l.ids, id)
		}
	}
	l.ids = l.ids[:count]
	l.source = asAskedFor
}

func splitIDs(list string) []string {
	var ids []string
	for id := range strings.SplitSeq(list, ",") {
		id = strings.TrimSpace(id)
		if slices.Contains(noGPU, id) {
			// CUDA ignores what follows.
			break
		}
		if !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	return ids
}

func (m Machine) hasOnlyAMD() bool { return m.has("dev/kfd") && !m.has("dev/nvidiactl") }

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
	list.ids = strings.Fields(string(out))
	list.source = "nvidia-smi"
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
