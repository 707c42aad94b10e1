package test

import (
	"testing"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/test/harness"
)

func gpuUse(u *harness.User, target string) []any {
	task := u.Tasks(target)[0]
	return []any{task.GPUBusy, task.PeakGPUMemoryMiB}
}

func TestGPUUseIsReadForNodesGangsAndSharesOfACard(t *testing.T) {
	u := harness.New(t).WithGPUs()
	u.Muster("up")
	open := u.Gate("gate")
	u.Agent("a", "--cpus", "5")
	u.Muster("submit", "--ranks", "2", "--gpus", "1", "flock", "-s", "gate", "true")
	u.AwaitRunning(1)
	// The process on the card is the task's child.
	const onCard = `sh -c 'echo "$$, {index}00" >>gpu-processes; exec flock -s gate true'; true`
	u.Muster("submit", "--array", "1-2", "--gpus", "0.5", "--shell", onCard)
	u.Muster("submit", "flock", "-s", "gate", "true")
	check := func() {
		u.Equal(gpuUse(u, "1"), []any{new(0.5), new(int64(4096))})
		// The card's own figures are those of both its tasks.
		u.Equal(gpuUse(u, "2.1"), []any{(*float64)(nil), new(int64(100))})
		u.Equal(gpuUse(u, "2.2"), []any{(*float64)(nil), new(int64(200))})
		u.Equal(gpuUse(u, "3"), []any{(*float64)(nil), (*int64)(nil)})
		u.Contains(u.Muster("show", "1"), "50% busy, peak memory 4 GiB")
	}
	u.Await("readings", func() bool { return u.Tasks("1")[0].GPUBusy != nil && u.Tasks("2.2")[0].PeakGPUMemoryMiB != nil })
	check()
	node := harness.List[client.Node](u, "nodes", "-c", "gpu_busy == 0.5 && gpu_memory_used_mib > 8000")[0]
	u.Equal([]any{*node.GPUBusy, *node.GPUMemoryUsedMiB, *node.GPUMemoryMiB}, []any{0.5, int64(8192), int64(48000)})
	open()
	u.Muster("wait", "1", "2", "3")
	u.Muster("down")
	check()
}

func TestADriverThatHangsHoldsUpNoTask(t *testing.T) {
	u := harness.New(t).WithGPUs()
	u.Write("gpu-hangs", "")
	u.Muster("up")
	u.Agent("a")
	u.Equal(u.Muster("run", "--gpus", "1", "printenv", "CUDA_VISIBLE_DEVICES"), "0\n")
	u.Equal(u.Nodes()[0].GPUBusy == nil, true)
}
