package test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net"
	"net/url"
	"strings"
	"syscall"
	"testing"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/test/harness"
)

// The pages themselves are tested in a browser, in test/browser.

func TestEveryRouteOfTheMonitorNeedsItsToken(t *testing.T) {
	u := harness.New(t)
	u.Muster("run", "echo", "secret")
	m, readOnly := u.Monitor(), u.Monitor("--read-only")
	routes := strings.Fields(`/ /workers /workers/1 /clients /jobs /jobs/1 /jobs/1/logs /jobs/1/download /pools
		/clusters /cluster /metrics /static/monitor.css /logs /get-jobs /get-log?job_id=1 /download-log?job_id=1
		/live?page=/ /absent`)
	otherThanOK := map[string]int{"/absent": 404, "/live?page=/": 426}
	for _, route := range routes {
		withToken := route + "?token="
		if strings.Contains(route, "?") {
			withToken = route + "&token="
		}
		none, _ := m.Ask("GET", route, "")
		empty, _ := m.Ask("GET", withToken, "", "Authorization", "Bearer ")
		others, _ := m.Ask("GET", withToken+readOnly.Token, "", "Authorization", "Bearer "+readOnly.Token)
		right, _ := m.Ask("GET", withToken+m.Token, "")
		u.Equal([]any{route, none, empty, others, right}, []any{route, 401, 401, 401, cmp.Or(otherThanOK[route], 200)})
	}
	m.Stop()
	u.Equal(u.Monitor().Token, m.Token)
}

func TestOnlyTheMonitorsOwnPagesCanAct(t *testing.T) {
	u := harness.New(t)
	u.Muster("up")
	u.Muster("submit", "true")
	m, readOnly := u.Monitor(), u.Monitor("--read-only")
	cancel := func(m harness.Monitor, method string, headers ...string) int {
		headers = append([]string{"Authorization", "Bearer " + m.Token}, headers...)
		status, _ := m.Ask(method, "/actions?action=cancel&target=1", "action=cancel&target=1", headers...)
		return status
	}
	const otherOrigin = "http://127.0.0.1:9"
	u.Equal(m.AskForWebSocket("/live?page=/&token="+m.Token, otherOrigin), 403)
	u.Equal(cancel(m, "POST", "Authorization", ""), 401)
	u.Equal(cancel(m, "GET"), 404)
	u.Equal(cancel(m, "POST", "Origin", otherOrigin), 403)
	u.Equal(cancel(m, "POST", "Sec-Fetch-Site", "same-site"), 403)
	u.Equal(cancel(readOnly, "POST"), 403)
	u.Contains(m.Get("/jobs/1"), "data-action")
	u.NotContains(readOnly.Get("/jobs/1"), "data-action")
	u.Equal(u.Tasks("1")[0].State, client.Waiting)
	u.Equal(cancel(m, "POST", "Origin", m.Origin), 200)
	u.Equal(u.Tasks("1")[0].State, client.Cancelled)
}

func TestTheMonitorAnswersAsPARLsDoes(t *testing.T) {
	u := harness.New(t)
	u.Write("bin/nvidia-smi", `#!/bin/sh
echo '0, GPU-aa, 80, 1000, 16000'
echo '1, GPU-bb, 5, 9, 16000'
echo '2, GPU-cc, [N/A], 500, 8000'
`)
	u.Muster("up")
	u.With("CUDA_VISIBLE_DEVICES=0,GPU-c").Agent("gpu", "--cpus", "4")
	u.Gate("gate")
	u.Write("train.sh", "#!/bin/sh\nmuster run --array 1-2 --gpus 0.5 --shell 'echo epoch 1; flock -s gate true'; exit\n")
	u.Start("./train.sh")
	u.AwaitRunning(2)
	m := u.Monitor()
	var cluster struct {
		Workers, Clients []map[string]any
		Total            float64 `json:"total_cpus"`
		Vacant           float64 `json:"total_vacant_cpus"`
	}
	u.Await("a reading of each host", func() bool {
		u.Check(json.Unmarshal([]byte(m.Get("/cluster")), &cluster))
		return cluster.Workers[0]["used_memory"] != 0.0 && cluster.Workers[1]["used_gpu_memory"] != 0.0
	})
	master, node, caller := cluster.Workers[0], cluster.Workers[1], cluster.Clients[0]
	u.Equal(master["hostname"], "Master")
	u.Equal(cluster.Total, 4.0)
	u.Equal(cluster.Vacant, 2.0)
	u.Equal(len(node["load_time"].([]any)), len(node["load_value"].([]any)))
	u.Equal(node["hostname"], "gpu:1")
	u.Equal(node["used_cpus"], 2.0)
	u.Equal(node["used_gpus"], 1.0)
	u.Equal(node["used_gpu_memory"], 1500.0)
	u.Equal(node["vacant_gpu_memory"], 22500.0)
	u.Equal(len(cluster.Clients), 1)
	u.Equal(caller["file_path"], u.Path("train.sh"))
	u.Equal(caller["actor_num"], 2.0)
	u.Equal(caller["time"].(string)[:3], "0:0")

	logs, err := url.Parse(caller["log_monitor_url"].(string))
	u.Check(err)
	u.Contains(m.Get(logs.RequestURI()), "/jobs/1/logs", "connected")
	u.Contains(m.Get("/get-jobs?"+logs.RawQuery), `"job_id":"1"`)
	m.Await("/get-log?job_id=1", `"log":"epoch 1\nepoch 1\n"`)
	unknown, _ := m.Ask("GET", "/get-log?job_id=9&token="+m.Token, "")
	u.Equal(m.Get("/download-log?job_id=1.2"), "epoch 1\n")
	u.Equal(unknown, 400)
	u.Contains(m.Get("/metrics"), "muster_up 1\n", `muster_tasks{state="running"} 2`,
		`muster_node_gpu_busy_ratio{node="gpu",pool=""} 0.8`, `muster_nodes{state="busy"} 1`)
}

func TestTheMonitorFiltersAndPagesTasks(t *testing.T) {
	u := harness.New(t)
	const script = "echo out {index}; echo err {index} >&2; exit $(({index} % 40 == 0))"
	u.Start("muster", "run", "--array", "1-120", "--shell", script).Expect(1)
	m := u.Monitor()
	listed := func(query string) (indices []string) {
		for _, row := range strings.Split(m.Get("/jobs/1?"+query), `<tr id="task-1-`)[1:] {
			indices = append(indices, row[:strings.IndexByte(row, '"')])
		}
		return indices
	}
	for _, expression := range []string{
		`state == "failed"`,
		`state == "failed" && index > 40`,
		`state == "failed" && index > 90 || index == 1`,
		`exit_code != 0`,
	} {
		var want []string
		for _, task := range harness.List[client.Task](u, "tasks", "1", "-c", expression) {
			want = append(want, fmt.Sprint(task.Index))
		}
		u.Equal(len(want) > 1, true)
		u.Equal(listed("c="+url.QueryEscape(expression)), want)
	}
	u.Equal(len(listed("")), 50)
	u.Equal(listed("from=100")[0], "101")
	u.Equal(len(listed("from=100")), 20)
	u.Contains(m.Get("/jobs/1?c=index+%3E"), "column 8")
	u.Contains(m.Get("/jobs/1?c=indx+%3E+1"), "index")
	u.Equal(m.Get("/jobs/1.7/download?stream=stderr"), "err 7\n")
	u.Equal(m.Get("/jobs/1/download?stream=stdout")[:12], "out 1\nout 2\n")
}

func TestTheMonitorNoticesAServerThatHangs(t *testing.T) {
	u := harness.New(t)
	u.Muster("up")
	pid := u.Status().PID
	m := u.Monitor()
	m.Await("/metrics", "muster_up 1")
	u.Check(syscall.Kill(pid, syscall.SIGSTOP))
	defer func() { _ = syscall.Kill(pid, syscall.SIGCONT) }()
	m.Await("/jobs", "The server has been silent for")
	u.Check(syscall.Kill(pid, syscall.SIGCONT))
	m.Await("/cluster", `"server_up":true`)
}

func TestTheMonitorsCommandLine(t *testing.T) {
	u := harness.New(t)
	u.Start("muster", "monitor").Expect(2, "there is no workspace")
	u.Muster("up")
	u.Start("muster", "monitor", "--address", "localhost:8010").Expect(2, "--workspace")
	m := u.With("SSH_CONNECTION=a").Monitor()
	_, port, err := net.SplitHostPort(strings.TrimPrefix(m.Origin, "http://"))
	u.Check(err)
	m.AwaitStderr(fmt.Sprintf("ssh -N -L %s:127.0.0.1:%[1]s ", port))
	u.Start("muster", "monitor", "--monitor_port", port).Expect(2, "port "+port+" is taken")
	m.Signal(syscall.SIGINT)
	m.Expect(0)
}

func TestStatusCanBeWatched(t *testing.T) {
	u := harness.New(t)
	watch := u.Start("muster", "status", "--watch")
	objects := u.Start("muster", "status", "--watch", "--json")
	u.Await("the first status", func() bool { return strings.Contains(watch.Stdout(), "down") })
	u.Muster("up", "--here", "--cpus", "1")
	u.Gate("gate")
	u.Muster("submit", "--name", "sweep", "--array", "1-4", "--shell", "test {index} -le 2 || flock -s gate true")
	u.Await("the job", func() bool {
		const line = "[########--------] 2/4, 2 succeeded, 1 running, 1 waiting  sweep"
		return strings.Contains(watch.Stdout(), line) && strings.Contains(objects.Stdout(), `"succeeded":2`)
	})
	u.Await("the rate", func() bool { return strings.Contains(watch.Stdout(), "\nrate ") })
}
