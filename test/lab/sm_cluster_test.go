//go:build lab

package lab

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/test/harness"
)

// writeEnvironment makes WORKDIR's script. Spark 3.5 is found only through it, as a release in SPARK_HOME.
func writeEnvironment(u *harness.User, more string) {
	homes, err := filepath.Glob(softwareDir("spark3") + "/lib/python3.11/site-packages/pyspark")
	u.Check(err)
	u.Run("mkdir", "work dir")
	u.Write("work dir/env.sh", fmt.Sprintf(`hostname >>"$SM_WORKDIR/sourced"
export SPARK_HOME=%s JAVA_HOME=%s/lib/jvm PYSPARK_PYTHON=%[2]s/bin/python
%s`, homes[0], softwareDir("spark3"), more))
}

// workersOf asks the master that client.env leads to for its workers' hosts, cores and memory.
const workersOf = `workers() {
	python3 -c 'import json, subprocess, sys, urllib.request as r
command = ["muster", "cluster", "pages", "spark", "--port=0", "--workspace", sys.argv[1]]
pages = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
address = pages.stdout.readline().strip().replace("/?", "/json/?")
for w in json.load(r.build_opener(r.ProxyHandler({})).open(address))["workers"]:
    print(w["host"][-1], w["cores"], w["memory"]) if w["state"] == "ALIVE" else None
pages.terminate()' "$(ls -d "$SM_WORKDIR"/muster/2* | head -1)"
}
`

func TestSmClusterUnderSlurm(t *testing.T) {
	u := slow(onHead(t))
	bring(u, "spark_sum.py")
	writeEnvironment(u, workersOf+`job() {
	spark-submit spark_sum.py --executors 3 && workers >workers && cat "$SM_WORKDIR/spark_master"
	return 5
}
SM_EXECUTE=job SM_MASTER_MEMORY=700
[[ $(hostname) = node2 ]] && SM_WORKER_CORES=2 SM_WORKER_MEMORY=5000
`)
	u.Write("work dir/done", "0\n")
	run := u.Start("salloc", "-N3", "--mem=2000", "muster", "sm_cluster", "startup", "work dir")
	run.Expect(5, "source "+u.Path("work dir/client.env"))
	master := u.Read("work dir/spark_master")
	u.Equal(run.Stdout(), "ok spark_sum 333328333350000\n"+master)
	u.Equal(u.Read("work dir/done"), "5\n")
	u.Equal(slices.Compact(u.Lines("work dir/sourced")), append([]string{"head"}, allNodes...))

	// The lab's addresses end in their nodes' numbers.
	want := []string{"1 1 2000", "2 2 5000", "3 1 2000"}
	host, port, _ := strings.Cut(strings.TrimPrefix(master, "spark://"), ":")
	u.Equal(port, "7077\n")
	// The master's memory comes off the worker beside it, except on node2, whose worker has a figure of its own.
	if i := host[len(host)-1] - '1'; i != 1 {
		want[i] = strings.Replace(want[i], "2000", "1300", 1)
	}
	u.Equal(u.Lines("workers"), want)
	u.Equal(u.Run("stat", "-c", "%a", "work dir/client.env"), "600\n")
}

func underCobalt(u *harness.User) *harness.User {
	return u.With("COBALT_NODEFILE="+os.Getenv("LAB_NODEFILE"), "COBALT_JOBID=77")
}

func TestSmClusterUnderCobalt(t *testing.T) {
	u := slow(underCobalt(onHead(t)))
	bring(u, "spark_sum.py")
	writeEnvironment(u, "SM_WORKER_CORES=1 SM_WORKER_MEMORY=1500")
	out := u.With("SM_EXECUTE=spark-submit spark_sum.py --executors 3").Muster("sm_cluster", "startup", "work dir")
	u.Equal(out, "ok spark_sum 333328333350000\n")
	u.Equal(u.Read("work dir/done"), "0\n")
}

func TestASecondAllocationJoinsALiveMaster(t *testing.T) {
	plain := slow(onHead(t))
	cobalt := underCobalt(plain)
	writeEnvironment(plain, workersOf)
	// Under Cobalt it returns.
	cobalt.With("SM_WORKER_COUNT=1", "SPARK_MASTER_PORT=7177").Muster("sm_cluster", "startup", "work dir")
	defer cobalt.Try("muster", "sm_cluster", "shutdown")
	master := plain.Read("work dir/spark_master")
	plain.Contains(master, ":7177")

	second := plain.Start("salloc", "-N2", "muster", "sm_cluster", "startup", "work dir")
	second.AwaitStderr("with 2 workers")
	plain.Contains(second.Stderr(), "joining the master at "+strings.TrimSpace(master))
	const script = `SM_WORKDIR="work dir"; . "work dir/env.sh"; . "work dir/client.env"; ` +
		`workers | wc -l; tail -3 "$SPARK_CONF_DIR/spark-defaults.conf"`
	out := plain.Run("bash", "-c", script)
	plain.Contains(out, "3\nspark.master "+master+"spark.authenticate true\n")

	plain.Contains(plain.Read("work dir/client.env"), "SPARK_HOME="+softwareDir("spark3"))

	// The workers that have joined protect their pages with the master's secret.
	workspaces, err := filepath.Glob(plain.Path("work dir/muster/2*"))
	plain.Check(err)
	first := plain.With("MUSTER_WORKSPACE=" + workspaces[0])
	checkSparkDaemons(first, pagesOf(first, "spark"), clusterNamed(first, "spark").Dashboard, 3)

	cobalt.Muster("sm_cluster", "shutdown")
	second.Expect(0)
}

func TestSmClusterOnOneMachineBlocksUntilShutdown(t *testing.T) {
	u := slow(on("node1", onHead(t)))
	root := asRoot("node1", u)
	root.Run("sh", "-c", "mkdir -p /nvme && mount -t tmpfs fast /nvme")
	defer root.Run("sh", "-c", "umount /nvme && rmdir /nvme")
	writeEnvironment(u, "")
	startup := u.Start("muster", "sm_cluster", "startup", "work dir")
	startup.AwaitStderr("client.env")
	u.Equal(u.Run("ls", "/nvme/labuser"), "node1\n")
	u.Muster("sm_cluster", "shutdown", "work dir")
	startup.Expect(0)
	u.Equal(u.Run("ls", "/nvme/labuser"), "")
	u.Equal(u.Read("work dir/done"), "0\n")
}

func TestAgentsStartedOverSSHEndWithAKilledRun(t *testing.T) {
	u := underCobalt(onHead(t))
	run := u.Start("sh", "-c",
		`echo $$ >pid; exec muster run --nodes 3 --shell 'echo $MUSTER_NODE $COBALT_JOBID >>started; sleep 999'`)
	u.Equal(u.AwaitLines("started", 3), []string{"node1 77", "node2 77", "node3 77"})
	u.Run("kill", "-9", u.Lines("pid")[0])
	run.Wait()
	u.AwaitNoProcesses()
}
