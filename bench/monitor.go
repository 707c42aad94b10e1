package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/coder/websocket"
	"github.com/shirou/gopsutil/v4/process"

	"github.com/muster-hpc/muster/internal/workspace"
	"github.com/muster-hpc/muster/test/browser"
)

// watchedPages are ten different ones, so that they share as little as pages can. JOB is the one that runs.
var watchedPages = []struct{ path, drawn string }{
	{"/", ".chart .curve"}, {"/jobs", "#job-1"}, {"/jobs/JOB", "#summary"}, {`/jobs/JOB?c=state+%3D%3D+%22failed%22`, "#tasks"},
	{"/jobs/JOB/logs", "#log"}, {"/workers", "#server"}, {"/workers?heat=cpu&c=cpus+%3E+8", "#node-1"}, {"/workers/1", "#summary"},
	{"/pools", "#pools"}, {"/clients", "#list"},
}

// A watchedWorkspace is a real server with hollow agents, and a monitor.
type watchedWorkspace struct {
	*bench
	dir             string
	address         *url.URL
	server, monitor *process.Process
}

// withWatched gives each use a new workspace, so that none inherits another's memory.
func (b *bench) withWatched(use func(*watchedWorkspace) error) (err error) {
	w := &watchedWorkspace{bench: b, dir: filepath.Join(b.scratch, fmt.Sprint(time.Now().UnixNano()))}
	if _, err := w.muster("up", "--listen", "127.0.0.1"); err != nil {
		return err
	}
	defer func() {
		_, errDown := w.muster("down")
		err = errors.Join(err, errDown)
	}()
	monitor := exec.Command(b.muster, "monitor", "--workspace", w.dir, "--port", "0")
	out, err := monitor.StdoutPipe()
	if err = errors.Join(err, monitor.Start()); err != nil {
		return err
	}
	defer func() { _ = errors.Join(monitor.Process.Kill(), monitor.Wait()) }()
	line, err := bufio.NewReader(out).ReadString('\n')
	if err == nil {
		w.address, err = url.Parse(strings.TrimSpace(line))
	}
	var status struct{ PID, Nodes int32 }
	for err = errors.Join(err, joinHollow(context.Background(), workspace.Dir(w.dir), b.nodes)); err == nil && int(status.Nodes) < b.nodes; {
		err = b.ask(&status, "status", "--workspace", w.dir)
	}
	if err != nil {
		return err
	}
	w.server, w.monitor = &process.Process{Pid: status.PID}, &process.Process{Pid: int32(monitor.Process.Pid)}
	return use(w)
}

func (w *watchedWorkspace) muster(words ...string) (time.Duration, error) {
	_, took, err := timed(exec.Command(w.bench.muster, append([]string{"--workspace", w.dir}, words...)...))
	return took, err
}

// runJobs succeeds only if each task has.
func (w *watchedWorkspace) runJobs(count int) (took time.Duration, _ error) {
	for range count {
		each, err := w.muster("run", "--array", fmt.Sprint("1-", w.tasks), program)
		if took += each; err != nil {
			return 0, err
		}
	}
	return took, nil
}

// watch does to the monitor what open pages do. Their browsers would be on other machines.
func (w *watchedWorkspace) watch(ctx context.Context, job string, updates *atomic.Int64) error {
	for _, page := range watchedPages {
		address := fmt.Sprintf("ws://%s/live?%s&page=%s", w.address.Host, w.address.RawQuery, url.QueryEscape(strings.Replace(page.path, "JOB", job, 1)))
		socket, _, err := websocket.Dial(ctx, address, nil)
		if err != nil {
			return err
		}
		socket.SetReadLimit(-1)
		if _, _, err = socket.Read(ctx); err != nil {
			return err
		}
		go func() {
			for _, _, err := socket.Read(ctx); err == nil; _, _, err = socket.Read(ctx) {
				updates.Add(1)
			}
		}()
	}
	return nil
}

func cpuSeconds(p *process.Process) float64 {
	times, _ := p.Times()
	return times.User + times.System
}

// monitorCost times the server's dispatch with and without open pages.
func (b *bench) monitorCost() error {
	const jobs = 3
	var serverTime, monitorTime [2][]float64
	run := func(watched int) runner {
		return func() (took time.Duration, _ error) {
			err := b.withWatched(func(w *watchedWorkspace) (err error) {
				ctx, cancel := context.WithCancel(context.Background())
				defer cancel()
				var updates atomic.Int64
				if _, err = w.runJobs(1); err == nil && watched == 1 {
					err = w.watch(ctx, "last", &updates)
				}
				if err != nil {
					return err
				}
				server, monitor := cpuSeconds(w.server), cpuSeconds(w.monitor)
				took, err = w.runJobs(jobs)
				serverTime[watched] = append(serverTime[watched], (cpuSeconds(w.server)-server)/float64(jobs*b.tasks)*1e6)
				monitorTime[watched] = append(monitorTime[watched], (cpuSeconds(w.monitor)-monitor)/took.Seconds()*100)
				// A page that had fallen silent would cost nothing.
				if due := int64(watched*len(watchedPages)) * int64(took/(2*time.Second)); updates.Load() < due {
					err = errors.Join(err, fmt.Errorf("the pages got %d messages in %s", updates.Load(), took))
				}
				return err
			})
			return took, err
		}
	}
	fmt.Printf("%d jobs of %d tasks on %d hollow agents, in tasks a second; muster has %d pages open\n", jobs, b.tasks, b.nodes, len(watchedPages))
	err := b.compare("no page", run(0), run(1), func(took time.Duration) float64 { return float64(jobs*b.tasks) / took.Seconds() })
	if err == nil {
		fmt.Printf("the server's CPU time for a task: %.2f µs, and %.2f µs with pages; the monitor then uses %.1f%% of a core\n",
			median(serverTime[0]), median(serverTime[1]), median(monitorTime[1]))
	}
	return err
}

// pageTimes times each page in Chromium, from asking for it until it has been drawn. Nothing of it is cached.
func (b *bench) pageTimes() error {
	tab, err := browser.Start()
	if err != nil {
		return err
	}
	defer tab.Close()
	return b.withWatched(func(w *watchedWorkspace) error {
		if _, err := w.runJobs(1); err != nil {
			return err
		}
		fmt.Printf("%d tasks and %d nodes, in milliseconds\n%-48s %8s %8s\n", b.tasks, b.nodes, "page", "median", "longest")
		pages := append(slices.Clone(watchedPages), []struct{ path, drawn string }{
			{"/clusters", "#list"}, {"/jobs/JOB.1", "#attempts"}, {"/jobs/JOB?c=exit_code+%3D%3D+137", "#tasks"},
		}...)
		times := make([][]float64, len(pages))
		for range b.pairs {
			for i, page := range pages {
				took, err := w.timePage(tab, strings.Replace(page.path, "JOB", "1", 1), page.drawn)
				if times[i] = append(times[i], took.Seconds()*1000); err != nil {
					return err
				}
			}
		}
		for i, page := range pages {
			fmt.Printf("%-48s %8.0f %8.0f\n", page.path, median(times[i]), slices.Max(times[i]))
		}
		return nil
	})
}

func (w *watchedWorkspace) timePage(tab *browser.Tab, path, drawn string) (time.Duration, error) {
	// An action makes the monitor forget what it has read. This one changes nothing.
	forget := `fetch("/actions", {method: "POST", body: new URLSearchParams({action: "retry", target: "1"})}).then((r) => (window.forgot = r.ok))`
	err := tab.Do(chromedp.Navigate(fmt.Sprintf("http://%s/static/icon.svg?%s", w.address.Host, w.address.RawQuery)))
	if _, errForget := browser.Run(tab, chromedp.Evaluate[bool]("Boolean("+forget+")")); err == nil {
		err = errors.Join(errForget, tab.Await("window.forgot"))
	}
	began := time.Now()
	if err == nil {
		err = errors.Join(tab.Do(chromedp.Navigate("http://"+w.address.Host+path)), tab.Await(browser.Shows(drawn, "")))
	}
	return time.Since(began), err
}
