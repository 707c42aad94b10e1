package main

import (
	"cmp"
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

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/internal/store/workspace"
)

// A site is a workspace of its own, so that no run inherits another's memory.
type site struct {
	binary, dir string
	// server is its process.
	server int
}

func (b *bench) newSite() *site {
	return &site{binary: b.muster, dir: filepath.Join(b.scratch, fmt.Sprint("workspace-", time.Now().UnixNano()))}
}

func (s *site) command(words ...string) *exec.Cmd {
	return exec.Command(s.binary, append([]string{"--workspace", s.dir}, words...)...)
}

func (s *site) muster(words ...string) (time.Duration, error) {
	f, err := timed(s.command(words...))
	return f.took, err
}

// runArray and runFile succeed only if each task has.
func (s *site) runArray(tasks int) (time.Duration, error) {
	return s.muster("run", "--array", fmt.Sprint("1-", tasks), program)
}

func (s *site) runFile(job string) (time.Duration, error) {
	command := s.command("run", "-f", "-")
	command.Stdin = strings.NewReader(job)
	f, err := timed(command)
	return f.took, err
}

// ask reads the one object that a command prints.
func (s *site) ask(into any, words ...string) error {
	f, err := timed(s.command(append(words, "--json")...))
	return cmp.Or(err, json.Unmarshal([]byte(f.out), into))
}

func (s *site) status() (status client.Status, err error) {
	err = s.ask(&status, "status")
	return status, err
}

func (s *site) checkSuccesses(tasks int) error {
	status, err := s.status()
	if err == nil && status.Tasks.Succeeded != int64(tasks) {
		err = fmt.Errorf("%d tasks have succeeded, not %d", status.Tasks.Succeeded, tasks)
	}
	return err
}

func (s *site) up(flags ...string) error {
	_, err := s.muster(append([]string{"up"}, flags...)...)
	server, errServer := workspace.Dir(s.dir).Server()
	s.server = server.PID
	return cmp.Or(err, errServer)
}

func (b *bench) withServer(flags []string, use func(*site) (figures, error)) (result figures, err error) {
	s := b.newSite()
	if err = s.up(append(flags, "--listen", "127.0.0.1")...); err == nil {
		result, err = use(s)
	}
	_, errDown := s.muster("down")
	return result, errors.Join(err, errDown, os.RemoveAll(s.dir))
}

func (s *site) awaitNodes(count int) error {
	for began := time.Now(); time.Since(began) < 5*time.Minute; time.Sleep(20 * time.Millisecond) {
		if status, err := s.status(); err != nil || status.Nodes >= count {
			return err
		}
	}
	return fmt.Errorf("fewer than %d nodes have joined", count)
}

func (s *site) addHollow(count int) error {
	return cmp.Or(joinHollow(workspace.Dir(s.dir), count), s.awaitNodes(count))
}

// probed adds to the work's figures how long a whole `muster status` takes meanwhile, and the server's peak memory.
func (s *site) probed(work func() (figures, error)) (figures, error) {
	ctx, stop := context.WithCancel(context.Background())
	var times []time.Duration
	probing := make(chan error)
	go func() {
		for {
			took, err := s.muster("status")
			times = append(times, took)
			select {
			case <-time.After(100 * time.Millisecond):
			case <-ctx.Done():
			}
			if err != nil || ctx.Err() != nil {
				probing <- err
				return
			}
		}
	}()
	result, err := work()
	stop()
	if err = errors.Join(err, <-probing); err != nil {
		return nil, err
	}
	slices.Sort(times)
	result[statusTime] = milliseconds(times[len(times)*99/100])
	result["server's peak MB"], err = peakMB(s.server)
	return result, err
}
