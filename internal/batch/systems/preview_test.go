package systems

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/batch"
	"github.com/muster-hpc/muster/internal/model/pb"
)

func TestWhatFollowsTheDashes(t *testing.T) {
	for _, c := range []struct{ system, native, want string }{
		{"gridengine", "-q highmem.q", "-pe smp 2 -l mem_free=4096M"},
		{"gridengine", "-pe threads 8", "/bin/sh -l mem_free=1024M -pe threads 8"},
		{"gridengine", "-l h_vmem=5G", "-pe smp 2 -l h_vmem=5G"},
		{"gridengine", "-l h_rt=60", "use the pool's --time"},
		{"pbs", "-q main", "select=1:ncpus=2:mem=8192mb -q main"},
		{"pbs", "-l select=1:model=a", "/dev/null -l select=1:model=a"},
		{"pbs", "-W block=true", "must not wait"},
		{"flux", "-q debug", "--nslots=1 --cores-per-slot=2 -q debug"},
		{"flux", "-t1h", "use the pool's --time"},
		{"flux", "--gpus-per-slot=1", "use the pool's --gpus"},
		{"lsf", "-q long", "-n 2 -R 'span[ptile=2]' -R 'rusage[mem=8192MB/host]' -M 8192MB -env none -q long"},
		{"lsf", "-R span[hosts=1] -R rusage[mem=4] -M 4 -env all", "-n 2 -R 'span[hosts=1]' -R 'rusage[mem=4]' -M 4 -env"},
		{"lsf", "-gpu num=1:gmem=4G", "rusage[mem=8192MB/host]"},
		{"lsf", "-W 60", "use the pool's --time"},
		{"lsf", "-We 60", "-env none -We 60"},
		{"lsf", "-Is", "must not wait"},
		{"cobalt", "-t60", "use the pool's --time"},
		{"htcondor", "RequestCpus=4", "use the pool's --cpus"},
		{"htcondor", "-append", "lines of a submit file"},
		{"ssh", "-p 22", "needs its hosts"},
		{"ssh", "a;b", `"a;b" is not a host`},
		{"ssh", "-f a", "-f cannot be given"},
		{"ssh", "-Ci key -p22 a,b", "ssh -Ci key -p22 -T"},
		{"kubernetes", "-n lab", "needs an image"},
		{"kubernetes", "--image=a --token=b", "others could read it"},
		{"kubernetes", "--image a -n lab", "kubectl -n=lab create"},
	} {
		pool := &pb.PoolSpec{
			Name: "p", System: c.system, Nodes: 1, MaxPilots: 1, TimeLimit: int64(time.Hour),
			Resources:       &pb.Resources{MilliCpus: 2000, MemoryMib: 8192},
			NativeArguments: text.Bytes(strings.Fields(c.native)),
		}
		system, _, err := CheckPool(pool)
		got := fmt.Sprint(err)
		if err == nil {
			got = system.Preview(batch.Launch{Pool: pool, Tag: "tag", Files: batch.Files{Log: "/w/1.log"}})
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s -- %s: no %q in %s", c.system, c.native, c.want, got)
		}
	}
}
