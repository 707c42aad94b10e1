package mesos

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/batch"
	"github.com/muster-hpc/muster/internal/model/pb"
	standin "github.com/muster-hpc/muster/test/standin/mesos"
)

var small = standin.Agent{Host: "small", CPUs: 2, MemoryMB: 4096}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal(t *testing.T, got, want any) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("(-want +got):\n%s", diff)
	}
}

func refused(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !batch.FailedWith(err, part) || batch.FailedWith(err, "secret") {
			t.Errorf("got %v, want an error with %q and no password", err, part)
		}
	}
}

func await(t *testing.T, what any, condition func() bool) {
	t.Helper()
	deadline := time.After(30 * time.Second)
	tick := time.Tick(5 * time.Millisecond)
	for !condition() {
		select {
		case <-tick:
		case <-deadline:
			t.Fatalf("still waiting: %+v", what)
		}
	}
}

func poolOf(nodes uint32, arguments ...string) *pb.PoolSpec {
	return &pb.PoolSpec{Nodes: nodes, Resources: &pb.Resources{}, NativeArguments: text.Bytes(arguments)}
}

// pilot runs a script that prints its arguments, waits until release is called, and then runs the ticket.
type pilot struct {
	t *testing.T
	batch.Launch
	id      string
	release func()
}

func newPilot(t *testing.T, pool *pb.PoolSpec) *pilot {
	dir := filepath.Join(t.TempDir(), `it's a "$(test)"`, "pilots")
	check(t, os.MkdirAll(dir, 0o700))
	files := batch.Files{Binary: dir + "/muster", Ticket: dir + "/1.ticket", Log: dir + "/1.log"}
	// A child that another test forks meanwhile would keep the script busy.
	syscall.ForkLock.RLock()
	err := os.WriteFile(files.Binary, []byte("#!/bin/sh\necho \"$@\"\nflock -s \"$3\" true\n. \"$3\"\n"), 0o700)
	syscall.ForkLock.RUnlock()
	check(t, err)
	gate, err := os.Create(files.Ticket)
	check(t, err)
	check(t, syscall.Flock(int(gate.Fd()), syscall.LOCK_EX))
	tag := "muster-" + strings.ReplaceAll(t.Name(), "/", "-")
	p := &pilot{t: t, Launch: batch.Launch{Pool: pool, Tag: tag, Files: files}, release: func() { _ = gate.Close() }}
	t.Cleanup(p.release)
	return p
}

func (p *pilot) submit() *pilot {
	p.t.Helper()
	ctx, cancel := context.WithCancel(p.t.Context())
	defer cancel()
	var err error
	p.id, err = System{}.Submit(ctx, p.Launch)
	check(p.t, err)
	p.t.Cleanup(p.crash)
	return p
}

func (p *pilot) job() batch.Job { return batch.Job{ID: p.id, Tag: p.Tag, Pool: p.Pool, Files: p.Files} }

// crash forgets the pilot, as the end of the server's process would.
func (p *pilot) crash() {
	sessions.Lock()
	defer sessions.Unlock()
	if s := sessions.byKey[key{p.id, p.Tag}]; s != nil {
		s.stop()
		delete(sessions.byKey, key{p.id, p.Tag})
	}
}

func (p *pilot) cancel() {
	p.t.Helper()
	check(p.t, System{}.Cancel(p.t.Context(), p.job()))
}

func query(t *testing.T, job batch.Job) batch.Status {
	statuses, err := System{}.Query(t.Context(), []batch.Job{job})
	check(t, err)
	return statuses[0]
}

// await wants the detail exactly if it is "".
func (p *pilot) await(state batch.State, detail string) {
	p.t.Helper()
	var got batch.Status
	await(p.t, &got, func() bool {
		got = query(p.t, p.job())
		if detail == "" {
			return got.State == state && got.Detail == ""
		}
		return got.State == state && strings.Contains(got.Detail, detail)
	})
}

func (p *pilot) awaitStarts(n int) {
	p.t.Helper()
	want := strings.Repeat(strings.Join(p.Command(p.Tag)[1:], " ")+"\n", n)
	await(p.t, want, func() bool {
		log, _ := os.ReadFile(p.Log)
		return string(log) == want
	})
}

func awaitNothing(t *testing.T, m *standin.Master) {
	t.Helper()
	await(t, "no frameworks or tasks", func() bool {
		for _, task := range m.Tasks() {
			if task.Live {
				return false
			}
		}
		return m.Frameworks() == 0
	})
}

func TestArguments(t *testing.T) {
	for words, want := range map[string]string{
		"":                                     "needs its master",
		"--master m":                           "needs --time",
		"--master m --queue x":                 "unknown flag: --queue",
		"-master=zk://me:secret@k/mesos":       "takes --master",
		"zk://me:secret@k/mesos":               "unexpected",
		"--master zk://me:secret@k":            `"zk://k": write`,
		"--master zk://me:se/cret@k,,l/m":      `"zk://k,,l/m": write`,
		"--master me:secret@m":                 "only a zk://",
		"--master ftp://m":                     "write HOST",
		"--master m:99999":                     "write HOST",
		"--master m --role a//b":               "--role",
		"--master m --name \xff":               "UTF-8",
		"--master m --containerizer rkt":       "mesos or docker",
		"--master m --volume /a":               "needs --image",
		"--master m --image i --volume a:/b":   "absolute",
		"--master m --image i --volume /a:/b:": "absolute",
	} {
		_, err := System{}.Expect(poolOf(1, strings.Fields(words)...))
		refused(t, err, want)
	}
	for address, want := range map[string]string{
		"m": "http://m:5050", "[::1]": "http://[::1]:5050", "https://m:443/": "https://m:443",
		"http://m:1/mesos": "http://m:1/mesos", "m:1/api/v1/scheduler": "http://m:1",
	} {
		m, err := parseMaster(address)
		check(t, err)
		equal(t, m.endpoint.String(), want+schedulerPath)
	}
	m, err := parseMaster("zk://me:a@b/c@k,l:1/x/y/")
	check(t, err)
	equal(t, []any{m.login, m.zkServers, m.folder}, []any{"me:a@b/c", []string{"k:2181", "l:1"}, "/x/y"})
}

func TestPreview(t *testing.T) {
	p := newPilot(t, poolOf(2, "--master=zk://me:secret@k/mesos", "--name=a\nexit 1"))
	preview := System{}.Preview(p.Launch)
	out, err := exec.Command("sh", "-c", preview).Output()
	check(t, err)
	if !json.Valid(out) {
		t.Errorf("the preview does not print JSON:\n%s", preview)
	}
	if strings.Contains(preview, "secret") {
		t.Errorf("the preview shows the password:\n%s", preview)
	}
	if !strings.Contains(preview, "2 tasks like this, each on an offer of 1 CPU, 1 GiB") {
		t.Errorf("the preview does not say what it needs:\n%s", preview)
	}
}

func TestTasksShareAgentsAndFinish(t *testing.T) {
	m := standin.Start(t, []string{"lab"}, small, standin.Agent{Host: "other", CPUs: 1, MemoryMB: 4096})
	p := newPilot(t, poolOf(4, "--master", m.Follower(), "--role=lab", "--name=mine"))
	p.Pool.Resources = &pb.Resources{MilliCpus: 600, MemoryMib: 100}
	p.submit().await(batch.Running, "")
	p.awaitStarts(4)
	for _, task := range m.Tasks() {
		got := []any{task.Framework, task.FrameworkName, task.Role, task.CPUs, task.MemoryMB}
		equal(t, got, []any{p.id, "mine", "lab", 0.6, 100.0})
	}
	equal(t, query(t, batch.Job{ID: p.id, Adopted: true}).State, batch.Running)
	equal(t, query(t, batch.Job{ID: "other", Adopted: true}).State, batch.Unclear)
	p.release()
	p.await(batch.Ended, "TASK_FINISHED")
	awaitNothing(t, m)
	p.cancel()
	equal(t, len(m.Tasks()), 4)
}

func TestFailure(t *testing.T) {
	p := newPilot(t, poolOf(1, "--master", standin.Start(t, nil, small).Address()))
	check(t, os.WriteFile(p.Ticket, []byte("exit 3"), 0o600))
	p.release()
	p.submit().await(batch.Failed, "status 3")
	p.crash()
	p.await(batch.Failed, "TASK_FAILED")
}

func TestSubmitErrors(t *testing.T) {
	m := standin.Start(t, []string{"lab"}, small)
	closed := httptest.NewServer(nil)
	defer closed.Close()
	_, err := System{}.Submit(t.Context(), newPilot(t, poolOf(1, "--master", m.Address(), "--role=other")).Launch)
	refused(t, err, m.Address(), "other", "--roles")
	_, err = System{}.Submit(t.Context(), newPilot(t, poolOf(1, "--master", closed.URL)).Launch)
	refused(t, err, closed.URL, "404")
	closed.Close()
	_, err = System{}.Submit(t.Context(), newPilot(t, poolOf(1, "--master", closed.URL)).Launch)
	refused(t, err, closed.URL, "cannot be reached")

	p := newPilot(t, poolOf(1, "--master", m.Address()))
	p.Log += "/missing/1.log"
	_, err = System{}.Submit(t.Context(), p.Launch)
	refused(t, err, "missing")
	awaitNothing(t, m)
}

func TestGPUs(t *testing.T) {
	m := standin.Start(t, nil, standin.Agent{Host: "big", CPUs: 8, MemoryMB: 8192, GPUs: 2})
	without := newPilot(t, poolOf(1, "--master", m.Address())).submit()
	with := newPilot(t, poolOf(2, "--master", m.Address()))
	with.Pool.Resources.MilliGpus = 1000
	with.submit().await(batch.Running, "")
	without.await(batch.Queued, "waiting for an offer of 1 CPU, 1 GiB of memory to role *")
	for _, task := range m.Tasks() {
		equal(t, []any{task.Framework, task.GPUs}, []any{with.id, 1.0})
	}
}

func TestContainers(t *testing.T) {
	for containerizer, want := range map[string]string{
		"Mesos": `"type": "MESOS", "mesos": {"image": {"type": "DOCKER", "docker": {"name": "a/b:1"}, "cached": false}}`,
		"DOCKER": fmt.Sprintf(`"type": "DOCKER", "docker": {"image": "a/b:1", "network": "HOST", "force_pull_image": true,
			"parameters": [{"key": "user", "value": "%d:%d"}, {"key": "entrypoint", "value": ""}]}`, os.Getuid(), os.Getgid()),
	} {
		t.Run(containerizer, func(t *testing.T) {
			m := standin.Start(t, nil, small)
			p := newPilot(t, poolOf(1, "--master", m.Address(), "--image=a/b:1", "--force-pull",
				"--containerizer", containerizer, "--volume=/a,b:/.in:ro", "--volume=/.data")).submit()
			await(t, "the task", func() bool { return len(m.Tasks()) == 1 })
			var got, wanted any
			check(t, json.Unmarshal(m.Tasks()[0].Container, &got))
			check(t, json.Unmarshal(fmt.Appendf(nil, `{%s, "volumes": [
				{"host_path": "/.data", "container_path": "/.data", "mode": "RW"},
				{"host_path": "/a,b", "container_path": "/.in", "mode": "RO"},
				{"host_path": %[2]q, "container_path": %[2]q, "mode": "RW"}]}`, want, workspaceOf(p.Files)), &wanted))
			equal(t, got, wanted)
		})
	}
}

// Docker runs the command's value followed by its arguments, so those must not start with its name.
func TestDockerCommand(t *testing.T) {
	p := newPilot(t, poolOf(1))
	p.release()
	command := options{image: "i", docker: true}.taskInfo(p.Launch, "task", nil)["command"].(object)
	check(t, exec.Command(command["value"].(string), command["arguments"].([]string)...).Run())
	p.awaitStarts(1)
}

func TestNoOfferFits(t *testing.T) {
	m := standin.Start(t, nil, small)
	p := newPilot(t, poolOf(1, "--master", m.Address()))
	p.Pool.Resources.MilliCpus = 4000
	p.submit().await(batch.Queued, "no offer so far had 4 CPUs free: the largest had 2 CPUs")
	newPilot(t, poolOf(1, "--master", m.Address())).submit().await(batch.Running, "")
	p.cancel()
	equal(t, m.Frameworks(), 1)
}

func TestDisconnect(t *testing.T) {
	m := standin.Start(t, nil, small)
	p := newPilot(t, poolOf(2, "--master", m.Follower())).submit()
	p.await(batch.Running, "")
	m.Disconnect()
	m.Kill(taskID(p.Tag, 0))
	p.await(batch.Running, "1 of 2 tasks running: TASK_")
	equal(t, len(m.Tasks()), 2)
	p.cancel()
	awaitNothing(t, m)
}

func TestRestartLaunchesNothingTwice(t *testing.T) {
	m := standin.Start(t, nil, small)
	p := newPilot(t, poolOf(2, "--master", m.Address())).submit()
	p.await(batch.Running, "")
	m.Kill(taskID(p.Tag, 1))
	p.await(batch.Running, "1 of 2")
	p.crash()
	// A query would subscribe, and race with the master's account.
	restored, err := find(p.job(), false)
	check(t, err)
	equal(t, restored.status().State, batch.Unclear)
	p.crash()
	p.await(batch.Running, "1 of 2")
	p.crash()
	p.release()
	await(t, "the other task's end", func() bool { return !m.Tasks()[0].Live })
	query(t, p.job())
	awaitNothing(t, m)
	equal(t, len(m.Tasks()), 2)
}

func TestRestartLaunchesTheRest(t *testing.T) {
	m := standin.Start(t, nil, small)
	other := newPilot(t, poolOf(1, "--master", m.Address())).submit()
	other.await(batch.Running, "")
	p := newPilot(t, poolOf(2, "--master", m.Address())).submit()
	p.await(batch.Running, "1 of 2 tasks running: no offer so far had 1 CPU free")
	p.crash()
	other.cancel()
	p.await(batch.Running, "")
	p.awaitStarts(2)
	equal(t, len(m.Tasks()), 3)
}

func TestJobWithoutID(t *testing.T) {
	m := standin.Start(t, nil, small)
	p := newPilot(t, poolOf(1, "--master", m.Address()))
	job := p.job()
	equal(t, query(t, job).State, batch.Ended)
	p.cancel()
	p.submit().await(batch.Running, "")
	p.crash()
	equal(t, query(t, job).ID, p.id)
	check(t, System{}.Cancel(t.Context(), job))
	awaitNothing(t, m)
}

func TestTied(t *testing.T) {
	m := standin.Start(t, nil, small)
	p := newPilot(t, poolOf(1, "--master", m.Address()))
	p.Tied = true
	p.submit().await(batch.Running, "")
	p.crash()
	awaitNothing(t, m)
	p.submit().await(batch.Running, "")
	m.Disconnect()
	p.await(batch.Ended, "removed")
	p.cancel()
}

func TestCancelAfterRestart(t *testing.T) {
	m := standin.Start(t, nil, small)
	p := newPilot(t, poolOf(1, "--master", m.Address())).submit()
	p.await(batch.Running, "")
	p.crash()
	p.cancel()
	awaitNothing(t, m)
	p.cancel()
	p.await(batch.Ended, "removed")
	left, err := filepath.Glob(filepath.Dir(p.Log) + "/*.mesos")
	check(t, err)
	equal(t, len(left), 0)
}
