//go:build lab

package lab

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/internal/transport/wire"
	"github.com/muster-hpc/muster/test/harness"
)

// slow returns a user who waits as long as Spark may take on a small machine. The test fails if it leaves anything in
// the temporary folder.
func slow(u *harness.User) *harness.User {
	list := func() []string {
		names, _ := filepath.Glob("/tmp/*")
		return slices.DeleteFunc(names, func(name string) bool {
			info, err := os.Lstat(name)
			isUsers := err == nil && info.Sys().(*syscall.Stat_t).Uid == labUser
			// Every Java keeps its hsperfdata.
			return !isUsers || strings.Contains(name, "hsperfdata")
		})
	}
	before := list()
	u.T.Cleanup(func() {
		u.Try("muster", "down")
		if !u.T.Failed() {
			u.Await("the temporary folder to be as it was", func() bool { return slices.Equal(list(), before) })
		}
	})
	patient := u.With()
	patient.Timeout = 6 * time.Minute
	return patient
}

func clusterNamed(u *harness.User, name string) client.Cluster {
	clusters := harness.List[client.Cluster](u, "clusters", "--all")
	return clusters[slices.IndexFunc(clusters, func(c client.Cluster) bool { return c.Name == name })]
}

func awaitWorkers(u *harness.User, name string, n int) {
	u.Await(fmt.Sprint(n, " workers"), func() bool { return clusterNamed(u, name).Workers == n })
}

// against runs a shell command with a cluster's variables.
func against(u *harness.User, name, command string) *harness.Command {
	return u.Start("sh", "-c", `eval "$(muster cluster env `+name+`)" && `+command)
}

// headAddress is where the test can reach the login node.
func headAddress() string { return "10." + os.Getenv("LAB_NET") + ".0.10" }

func pagesOf(u *harness.User, name string) harness.Monitor {
	return u.Serve("cluster", "pages", name, "--listen", headAddress(), "--port", "0")
}

// statusFor returns what someone without the cluster's secret gets, or 0 if the connection is refused.
func statusFor(address string, certificates ...tls.Certificate) int {
	transport := &http.Transport{
		TLSClientConfig:   &tls.Config{InsecureSkipVerify: true, Certificates: certificates},
		DisableKeepAlives: true,
	}
	request, _ := http.NewRequest("GET", address, nil)
	response, err := transport.RoundTrip(request)
	if err != nil {
		return 0
	}
	_ = response.Body.Close()
	return response.StatusCode
}

// onlyTheOwnerReads checks pages at HOST:PORT, with no certificate, with one like the cluster's, and without TLS.
func onlyTheOwnerReads(u *harness.User, pages harness.Monitor, host, path, content string) {
	u.T.Helper()
	other, err := wire.SelfSigned("muster cluster")
	u.Check(err)
	certificate, err := tls.X509KeyPair(other, other)
	u.Check(err)
	noToken, _ := pages.Ask("GET", "/at/"+host+path, "")
	noCertificate := statusFor("https://" + host + path)
	otherCertificate := statusFor("https://"+host+path, certificate)
	noTLS := statusFor("http://" + host + path)
	u.Equal([]any{host, noCertificate, otherCertificate, noTLS == 200, noToken}, []any{host, 0, 0, false, 401})
	u.Contains(pages.Get("/at/"+host+path), content)
}

// checkSparkDaemons follows the master's links to its workers.
func checkSparkDaemons(u *harness.User, pages harness.Monitor, dashboard string, workers int) {
	u.T.Helper()
	onlyTheOwnerReads(u, pages, strings.TrimPrefix(dashboard, "https://"), "/json/", "aliveworkers")
	links := regexp.MustCompile(`href="/at/([^"/]+)/">\s*worker-`).FindAllStringSubmatch(pages.Get("/"), -1)
	u.Equal(len(links), workers)
	for _, link := range links {
		onlyTheOwnerReads(u, pages, link[1], "/", `src="/at/`+link[1]+`/static/`)
	}
}

// checkSparkDriver finds it by the master's link, and reads an executor's log by the driver's.
func checkSparkDriver(u *harness.User, pages harness.Monitor, application string) {
	u.T.Helper()
	driver := regexp.MustCompile(`href="/at/([^"/]+)/">job.py`).FindStringSubmatch(pages.Get("/"))[1]
	onlyTheOwnerReads(u, pages, driver, "/jobs/", "job.py")
	_, location := pages.Ask("GET", "/at/"+driver+"/?token="+pages.Token, "")
	u.Equal(location, "/at/"+driver+"/jobs/")
	u.Equal(statusFor("http://"+strings.Replace(driver, ":4440", ":4040", 1)+"/jobs/"), 302)
	executors := pages.Await("/at/"+driver+"/api/v1/applications/"+application+"/executors", `"stderr"`)
	log := regexp.MustCompile(`"stderr" : "/at/([^"/]+)([^"]+)`).FindStringSubmatch(executors)
	onlyTheOwnerReads(u, pages, log[1], log[2], "Spark Executor Command")
	// This is how the log page's script asks for more.
	more := strings.Replace(log[2], "/logPage/", "/log/", 1)
	_, lines := pages.Ask("GET", more+"&token="+pages.Token, "", "Referer", pages.Origin+"/at/"+log[1]+log[2])
	u.Contains(lines, "Spark Executor Command")
}

func TestOneCommandRunsAJobOnACluster(t *testing.T) {
	for software, words := range map[string][]string{
		"spark4": {"spark", "--", "spark-submit", "spark_sum.py", "--executors", "3"},
		"dask":   {"dask", "--", "python", "dask_sum.py", "--workers", "3"},
	} {
		t.Run(software, func(t *testing.T) {
			u := slow(using(software, onHead(t)))
			bring(u, words[3])
			out := u.Run(append([]string{"salloc", "-N3", "muster", "cluster", "run"}, words...)...)
			u.Equal(out, "ok "+words[0]+"_sum 333328333350000\n")
			u.Equal(nodesUsed(u, "1"), allNodes)
			u.Equal(harness.List[client.Job](u, "jobs")[0].State, client.Succeeded)
		})
	}
}

func TestCtrlCLeavesNothingOfACluster(t *testing.T) {
	for software, program := range map[string]string{
		"spark4": "import pyspark; s = pyspark.SparkContext(); s.range(9).count()",
		"dask":   "import distributed; c = distributed.Client(); c.submit(abs, 1).result()",
	} {
		t.Run(software, func(t *testing.T) {
			u := slow(using(software, onHead(t)))
			u.Write("job.py", program+"\nprint('busy', file=open('busy', 'w'), flush=True)\n"+
				"import time; time.sleep(999)\n")
			framework := strings.TrimSuffix(software, "4")
			script := "echo $$ >pid; exec muster cluster run " + framework + " python job.py"
			run := u.Start("salloc", "-N2", "sh", "-c", script)
			u.AwaitLines("busy", 1)
			u.Run("kill", "-INT", u.Lines("pid")[0])
			run.Expect(1, "stopping the cluster")
		})
	}
}

func TestTwoSparkClustersShareNodesAndRefuseStrangers(t *testing.T) {
	u := slow(using("spark4", onThreeNodes(t)))
	u.Write("conf/spark-defaults.conf", "spark.master local[1]\nspark.app.mine yes\nspark.executor.memory 600m")
	u.Write("conf/spark-env.sh", `export SPARK_CONF_DIR="$HOME/conf"`)
	u = u.With("SPARK_CONF_DIR=" + u.Path("conf"))
	var addresses []string
	for _, name := range []string{"a", "b"} {
		address := u.Muster("cluster", "start", "spark", "--name", name, "--cpus", "1")
		addresses = append(addresses, strings.TrimSpace(address))
		u.Equal(nodesUsed(u, name), allNodes)
	}
	u.Muster("run", "--nodes", "3", "true")
	u.Write("job.py", `import fcntl, pyspark
with pyspark.SparkContext(appName="job.py") as s:
    print(s.master, *map(s.getConf().get, ["spark.app.mine", "spark.executor.memory"]), s.range(10).sum())
    print(s.applicationId, file=open("application", "w"), flush=True)
    fcntl.flock(open("gate"), fcntl.LOCK_SH)
`)
	// Neither no secret nor the other cluster's will do.
	stranger := u.Start("spark-submit", "--master", addresses[0], "job.py")
	neighbour := against(u, "b", "spark-submit --master "+addresses[0]+" job.py")
	stranger.AwaitStderr("Failed to connect to master")
	neighbour.AwaitStderr("Failed to connect to master")
	stranger.Stop()
	neighbour.Stop()
	log := u.Muster("logs", "a.head", "--stderr")
	u.NotContains(log, "Registering app")

	u.Muster("cluster", "stop", "b")
	open := u.Gate("gate")
	job := against(u, "a", "python job.py")
	pages := pagesOf(u, "a")
	application := u.AwaitLines("application", 1)[0]
	checkSparkDaemons(u, pages, clusterNamed(u, "a").Dashboard, 3)
	checkSparkDriver(u, pages, application)
	open()
	u.Equal(job.Expect(0).Stdout(), addresses[0]+" yes 600m 45\n")
	secret := strings.Fields(against(u, "a", `tail -1 "$SPARK_CONF_DIR/spark-defaults.conf"`).Expect(0).Stdout())[1]
	everything := fmt.Sprint(u.Processes()) + u.Muster("logs", "a", "--stderr") + u.Muster("clusters", "--json") +
		u.Muster("cluster", "env", "a")
	u.Equal(len(secret) > 32, true)
	u.NotContains(everything, secret)
}

func TestDaskRefusesStrangersUnlessToldNotTo(t *testing.T) {
	u := slow(using("dask", onThreeNodes(t)))
	bring(u, "dask_sum.py")
	u.Write("mine.py", "def dask_setup(scheduler):\n    open('preloaded', 'a').write('yes\\n')\n")
	u = u.With(`DASK_DISTRIBUTED__SCHEDULER__PRELOAD=["mine.py"]`)
	start := func(words ...string) string {
		return strings.TrimSpace(u.Muster(append([]string{"cluster", "start", "dask", "--cpus", "1"}, words...)...))
	}
	address := start()
	start("--name", "other")
	open := start("--name", "open", "--no-auth", "--workers", "1")
	const connect = `python -c 'import sys, distributed; distributed.Client(sys.argv[1], timeout=2)' `
	u.Start("sh", "-c", connect+strings.Replace(address, "tls:", "tcp:", 1)).Expect(1, "CommClosedError")
	against(u, "other", connect+address).Expect(1, "TLS")
	u.Run("sh", "-c", connect+open)
	u.Contains(against(u, "dask", "python dask_sum.py --workers 3").Expect(0).Stdout(), "ok dask_sum")
	// A preload of the user's own still runs in each scheduler.
	u.Equal(u.Lines("preloaded"), []string{"yes", "yes", "yes"})

	pages := pagesOf(u, "dask")
	dashboard := strings.TrimPrefix(clusterNamed(u, "dask").Dashboard, "https://")
	onlyTheOwnerReads(u, pages, dashboard, "/info/main/workers.html", address)
	events := "/eventstream?token=" + pages.Token
	u.Equal(pages.AskForWebSocket(events, pages.Origin), 101)
	u.Equal(pages.AskForWebSocket(events, "https://other:9"), 403)
	listing := u.Monitor("--listen", headAddress()).Get("/clusters")
	u.Contains(listing, "muster cluster pages dask", `href="`+clusterNamed(u, "open").Dashboard)
	u.Equal(statusFor(clusterNamed(u, "open").Dashboard+"/json/counts.json"), 200)
	u.Start("muster", "cluster", "pages", "open").Expect(2, "need no secret")
	u.Write("routes.py", `import distributed, json, http.client
def routes(dask_worker):
    connection = http.client.HTTPConnection("127.0.0.1", dask_worker.http_server.port)
    connection.request("GET", "/sitemap.json")
    return " ".join(json.load(connection.getresponse())["paths"])
async def in_thread(dask_worker):
    return await dask_worker.loop.run_in_executor(None, routes, dask_worker)
print(*distributed.Client().run(in_thread).values())
`)
	u.Equal(against(u, "dask", "python routes.py").Expect(0).Stdout(), "/sitemap.json /sitemap.json /sitemap.json\n")
}

func TestAClusterFollowsItsPilots(t *testing.T) {
	u := slow(using("dask", onHead(t)))
	bring(u, "dask_sum.py")
	u.Muster("up")
	u.Muster("pool", "add", "p", "--on", "slurm", "--time", "20m", "--max-pilots", "3", "--idle", "1s",
		"--", "--exclusive")
	u.Muster("cluster", "start", "dask", "--workers", "2")
	u.Muster("cluster", "scale", "dask", "3")
	awaitWorkers(u, "dask", 3)

	// The head and its workers outlive the server.
	u.Run("kill", "-9", fmt.Sprint(u.Status().PID))
	u.Contains(against(u, "dask", "python dask_sum.py --workers 3").Expect(0).Stdout(), "ok dask_sum")
	u.Muster("up")

	head := clusterNamed(u, "dask").Node
	cancelPilotOf := func(isIt func(client.Node) bool) {
		nodes := u.Nodes()
		node := nodes[slices.IndexFunc(nodes, isIt)]
		u.Run("scancel", u.Pilots()[*node.Pilot-1].BatchID)
	}
	// Attempts are not counted, as Dask itself may drop a worker while another joins.
	awaitThreeWorkers := func(what string, isNew func(client.Task) bool) {
		isNewAndRunning := func(w client.Task) bool { return w.State == client.Running && isNew(w) }
		u.Await(what, func() bool {
			return slices.ContainsFunc(u.Tasks("dask.worker"), isNewAndRunning) &&
				against(u, "dask", "python dask_sum.py --workers 3").Wait() == 0
		})
	}
	cancelPilotOf(func(n client.Node) bool { return n.Name != head })
	awaitThreeWorkers("a new pilot's worker", func(w client.Task) bool {
		return slices.ContainsFunc(u.Nodes(), func(n client.Node) bool { return n.Name == w.Node && *n.Pilot > 3 })
	})
	killed := time.Now()
	for pid, words := range u.Processes() {
		if strings.Contains(words, "dask worker") && syscall.Kill(pid, syscall.SIGKILL) == nil {
			break
		}
	}
	awaitThreeWorkers("the killed worker to be replaced", func(w client.Task) bool {
		return w.Started != nil && w.Started.After(killed)
	})

	u.Muster("cluster", "scale", "dask", "1")
	awaitWorkers(u, "dask", 1)
	cancelPilotOf(func(n client.Node) bool { return n.Name == head })
	u.Start("muster", "wait", "dask").Expect(1, "its head on node "+head+" has ended: lost with its node")
	awaitEmptyQueue(u)
}

func TestAHeadThatExitsCleanlyEndsACommandThatGoesOn(t *testing.T) {
	u := using("dask", on("node1", onHead(t)))
	const shutDown = "import distributed, time; distributed.Client().shutdown(); time.sleep(%d)"
	u.Muster("cluster", "run", "dask", "python", "-c", fmt.Sprintf(shutDown, 0))
	u.Start("muster", "cluster", "run", "dask", "python", "-c", fmt.Sprintf(shutDown, 999)).
		Expect(1, "the head has exited, and the command has not")
}

func TestAFrameworkThatOneNodeLacks(t *testing.T) {
	u := using("dask", onThreeNodes(t))
	// The head goes to the first of equal nodes.
	last := u.Nodes()[2].Name
	root := asRoot(last, u)
	root.Run("mount", "-t", "tmpfs", "empty", softwareDir("dask"))
	defer root.Run("umount", softwareDir("dask"))
	u.Start("muster", "cluster", "start", "dask").Expect(1, "failed on node "+last, "on node "+last+": cannot find Dask")
}
