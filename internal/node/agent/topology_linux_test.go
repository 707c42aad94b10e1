package agent

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"
	"time"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/node/host"
)

func TestAPinnedTaskGetsTheGPUNextToItsCPU(t *testing.T) {
	cpus := host.This().CPUs
	if len(cpus) < 2 {
		t.Skip("two domains need two CPUs")
	}
	const answer = `echo "GPU-a, 00000000:1A:00.0, [N/A], T4"; echo "GPU-b, 00000000:AF:00.0, [N/A], T4"`
	for name, test := range map[string]struct {
		nvidiaSMI string
		maxWait   time.Duration
		wantGPU   int
	}{
		"nvidia-smi answers": {answer, time.Hour, 1},
		"nvidia-smi fails":   {answer + "; exit 15", time.Hour, 0},
		"nvidia-smi hangs":   {"exec sleep 60", time.Millisecond, 0},
	} {
		t.Run(name, func(t *testing.T) {
			bin := t.TempDir()
			check(t, os.WriteFile(filepath.Join(bin, "nvidia-smi"), []byte("#!/bin/sh\n"+test.nvidiaSMI), 0o700))
			t.Setenv("PATH", bin+":"+os.Getenv("PATH"))

			a := newTestAgent(t)
			a.share.CPUs = cpus[:2]
			a.share.GPUs = []string{"0", "1"}
			a.share.Resources.MilliGPUs = 2000
			a.queue = a.newQueue()
			a.topology.maxWait = test.maxWait
			a.topology.root = fstest.MapFS{
				"sys/devices/system/node/node0/cpulist":      {Data: fmt.Appendln(nil, cpus[0])},
				"sys/devices/system/node/node1/cpulist":      {Data: fmt.Appendln(nil, cpus[1])},
				"sys/bus/pci/devices/0000:1a:00.0/numa_node": {Data: []byte("1\n")},
				"sys/bus/pci/devices/0000:af:00.0/numa_node": {Data: []byte("0\n")},
			}
			const show = `echo $CUDA_VISIBLE_DEVICES $(grep Cpus_allowed_list /proc/self/status | cut -f2)`
			a.handleOrder(&pb.Order{Kind: &pb.Order_Assign{Assign: &pb.Assignment{
				Job: 1,
				Template: &pb.Template{
					Command: text.Bytes([]string{"sh", "-c", show}),
					Needs:   &pb.Resources{MilliCpus: 1000, MilliGpus: 1000},
					Pin:     true,
				},
				Runs: []*pb.TaskRun{{Count: 1, Attempt: 1}},
			}}})

			server := runLoop(t, a)
			for len(server.results) == 0 {
				server.receive()
			}
			expect(t, "GPU and CPU", server.output[0], fmt.Sprintln(test.wantGPU, cpus[0]))
		})
	}
}
