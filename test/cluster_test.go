package test

import (
	"os"
	"testing"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/test/harness"
)

// The lab runs the real frameworks. These tests are of what happens without them, or with a broken one.

// withoutFrameworks returns the user with a PATH that has muster, the home's bin, and no framework or Java.
func withoutFrameworks(u *harness.User) *harness.User {
	u.Check(os.MkdirAll(u.Path("bin"), 0o755))
	u.Check(os.Symlink(harness.Binary, u.Path("bin/muster")))
	return u.With("PATH=" + u.Path("bin"))
}

func TestWhatIsMissingIsNamedWithItsNode(t *testing.T) {
	u := withoutFrameworks(harness.New(t))
	u.Muster("up")
	u.Agent("n7", "--mem", "4G")
	u.Start("muster", "cluster", "start", "dask").Expect(1, "on node n7: cannot find Dask")
	u.Start("muster", "cluster", "run", "spark", "true").Expect(1, "on node n7: cannot find Spark")
	u.With("SPARK_HOME="+u.Home).Start("muster", "cluster", "start", "spark").Expect(1, "which has no bin/spark-class")
	u.Write("spark/bin/spark-class", "")
	u.Write("spark/jars/a", "")
	u.With("SPARK_HOME="+u.Path("spark")).Start("muster", "cluster", "start", "spark").
		Expect(1, "on node n7: cannot find Java")

	clusters := harness.List[client.Cluster](u, "clusters")
	u.Equal(clusters[0].Name, "dask")
	u.Equal(clusters[0].State, "failed")
	u.Equal(clusters[1].Name, "spark")
	u.Start("muster", "cluster", "env", "dask").Expect(2, "the cluster dask is over: its head on node n7 has ended")
	u.Start("muster", "retry", "dask").Expect(2, "is a cluster")
	u.Start("muster", "cluster", "run", "ray", "true").Expect(1, "on node n7: cannot find Ray")
}

func TestARayThatWouldIgnoreItsTokenIsRefused(t *testing.T) {
	u := harness.New(t)
	u.Write("old/ray/__init__.py", `__version__ = "2.9.3"`)
	u.With("PYTHONPATH="+u.Path("old")).Start("muster", "cluster", "run", "ray", "true").
		Expect(1, "Ray 2.9.3 is too old")
}

func TestADeadlineEndsWithTheLogs(t *testing.T) {
	u := harness.New(t)
	u.Write("bin/dask", "#!/bin/sh\necho \"$1 is stuck\" >&2\ntouch \"$TMPDIR/junk\"\nexec sleep 999\n")
	u.Check(os.Mkdir(u.Path("tmp"), 0o700))
	u.With("TMPDIR="+u.Path("tmp")).Start("muster", "cluster", "run", "dask", "--timeout", "3s", "touch", "ran").
		Expect(1, "not ready within 3s (--timeout): its head does not answer", "| scheduler is stuck")
	left, err := os.ReadDir(u.Path("tmp"))
	u.Check(err)
	u.Equal(len(left), 0)
	u.Equal(u.Run("find", ".", "-name", "ran"), "")
}

func TestBadClusters(t *testing.T) {
	u := harness.New(t)
	u.Write("cores.sh", "SM_WORKER_CORES=four\n")
	u.Write("syntax.sh", "true\nfi\n")
	u.Write("windows.sh", "export A=1\r\n")
	u.Write("exits.sh", "exit 3\n")
	for message, words := range map[string][]string{
		`did you mean "spark"`:          {"cluster", "run", "sprak", "true"},
		"there is no command":           {"cluster", "run", "dask", "--workers", "2"},
		`did you mean "--workers"`:      {"cluster", "run", "dask", "--worker", "2", "true"},
		"cannot wait for 3 of 2":        {"cluster", "run", "--workers", "2", "dask", "--min-workers", "3", "true"},
		"workers do not fit":            {"cluster", "run", "dask", "--cpus", "100000", "true"},
		"cannot name a cluster":         {"cluster", "start", "dask", "--name", "a/b"},
		"startup takes a WORKDIR":       {"sm_cluster", "startup"},
		"absent.sh: no such file":       {"sm_cluster", "startup", "w", "absent.sh"},
		"SM_WORKER_CORES: \"four\" is":  {"sm_cluster", "startup", "w", "cores.sh"},
		"line 2: syntax error":          {"sm_cluster", "startup", "w", "syntax.sh"},
		"convert it with dos2unix":      {"sm_cluster", "startup", "w", "windows.sh"},
		"has ended its shell (exit sta": {"sm_cluster", "startup", "w", "exits.sh"},
	} {
		u.Start(append([]string{"muster"}, words...)...).Expect(2, message)
	}
	u.Write("nodes", "node1\n-oProxyCommand=x\n")
	u.With("COBALT_NODEFILE=nodes").Start("muster", "run", "true").
		Expect(2, `nodes:2: "-oProxyCommand=x" is not a host's name`)
}

func TestSmClusterRecordsItsFailureInPlaceOfAStaleStatus(t *testing.T) {
	u := harness.New(t)
	u.Write("work dir/done", "0\n")
	u.Write("work dir/spark_master", "spark://127.0.0.1:1\n")
	u.Write("work dir/env.sh", "export SPARK_HOME=$SM_WORKDIR/absent\n")
	u.Check(os.Symlink(harness.Binary, u.Path("sm_cluster")))
	u.Start("./sm_cluster", "startup", "work dir").Expect(1, "SPARK_HOME is "+u.Path("work dir/absent"))
	u.Equal(u.Read("work dir/done"), "1\n")
	u.Equal(u.Read("work dir/spark_master"), "")
	u.With("SPARK_MASTER_PORT=99999").Start("./sm_cluster", "startup", "work dir").Expect(2, "at most 65535")
	u.Equal(u.Read("work dir/done"), "2\n")
	u.Start("./sm_cluster", "shutdown").Expect(0, "no cluster")
}
