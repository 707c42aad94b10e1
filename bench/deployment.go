package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/internal/store/workspace"
)

// A deployment is a workspace and its server. Each run has its own, so that it inherits no other's memory.
type deployment struct {
	binary    string
	dir       string
	serverPID int
}

func (b *bench) newDeployment() *deployment {
	name := fmt.Sprint("workspace-", time.Now().UnixNano())
	return &deployment{binary: b.binary, dir: filepath.Join(b.scratch, name)}
}

// withServer calls use with a new deployment, whose `muster up` has the flags, and then removes it.
func (b *bench) withServer(flags []string, use func(*deployment) (figures, error)) (_ figures, err error) {
	d := b.newDeployment()
	defer func() { err = errors.Join(err, d.remove()) }()
	if err := d.up(append(flags, "--listen", "127.0.0.1")...); err != nil {
		return nil, err
	}
	return use(d)
}

// onNewServer returns a contender that gets a server with no nodes in each round.
func (b *bench) onNewServer(name string, use func(*deployment) (figures, error)) contender {
	return contender{name, func() (figures, error) { return b.withServer(nil, use) }}
}

func (d *deployment) up(flags ...string) error {
	if _, err := d.muster(append([]string{"up"}, flags...)...); err != nil {
		return err
	}
	server, err := workspace.Dir(d.dir).Server()
	if err != nil {
		return err
	}
	d.serverPID = server.PID
	return nil
}

func (d *deployment) remove() error {
	if _, err := d.muster("down"); err != nil {
		return err
	}
	return os.RemoveAll(d.dir)
}

func (d *deployment) command(words ...string) *exec.Cmd {
	return exec.Command(d.binary, append([]string{"--workspace", d.dir}, words...)...)
}

// muster times a command that must succeed.
func (d *deployment) muster(words ...string) (time.Duration, error) {
	result, err := timeCommand(d.command(words...))
	return result.took, err
}

// runArray succeeds only if each task has.
func (d *deployment) runArray(tasks int) (time.Duration, error) {
	return d.muster("run", "--array", fmt.Sprint("1-", tasks), program)
}

// runFile runs the content of a job file, and succeeds only if each task has.
func (d *deployment) runFile(job string) (time.Duration, error) {
	command := d.command("run", "-f", "-")
	command.Stdin = strings.NewReader(job)
	result, err := timeCommand(command)
	return result.took, err
}

// readJSON reads the one object that a command prints.
func (d *deployment) readJSON(into any, words ...string) error {
	result, err := timeCommand(d.command(append(words, "--json")...))
	if err != nil {
		return err
	}
	return json.Unmarshal([]byte(result.out), into)
}

func (d *deployment) status() (client.Status, error) {
	var status client.Status
	err := d.readJSON(&status, "status")
	return status, err
}

func (d *deployment) checkSuccesses(tasks int) error {
	status, err := d.status()
	if err != nil {
		return err
	}
	if status.Tasks.Succeeded != int64(tasks) {
		return fmt.Errorf("%d tasks have succeeded, not %d", status.Tasks.Succeeded, tasks)
	}
	return nil
}

func (d *deployment) awaitNodes(count int) error {
	deadline := time.Now().Add(5 * time.Minute)
	for time.Now().Before(deadline) {
		status, err := d.status()
		if err != nil {
			return err
		}
		if status.Nodes >= count {
			return nil
		}
		time.Sleep(20 * time.Millisecond)
	}
	return fmt.Errorf("fewer than %d nodes have joined", count)
}

func (d *deployment) addHollowAgents(count int) error {
	if err := startHollowAgents(workspace.Dir(d.dir), count); err != nil {
		return err
	}
	return d.awaitNodes(count)
}

// whileProbing adds to the work's figures how long a whole `muster status` takes meanwhile, and the server's peak
// memory.
func (d *deployment) whileProbing(work func() (figures, error)) (figures, error) {
	ctx, stop := context.WithCancel(context.Background())
	var times []time.Duration
	var probe errgroup.Group
	probe.Go(func() (err error) {
		times, err = d.timeStatuses(ctx)
		return err
	})
	result, errWork := work()
	stop()
	errProbe := probe.Wait()
	if errWork != nil {
		return nil, errWork
	}
	if errProbe != nil {
		return nil, errProbe
	}
	peak, err := peakMB(d.serverPID)
	if err != nil {
		return nil, err
	}
	slices.Sort(times)
	result[statusTime] = milliseconds(times[len(times)*99/100])
	result[serverPeak] = peak
	return result, nil
}

// timeStatuses runs `muster status` at least once, and then again and again until the context ends.
func (d *deployment) timeStatuses(ctx context.Context) ([]time.Duration, error) {
	var times []time.Duration
	for {
		took, err := d.muster("status")
		if err != nil {
			return nil, err
		}
		times = append(times, took)
		select {
		case <-time.After(100 * time.Millisecond):
		case <-ctx.Done():
			return times, nil
		}
	}
}
