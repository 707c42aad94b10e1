package host

import (
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// This returns the machine as this process sees it.
func This() Machine {
	machine := Machine{Root: "/", LookupEnv: os.LookupEnv}
	var mask unix.CPUSet
	// The call fails on a machine with more CPUs than the mask holds.
	count, known := runtime.NumCPU(), unix.SchedGetaffinity(0, &mask) == nil
	if known {
		count = mask.Count()
	}
	for cpu := 0; len(machine.CPUs) < count; cpu++ {
		if !known || mask.IsSet(cpu) {
			machine.CPUs = append(machine.CPUs, cpu)
		}
	}
	return machine
}
