//go:build lab

package lab

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/muster-hpc/muster/test/harness"
)

// makeImage makes the folder "image", with busybox and a mark.
func makeImage(u *harness.User) {
	u.Run("sh", "-ec", `mkdir image; cd image; mkdir -p bin etc proc dev sys tmp var/tmp
cp /bin/busybox bin; for name in $(bin/busybox --list); do test -e "bin/$name" || ln -s busybox "bin/$name"; done
echo inside >etc/mark; touch etc/passwd etc/group`)
}

func awaitNoProcess(u *harness.User, words string) {
	u.Await(words+" to end", func() bool { return !strings.Contains(u.Run("ps", "-e", "-o", "args"), words) })
}

// checkRuntime runs what every runtime must do, on one host.
func checkRuntime(u *harness.User, image string) {
	u.Muster("up", "--here", "--cpus", "4")
	u.Run("sh", "-c", "mkdir 'in,put' && echo data >'in,put/file'")
	const value = "$(echo run) `echo run` 'a\"b"
	out := u.Muster("run", "--image", image, "--volume", "in,put:/input:ro", "--env", "VALUE="+value, "--array", "7",
		"--shell", `cat /etc/mark /input/file; echo "$VALUE" {index}; touch made; ! touch /input/other 2>/dev/null`)
	u.Equal(out, "inside\ndata\n"+value+" 7\n")
	u.Equal(u.Run("stat", "-c", "%u", "made"), fmt.Sprintln(labUser))
	u.Muster("run", "--image", image, "--stage-in", "in,put/file", "--stage-out", "both",
		"--shell", "cat /etc/mark file >both")
	u.Equal(u.Read("both"), "inside\ndata\n")
	u.Start("muster", "run", "--image", image, "sh", "-c", "exit 3").Expect(3)
	out = u.With("DOCKER_IMAGE="+image).
		Muster("tfrun", "-w", "1", "-s", "0", "-V", "in,put:/input", "cat /input/file $MUSTER_HOSTFILE")
	u.Equal(out, "[worker:0] data\n[worker:0] 127.0.0.1\n")

	stubborn := []string{
		"submit", "--image", image, "--grace", "100ms",
		"--shell", "trap '' TERM; setsid sleep 987 & echo >>started; wait",
	}
	u.Muster(stubborn...)
	u.AwaitLines("started", 1)
	u.Muster("cancel", "last")
	u.Start("muster", "wait", "last").Expect(1, "cancelled")
	u.NotContains(u.Run("ps", "-e", "-o", "args"), "sleep 987")

	u.Muster(stubborn...)
	u.AwaitLines("started", 2)
	for pid, words := range u.Processes() {
		if strings.HasSuffix(words, " agent-process ") {
			u.Check(syscall.Kill(pid, syscall.SIGKILL))
		}
	}
	awaitNoProcess(u, "sleep 987")
	awaitNoProcess(u, "pilot-process")
}

func TestApptainer(t *testing.T) {
	u := using("apptainer", on("node1", onHead(t)))
	makeImage(u)
	checkRuntime(u, "image")
}

func TestPodman(t *testing.T) {
	u := on("node1", onHead(t)).With("MUSTER_CONTAINER_RUNTIME=podman")
	// Podman cannot keep its store under a name with a quote in it.
	store := strings.TrimSpace(u.Run("mktemp", "-d"))
	defer asRoot("node1", u).Run("rm", "-rf", store)
	u.Write("containers.conf", "[engine]\nruntime = \"runc\"\n")
	u = u.With("CONTAINERS_CONF="+u.Path("containers.conf"), "XDG_DATA_HOME="+store, "XDG_RUNTIME_DIR="+store)
	// This ends the process that keeps its namespace open.
	defer u.Run("podman", "system", "migrate")
	makeImage(u)
	u.Run("sh", "-c", "tar --owner=0 --group=0 -C image -c . | podman import - localhost/image")
	checkRuntime(u, "localhost/image")
	u.Equal(u.Run("podman", "ps", "--all", "--quiet"), "")
}

func TestMPIRanksInApptainer(t *testing.T) {
	plain := using("apptainer", onThreeNodes(t))
	makeImage(plain)
	for _, name := range []string{"openmpi5", "mpich5"} {
		out := usingMPI(name, plain).Muster("run", "--mpi", "--nodes", "3", "--image", "image",
			"--volume", "/lib", "--volume", "/lib64", "--volume", softwareDir(name),
			"--shell", "cat /etc/mark; exec ./mpi_allreduce")
		plain.Equal(harness.SortedLines(out), []string{"inside", "inside", "inside", "ok mpi_allreduce 6"})
	}
}
