//go:build lab

package lab

import (
	"os"
	"testing"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/test/harness"
)

// withTwoGPUs gives node1 a stand-in for nvidia-smi, and shows it the eight CPUs that it claims to have.
func withTwoGPUs(u *harness.User) {
	const online = "/sys/devices/system/cpu/online"
	u.Write("online", "0-7\n")
	asRoot("node1", u).Run("mount", "--bind", u.Path("online"), online)
	u.T.Cleanup(func() { asRoot("node1", u).Run("umount", "--lazy", online) })
	u.Write("bin/nvidia-smi", `#!/bin/sh
echo "GPU-$(hostname)-a, 00000000:07:00.0, Disabled, NVIDIA A100"
echo "GPU-$(hostname)-b, 00000000:0F:00.0, Disabled, NVIDIA A100"
`)
}

// As at sites that give GPU nodes whole, the job asks for none, and so Slurm sets no variable.
func TestOnlyAWholeSlurmNodeOffersItsGPUs(t *testing.T) {
	u := onHead(t)
	withTwoGPUs(u)
	const run = "muster run --gpus 2 printenv CUDA_VISIBLE_DEVICES"
	u.Equal(u.Run("salloc", "-w", "node1", "--exclusive", "sh", "-c", run), "GPU-node1-a,GPU-node1-b\n")
	u.Start("salloc", "-w", "node1", "--cpus-per-task=4", "sh", "-c", run).Expect(2, "GPU")
}

func TestAPoolStatesGPUsThatItDoesNotRequest(t *testing.T) {
	u := onHead(t)
	withTwoGPUs(u)
	u.Muster("up")
	u.Muster("pool", "add", "p", "--on", "slurm", "--cpus", "2", "--gpus", "2", "--time", "10m",
		"--setup", "PATH="+text.ShellJoin(u.Path("bin"))+":$PATH", "--", "--gres=none", "--nodelist=node1")
	u.Equal(u.Muster("run", "--gpus", "2", "printenv", "CUDA_VISIBLE_DEVICES"), "GPU-node1-a,GPU-node1-b\n")
	u.NotContains(u.Run("scontrol", "show", "job", u.Pilots()[0].BatchID), "gres")
}

func TestAGridEngineJobTakesNoOtherJobsGPU(t *testing.T) {
	u := onHead(t)
	withTwoGPUs(u)
	u.Write("job.sh", `PATH=$PWD/bin:$PATH
muster="`+harness.Binary+` --workspace ws"
$muster run true
$muster nodes --all --limits >limits
$muster run --gpus 1 printenv CUDA_VISIBLE_DEVICES >seen
true
`)
	run := func(flags ...string) (limits, seen string) {
		words := append([]string{"qsub", "-sync", "y", "-cwd", "-S", "/bin/sh", "-q", "all.q@node1"}, flags...)
		u.Run(append(words, "job.sh")...)
		return u.Read("limits"), u.Read("seen")
	}
	limits, seen := run()
	u.Contains(limits, "none is granted")
	u.Equal(seen, "")
	limits, seen = run("-l", "gpu=1")
	u.Contains(limits, "which 1 of its 2")
	u.Equal(seen, "")
	_, seen = run("-l", "gpu=2")
	u.Equal(seen, "GPU-node1-a\n")
	// This Grid Engine has no resource maps, so the test sets what one would.
	_, seen = run("-l", "gpu=1", "-v", "SGE_HGR_gpu=gpu1")
	u.Equal(seen, "GPU-node1-b\n")
	// A job's hosts may all be told the names of one.
	u.Run("qsub", "-sync", "y", "-cwd", "-S", "/bin/sh", "-pe", "mpi", "2", "-masterq", "all.q@node2",
		"-q", "all.q@node1,all.q@node2", "-v", "SGE_HGR_gpu=gpu1,PATH="+u.Path("bin")+":/usr/bin:/bin", "job.sh")
	u.Equal(u.Read("seen"), "")
}

// The stand-in plays a runtime that shows an image all the host's GPUs.
func TestAPodThatAskedForNoGPUOffersNone(t *testing.T) {
	u := withClients(t)
	u.Muster("up")
	const installNvidiaSMI = `printf '#!/bin/sh\necho "GPU-a, 0, Disabled, A100"' >/tmp/nvidia-smi &&
chmod +x /tmp/nvidia-smi && PATH=/tmp:$PATH`
	u.Muster("pool", "add", "p", "--on", "kubernetes", "--cpus", "0.1", "--time", "10m", "--setup", installNvidiaSMI,
		"--", "--image="+os.Getenv("LAB_IMAGE"))
	u.Equal(u.Muster("run", "--cpus", "0.1", "nvidia-smi"), "GPU-a, 0, Disabled, A100\n")
	u.Equal(u.Nodes()[0].GPUs, 0.0)
}
