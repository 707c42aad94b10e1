package htcondor

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/batch"
	"github.com/muster-hpc/muster/internal/model/resource"
)

const machineAd = "_CONDOR_MACHINE_AD"

// jobVariablePrefixes leave the rest of _CONDOR_* alone: those are settings.
var jobVariablePrefixes = []string{
	machineAd, "_CONDOR_JOB_AD", "_CONDOR_JOB_IWD", "_CONDOR_JOB_PIDS", "_CONDOR_SCRATCH_DIR", "_CONDOR_ANCESTOR_",
	"_CONDOR_CHIRP_CONFIG", "_CONDOR_Assigned",
}

func (System) Scope(name string) batch.Scope {
	if batch.HasPrefix(name, jobVariablePrefixes...) || name == "_CONDOR_SLOT" {
		return batch.OfAllocation
	}
	return batch.Unrelated
}

// SetByBatchSystem finds the thread counts, which HTCondor sets to the slot's CPUs.
func (System) SetByBatchSystem(env map[string]string) []string {
	if env[machineAd] == "" {
		return nil
	}
	var names []string
	for name, value := range env {
		isThreadCount := strings.Contains(name, "_THREAD") || name == "GOMAXPROCS" || name == "CUBACORES"
		if isThreadCount && value == env["GOMAXPROCS"] {
			names = append(names, name)
		}
	}
	return names
}

type allocation struct{}

func (System) Current() batch.Allocation {
	if os.Getenv(machineAd) != "" {
		return allocation{}
	}
	return nil
}

// readNumbers returns the whole numbers in the ad that a variable leads to.
func readNumbers(variable string) map[string]int64 {
	data, _ := os.ReadFile(os.Getenv(variable))
	numbers := map[string]int64{}
	for line := range strings.Lines(string(data)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), " = ")
		if number, err := strconv.ParseInt(value, 10, 64); err == nil {
			numbers[name] = number
		}
	}
	return numbers
}

func (allocation) System() string      { return System{}.Name() }
func (allocation) Nodes() (int, error) { return 1, nil }

func (allocation) ID() string {
	job := readNumbers("_CONDOR_JOB_AD")
	return fmt.Sprintf("%d.%d", job["ClusterId"], job["ProcId"])
}

func (allocation) Spread(_ context.Context, words []string) ([]batch.Launcher, error) {
	return []batch.Launcher{batch.Directly(words)}, nil
}

// Here knows the end of a slot that is a glidein's.
func (allocation) Here(context.Context) (batch.Part, bool) {
	slot := readNumbers(machineAd)
	grant := resource.Grant{By: title, MilliCPUs: slot["Cpus"] * units.Milli, MemoryMiB: slot["Memory"]}
	part := batch.Part{Grant: grant}
	if ends := slot["GLIDEIN_ToDie"]; ends > 0 {
		part.Ends = time.Unix(ends, 0)
	}
	return part, true
}
