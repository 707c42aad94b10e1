package slurm

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/batch"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// takeOption returns the value that sbatch would take for an option, which is its last, and the other arguments.
func takeOption(arguments []string, short, long string) (value string, others []string) {
	for i := 0; i < len(arguments); i++ {
		switch argument := arguments[i]; {
		case (argument == long || short != "" && argument == short) && i+1 < len(arguments):
			i++
			value = arguments[i]
		case strings.HasPrefix(argument, long+"="):
			value = argument[len(long)+1:]
		case short != "" && strings.HasPrefix(argument, short):
			value = argument[len(short):]
		default:
			others = append(others, argument)
		}
	}
	return value, others
}

// clustersOf names those that a pool submits to, or is "" for the one that this host belongs to.
func clustersOf(pool *pb.PoolSpec) string {
	named, _ := takeOption(text.Strings(pool.GetNativeArguments()), "-M", "--clusters")
	return cmp.Or(named, os.Getenv("SBATCH_CLUSTERS"), os.Getenv("SLURM_CLUSTERS"))
}

// noGres, as the user's --gres, says that nodes have their GPUs without being asked. Such sites refuse any --gres.
const noGres = "none"

func statesGPUsOnly(pool *pb.PoolSpec) bool {
	gres, _ := takeOption(text.Strings(pool.NativeArguments), "", "--gres")
	return gres == noGres
}

// withGPUs returns the pool's own arguments, with its GPUs in their --gres, since sbatch takes only one.
func withGPUs(pool *pb.PoolSpec) ([]string, error) {
	gres, others := takeOption(text.Strings(pool.NativeArguments), "", "--gres")
	gpus := int(pool.Resources.GetMilliGpus() / units.Milli)
	requests := strings.FieldsFunc(gres, func(r rune) bool { return r == ',' })
	isForGPUs := func(request string) bool { return strings.Split(strings.TrimPrefix(request, "gres/"), ":")[0] == "gpu" }
	asksItself := func(argument string) bool { return batch.HasPrefix(argument, "-G", "--gpus") }
	own := slices.IndexFunc(requests, isForGPUs)
	switch {
	case gres == noGres:
		return others, nil
	case gpus == 0 || slices.ContainsFunc(others, asksItself):
	case own < 0:
		requests = slices.Insert(requests, 0, fmt.Sprint("gpu:", gpus))
	case slices.ContainsFunc(requests[own+1:], isForGPUs):
		// Only the user knows how many of each model.
	default:
		count, err := strconv.Atoi(requests[own][strings.LastIndex(requests[own], ":")+1:])
		if err != nil {
			requests[own] += fmt.Sprint(":", gpus)
		} else if count != gpus {
			return nil, fmt.Errorf("--gres=%s and --gpus %d disagree: leave out one of the numbers", gres, gpus)
		}
	}
	if len(requests) == 0 {
		return others, nil
	}
	return slices.Insert(others, 0, "--gres="+strings.Join(requests, ",")), nil
}
