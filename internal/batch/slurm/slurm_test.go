package slurm

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/batch"
	"github.com/muster-hpc/muster/internal/model/pb"
)

func TestThePoolsGPUsAndTheUsersArguments(t *testing.T) {
	for given, want := range map[string]string{
		"-p a":                      "--gres=gpu:2 -p a",
		"--gres tmp:9G":             "--gres=gpu:2,tmp:9G",
		"--gres=gpu:a100,tmp:9G":    "--gres=gpu:a100:2,tmp:9G",
		"--gres=gpu:a100:2":         "--gres=gpu:a100:2",
		"--gres=gpu:a:1,gpu:b:1":    "--gres=gpu:a:1,gpu:b:1",
		"--gpus-per-node=a100:2":    "--gpus-per-node=a100:2",
		"--gres=none -p whole":      "-p whole",
		"--gres-flags=enforce-bind": "--gres=gpu:2 --gres-flags=enforce-bind",
		"--gres=gpu:4":              "--gres=gpu:4 and --gpus 2 disagree: leave out one of the numbers",
	} {
		pool := &pb.PoolSpec{Resources: &pb.Resources{MilliGpus: 2000}, NativeArguments: text.Bytes(strings.Fields(given))}
		arguments, err := withGPUs(pool)
		got := strings.Join(arguments, " ")
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%s gave %s, not %s", given, got, want)
		}
	}
}

func TestUnevenNodesGetTheirOwnMemoryAndGPUs(t *testing.T) {
	var given terms
	given.complete("JobId=1 NumNodes=5 Nodes=r[1-2]n[09-10] CPU_IDs=0-3,8 Mem=4000 GRES=gpu(CNT:1) "+
		"Nodes=big CPU_IDs=0 Mem=900 GRES=gpu:a:1(IDX:0),gpu:b:2(IDX:1,3) MinMemoryCPU=1G TresPerTask=gres/gpu=1", time.Now())
	t.Setenv(termsVariable, given.encode())
	passed, _ := givenTerms()
	got := []any{passed.memoryOf("r2n09", 5, 1), passed.memoryOf("big", 1, 3), passed.memoryOf("r2n9", 2, 0),
		given.steps(5)}
	want := []any{int64(4000), int64(900), int64(2048), [][]string{
		{"--nodes=4", "--ntasks=4", "--nodelist=r[1-2]n[09-10]", "--gres=gpu:1", "--gpu-bind=none"},
		{"--nodes=1", "--ntasks=1", "--nodelist=big", "--gpus=3", "--gpu-bind=none"},
	}}
	if difference := cmp.Diff(want, got); difference != "" {
		t.Error(difference)
	}
}

func TestOnlyAPilotThatCannotStartAnywhereIsHopeless(t *testing.T) {
	for _, c := range []struct {
		reason, partitions string
		want               batch.State
	}{
		{"PartitionTimeLimit", "short", batch.Failed},
		{"PartitionTimeLimit", "short,long", batch.Queued},
		{"InvalidAccount", "short", batch.Queued},
	} {
		if got := statusOf("1", "PENDING", c.reason, c.partitions).State; got != c.want {
			t.Errorf("%s in %s is state %d, not %d", c.reason, c.partitions, got, c.want)
		}
	}
}
