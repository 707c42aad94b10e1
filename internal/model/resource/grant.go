package resource

import "slices"

// Grant is what a batch system, or an enclosing task, gives on this node. Zero means that it does not say.
type Grant struct {
	// By completes "granted by ...".
	By                   string
	MilliCPUs, MemoryMiB int64
	// GPUs counts devices that are granted, whether or not a variable names them.
	GPUs int
	// SharesHost is set if others use the host too, even though the grant may cover all its CPUs.
	SharesHost bool
}

// GPUVariables name the GPUs that a process may use. A batch system may set several; the first that is set counts,
// unless the machine has AMD's driver.
var GPUVariables = []string{"CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ZE_AFFINITY_MASK"}

// NoSuchGPU is an index that says "none" in one of GPUVariables, as HTCondor does.
const NoSuchGPU = "10000"

// GPUMapVariables hold what Grid Engine has granted of a resource, under the names that sites give their GPUs.
var GPUMapVariables = []string{"SGE_HGR_gpu", "SGE_HGR_gpus", "SGE_HGR_GPU", "SGE_HGR_gpu_card", "SGE_HGR_cuda"}

// IsGPUVariable reports whether a variable selects GPUs, and so means nothing on another node.
func IsGPUVariable(name string) bool {
	return slices.Contains(GPUVariables, name) || slices.Contains(GPUMapVariables, name) || name == "GPU_DEVICE_ORDINAL"
}
