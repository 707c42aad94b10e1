package resource

import "slices"

// Grant is what a batch system, or an enclosing task, gives on this node. Zero means that it does not say.
type Grant struct {
	// By completes "granted by ...".
	By                   string
	MilliCPUs, MemoryMiB int64
}

// GPUVariables name the GPUs that a process may use. A batch system may set several; the first that is set counts,
// unless the machine has AMD's driver.
var GPUVariables = []string{"CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ZE_AFFINITY_MASK"}

// IsGPUVariable reports whether a variable selects GPUs, and so means nothing on another node.
func IsGPUVariable(name string) bool {
	return slices.Contains(GPUVariables, name) || name == "GPU_DEVICE_ORDINAL"
}
