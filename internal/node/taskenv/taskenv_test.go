package taskenv

import (
	"maps"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestLayers(t *testing.T) {
	scratch := t.TempDir()
	site := Site{
		Host:        "node7",
		BeforeSetup: Variables{"PATH": "/bin", "PROXY": "on", "LOGIN": "node's", "SLURM_PROCID": "1"},
		Agent: Variables{
			"PATH": "/opt/cuda/bin:/bin", "CUDA_PATH": "/opt/cuda", "LD_LIBRARY_PATH": "/opt/cuda/lib",
			"LOGIN": "node's", "TMPDIR": scratch, "SLURM_JOB_ID": "2", "SLURM_PROCID": "1",
		},
	}
	base := site.Base([]string{
		"PATH=/mine:/bin", "CUDA_PATH=/old", "LD_LIBRARY_PATH=/mine/lib", "PROXY=on", "LOGIN=mine", "A=submitted",
		"HOSTNAME=login1", "TMPDIR=/tmp", "XDG_RUNTIME_DIR=/no/such/folder",
		"SLURM_JOB_ID=1", "SLURM_NTASKS=4", "SLURM_CONF=/c",
		"RANK=3", "MUSTER_ITEM=outer", "OMP_NUM_THREADS=8", "MUSTER_CHOSEN=OMP_NUM_THREADS=8", "ROCR_VISIBLE_DEVICES=1",
	})
	env, path := base.Task(Layers{
		MilliCPUs: 2500,
		Own:       []string{"MUSTER_INDEX=5", "B=muster's"},
		User:      []string{"A=given", "B=given"},
	})
	want := Variables{
		"PATH": "/opt/cuda/bin:/mine:/bin", "CUDA_PATH": "/opt/cuda", "LD_LIBRARY_PATH": "/opt/cuda/lib:/mine/lib",
		"LOGIN": "mine", "A": "given", "B": "given",
		"HOSTNAME": "node7", "TMPDIR": scratch, "SLURM_JOB_ID": "2", "SLURM_CONF": "/c",
		"MUSTER_INDEX": "5", "MUSTER_CPUS": "2.5", "OMP_NUM_THREADS": "2", "MUSTER_CHOSEN": "OMP_NUM_THREADS=2",
	}
	want["MUSTER_CHOSEN"] += " " + strings.Join(mpiOnThisNode, " ")
	maps.Copy(want, Parse(mpiOnThisNode))
	if difference := cmp.Diff(want, Parse(env)); difference != "" {
		t.Error(difference)
	}
	if len(env) != len(want) {
		t.Errorf("a variable is set twice in %q", env)
	}
	if path != want["PATH"] {
		t.Errorf("the path is %s", path)
	}
}
