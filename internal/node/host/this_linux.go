package host

import (
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// This returns the machine as this process sees it.
func This() Machine {
	return Machine{Root: "/", CPUs: allowedCPUs(), LookupEnv: os.LookupEnv, Access: access}
}

// access obeys a device cgroup as open does, and does not wake the device.
func access(path string) error { return unix.Access(path, unix.R_OK|unix.W_OK) }

func allowedCPUs() (cpus []int) {
	var mask unix.CPUSet
	if err := unix.SchedGetaffinity(0, &mask); err != nil {
		// The machine has more CPUs than the mask holds.
		for cpu := range runtime.NumCPU() {
			cpus = append(cpus, cpu)
		}
		return cpus
	}
	for cpu := 0; len(cpus) < mask.Count(); cpu++ {
		if mask.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return cpus
}
