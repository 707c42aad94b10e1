package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/coder/websocket"

	"github.com/muster-hpc/muster/test/browser"
)

// watchedPages are ten different ones, so that they share as little as pages can. JOB is the one that runs.
var watchedPages = []struct{ path, drawn string }{
	{"/", ".chart .curve"}, {"/jobs", "#job-1"}, {"/jobs/JOB", "#summary"}, {`/jobs/JOB?c=state+%3D%3D+%22failed%22`, "#tasks"},
	{"/jobs/JOB/logs", "#log"}, {"/workers", "#server"}, {"/workers?heat=cpu&c=cpus+%3E+8", "#node-1"}, {"/workers/1", "#summary"},
	{"/pools", "#pools"}, {"/clients", "#list"},
}

const watchedTasks, watchedNodes = 1_000_000, 2000

// A watchedWorkspace is a real server with hollow agents, a finished job, and a monitor.
type watchedWorkspace struct {
	*site
	address *url.URL
	monitor int
}

func (b *bench) withWatched(use func(*watchedWorkspace) (figures, error)) (figures, error) {
	return b.withServer(nil, func(s *site) (figures, error) {
		monitor := s.command("monitor", "--port", "0")
		out, err := monitor.StdoutPipe()
		if err = errors.Join(err, monitor.Start()); err != nil {
			return nil, err
		}
		defer func() { _ = errors.Join(monitor.Process.Kill(), monitor.Wait()) }()
		line, errLine := bufio.NewReader(out).ReadString('\n')
		address, errAddress := url.Parse(strings.TrimSpace(line))
		if _, err := s.dispatch(b.sized(watchedNodes), b.sized(watchedTasks)); errors.Join(errLine, errAddress, err) != nil {
			return nil, errors.Join(errLine, errAddress, err)
		}
		return use(&watchedWorkspace{s, address, monitor.Process.Pid})
	})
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

// monitorCost times the server's dispatch with and without open pages.
func (b *bench) monitorCost() error {
	tasks := b.sized(3 * watchedTasks)
	run := func(pages int) func() (figures, error) {
		return func() (figures, error) {
			return b.withWatched(func(w *watchedWorkspace) (figures, error) {
				ctx, cancel := context.WithCancel(context.Background())
				defer cancel()
				var updates atomic.Int64
				if pages > 0 {
					if err := w.watch(ctx, "last", &updates); err != nil {
						return nil, err
					}
				}
				server, monitor := cpuSeconds(w.server), cpuSeconds(w.monitor)
				took, err := w.runArray(tasks)
				// A page that had fallen silent would cost nothing.
				if updates.Load() < int64(pages)*int64(took/(2*time.Second)) {
					err = errors.Join(err, fmt.Errorf("the pages got %d messages in %s", updates.Load(), took))
				}
				return figures{
					rate: perSecond(tasks, took), serverCost: microsecondsEach(tasks, cpuSeconds(w.server)-server),
					"monitor, % of a core": (cpuSeconds(w.monitor) - monitor) / took.Seconds() * 100,
				}, err
			})
		}
	}
	return b.compare(fmt.Sprintf("%d tasks on %d hollow agents", tasks, b.sized(watchedNodes)), []string{rate},
		contender{fmt.Sprint(len(watchedPages), " pages"), run(len(watchedPages))}, contender{"no page", run(0)})
}

// pageTimes times each page in Chromium, from asking for it until it has been drawn. Nothing of it is cached.
func (b *bench) pageTimes() error {
	tab, err := browser.Start()
	if err != nil {
		return err
	}
	defer tab.Close()
	_, err = b.withWatched(func(w *watchedWorkspace) (figures, error) {
		var pages []contender
		for _, page := range append(slices.Clone(watchedPages), []struct{ path, drawn string }{
			{"/clusters", "#list"}, {"/jobs/JOB.1", "#attempts"}, {"/jobs/JOB?c=exit_code+%3D%3D+137", "#tasks"},
		}...) {
			pages = append(pages, contender{page.path, func() (figures, error) {
				took, err := w.timePage(tab, strings.Replace(page.path, "JOB", "1", 1), page.drawn)
				return figures{elapsed: milliseconds(took)}, err
			}})
		}
		return nil, b.compare(fmt.Sprintf("%d tasks and %d nodes", b.sized(watchedTasks), b.sized(watchedNodes)), nil, pages...)
	})
	return err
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
