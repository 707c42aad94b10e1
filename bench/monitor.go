package main

import (
	"bufio"
	"context"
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

// The size of the workspace that the monitor shows.
const (
	monitoredTasks = 1_000_000
	monitoredNodes = 2000
)

type page struct {
	// path has JOB in place of a job's id.
	path string
	// selector finds an element that is there once the page has been drawn.
	selector string
}

func (p page) pathFor(job string) string { return strings.Replace(p.path, "JOB", job, 1) }

// openPages are ten different ones, so that they share as little as pages can.
var openPages = []page{
	{"/", ".chart .curve"},
	{"/jobs", "#job-1"},
	{"/jobs/JOB", "#summary"},
	{`/jobs/JOB?c=state+%3D%3D+%22failed%22`, "#tasks"},
	{"/jobs/JOB/logs", "#log"},
	{"/workers", "#server"},
	{"/workers?heat=cpu&c=cpus+%3E+8", "#node-1"},
	{"/workers/1", "#summary"},
	{"/pools", "#pools"},
	{"/clients", "#list"},
}

var timedPages = slices.Concat(openPages, []page{
	{"/clusters", "#list"},
	{"/jobs/JOB.1", "#attempts"},
	{"/jobs/JOB?c=exit_code+%3D%3D+137", "#tasks"},
})

// A monitoredDeployment is a real server with hollow agents, a finished job, and a monitor.
type monitoredDeployment struct {
	*deployment
	// address has the monitor's token as its query.
	address    *url.URL
	monitorPID int
}

func (b *bench) withMonitor(use func(*monitoredDeployment) (figures, error)) (figures, error) {
	return b.withServer(nil, func(d *deployment) (figures, error) {
		monitor := d.command("monitor", "--port", "0")
		out, err := monitor.StdoutPipe()
		if err != nil {
			return nil, err
		}
		if err := monitor.Start(); err != nil {
			return nil, err
		}
		defer func() {
			_ = monitor.Process.Kill()
			_ = monitor.Wait()
		}()
		line, err := bufio.NewReader(out).ReadString('\n')
		if err != nil {
			return nil, err
		}
		address, err := url.Parse(strings.TrimSpace(line))
		if err != nil {
			return nil, err
		}
		if _, err := d.dispatch(b.scaled(monitoredNodes), b.scaled(monitoredTasks)); err != nil {
			return nil, err
		}
		return use(&monitoredDeployment{d, address, monitor.Process.Pid})
	})
}

// monitorCost times the server's dispatch with and without open pages.
func (b *bench) monitorCost() error {
	tasks := b.scaled(3 * monitoredTasks)
	withPages := func(name string, pages []page) contender {
		return contender{name, func() (figures, error) {
			return b.withMonitor(func(m *monitoredDeployment) (figures, error) { return m.runWatched(tasks, pages) })
		}}
	}
	title := fmt.Sprintf("%d tasks on %d hollow agents", tasks, b.scaled(monitoredNodes))
	return b.compare(title, []string{rate},
		withPages(fmt.Sprint(len(openPages), " pages"), openPages),
		withPages("no page", nil))
}

// runWatched times an array while the pages are open.
func (m *monitoredDeployment) runWatched(tasks int, pages []page) (figures, error) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	var updates atomic.Int64
	for _, page := range pages {
		if err := m.watch(ctx, page.pathFor("last"), &updates); err != nil {
			return nil, err
		}
	}
	serverBefore := cpuSeconds(m.serverPID)
	monitorBefore := cpuSeconds(m.monitorPID)
	took, err := m.runArray(tasks)
	if err != nil {
		return nil, err
	}
	// A page that had fallen silent would cost nothing.
	fewestUpdates := int64(len(pages)) * int64(took/(2*time.Second))
	if updates.Load() < fewestUpdates {
		return nil, fmt.Errorf("the pages got %d messages in %s", updates.Load(), took)
	}
	return figures{
		rate:                   perSecond(tasks, took),
		serverCost:             microsecondsEach(tasks, cpuSeconds(m.serverPID)-serverBefore),
		"monitor, % of a core": (cpuSeconds(m.monitorPID) - monitorBefore) / took.Seconds() * 100,
	}, nil
}

// watch does to the monitor what an open page does, and counts its updates. It needs no browser, as that would be
// on another machine.
func (m *monitoredDeployment) watch(ctx context.Context, path string, updates *atomic.Int64) error {
	address := fmt.Sprintf("ws://%s/live?%s&page=%s", m.address.Host, m.address.RawQuery, url.QueryEscape(path))
	socket, _, err := websocket.Dial(ctx, address, nil)
	if err != nil {
		return err
	}
	socket.SetReadLimit(-1)
	if _, _, err := socket.Read(ctx); err != nil {
		return err
	}
	go func() {
		for {
			if _, _, err := socket.Read(ctx); err != nil {
				return
			}
			updates.Add(1)
		}
	}()
	return nil
}

// pageTimes times each page in Chromium, from asking for it until it has been drawn. Nothing of it is cached.
func (b *bench) pageTimes() error {
	tab, err := browser.Start()
	if err != nil {
		return err
	}
	defer tab.Close()
	_, err = b.withMonitor(func(m *monitoredDeployment) (figures, error) {
		var contenders []contender
		for _, page := range timedPages {
			contenders = append(contenders, contender{page.path, func() (figures, error) { return m.timePage(tab, page) }})
		}
		title := fmt.Sprintf("%d tasks and %d nodes", b.scaled(monitoredTasks), b.scaled(monitoredNodes))
		return nil, b.compare(title, nil, contenders...)
	})
	return err
}

func (m *monitoredDeployment) timePage(tab *browser.Tab, page page) (figures, error) {
	if err := m.clearCache(tab); err != nil {
		return nil, err
	}
	began := time.Now()
	if err := tab.Do(chromedp.Navigate("http://" + m.address.Host + page.pathFor("1"))); err != nil {
		return nil, err
	}
	if err := tab.Await(browser.Shows(page.selector, "")); err != nil {
		return nil, err
	}
	return figures{elapsed: milliseconds(time.Since(began))}, nil
}

// clearCache sends an action that changes nothing, as any action makes the monitor forget what it has read.
func (m *monitoredDeployment) clearCache(tab *browser.Tab) error {
	const retry = `fetch("/actions", {method: "POST", body: new URLSearchParams({action: "retry", target: "1"})})
		.then((response) => (window.cleared = response.ok))`
	icon := fmt.Sprintf("http://%s/static/icon.svg?%s", m.address.Host, m.address.RawQuery)
	if err := tab.Do(chromedp.Navigate(icon)); err != nil {
		return err
	}
	if _, err := browser.Run(tab, chromedp.Evaluate[bool]("Boolean("+retry+")")); err != nil {
		return err
	}
	return tab.Await("window.cleared")
}
