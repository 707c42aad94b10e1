//go:build browser

package browser

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/test/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

// A visit is a user at a monitor.
type visit struct {
	*harness.User
	monitor harness.Monitor
	tab     *Tab
}

func newVisit(u *harness.User, flags ...string) *visit {
	tab, err := Start()
	u.Check(err)
	u.T.Cleanup(tab.Close)
	v := &visit{u, u.Monitor(flags...), tab}
	v.do(chromedp.Navigate(v.monitor.Origin + "/?token=" + v.monitor.Token))
	v.await(`location.search === ""`)
	return v
}

func (v *visit) do(actions ...chromedp.Action[chromedp.Void]) {
	v.T.Helper()
	v.Check(v.tab.Do(actions...))
}

func (v *visit) await(expression string) {
	v.T.Helper()
	v.Check(v.tab.Await(expression))
}

// evaluate returns the value of a JavaScript expression, as text.
func (v *visit) evaluate(expression string) string {
	v.T.Helper()
	value, err := Run(v.tab, chromedp.Evaluate[string]("String("+expression+")"))
	v.Check(err)
	return value
}

// open leaves the token out of the address, so the cookie must do. The page that it leaves must have had no fault.
func (v *visit) open(path string) {
	v.T.Helper()
	v.Equal(v.evaluate("faults"), "")
	v.do(chromedp.Navigate(v.monitor.Origin + path))
}

// sees waits until, for each text, some visible element that the selector matches has it.
func (v *visit) sees(selector string, texts ...string) {
	v.T.Helper()
	for _, text := range texts {
		v.await(Shows(selector, text))
	}
	v.Equal(v.evaluate("faults"), "")
}

func (v *visit) click(selector string) {
	v.T.Helper()
	v.do(chromedp.Click(chromedp.CSS(selector)))
}

// pointAt moves the pointer just inside the top left corner of an element.
func (v *visit) pointAt(selector string) {
	v.T.Helper()
	v.evaluate(fmt.Sprintf(`((element) => {
		const { left, top } = element.getBoundingClientRect();
		element.dispatchEvent(new PointerEvent("pointermove", { bubbles: true, clientX: left + 3, clientY: top + 3 }));
	})(document.querySelector(%q))`, selector))
}

// busyUser has four nodes, a failing pool, a job that has failed in two ways, one that runs, and one that cannot.
func busyUser(t *testing.T) *harness.User {
	u := harness.New(t)
	u.Muster("up")
	for _, name := range []string{"a", "b", "c", "d"} {
		u.Agent(name, "--cpus", "2", "--time", "2h", "--attr", "rack="+name)
	}
	const nineFail = "test {index} -gt 9 || { echo bad input {index} >&2; exit $((1 + {index} % 2)); }"
	u.Start("muster", "run", "--name", "sweep", "--array", "1-700", "--shell", nineFail).Expect(1)
	u.Gate("gate")
	u.Write("train.sh", "#!/bin/sh\n"+
		"muster run --name train --array 1-3 --shell 'echo epoch 1; flock -s gate true'; exit\n")
	u.Start("./train.sh")
	u.AwaitRunning(3)
	u.Muster("pool", "add", "broken", "--on", "local", "--cpus", "64", "--setup", "echo no such module >&2; false")
	u.Muster("submit", "--name", "huge", "--cpus", "64", "true")
	u.Muster("submit", "--name", "next", "--after", "train", "true")
	return u
}

var everyPage = []string{
	"/", "/jobs", "/jobs/1", "/jobs/1.1", "/jobs/2", "/jobs/2/logs",
	"/workers", "/workers/1", "/workers/server", "/pools", "/clusters", "/clients", "/absent",
}

func TestEveryPageOfABusyWorkspace(t *testing.T) {
	v := newVisit(busyUser(t))
	v.sees("#tiles", "Cores in use3 of 8", "Failed9")
	v.sees("#warnings", "no such module")
	v.sees("#failures", "exit code 2", "bad input 1")
	v.await(`document.querySelectorAll(".chart .curve").length === 5`)

	v.open("/jobs")
	v.sees("#job-1", "sweep", "691 of 700")
	v.click("#job-1 a")
	v.sees("#failures", "5 tasks exit code 2", "4 tasks exit code 1", "bad input")
	v.await(`document.querySelector(".timeline rect.failed") && document.querySelector(".timeline rect.running")`)
	v.click("#task-1-3 a")
	v.sees("#attempts", "exit code 2")
	v.sees("#log .stderr", "bad input 3")
	v.open("/jobs/4")
	v.sees("#why", "waits for job 2")

	v.open("/workers")
	v.sees("tbody tr:first-child", "server", "GiB")
	v.sees("#node-1", "busy", "2/2 CPUs", "GiB")
	v.await(`/^(2h|1h 5\dm)$/.test(document.querySelector("#node-1 .figure").textContent)`)
	v.await(`document.querySelectorAll(".heat path").length === 3`)
	// The first square of the heat map is the first node.
	v.pointAt(".heat")
	v.sees("#tip", "a\nbusy, 100%")
	v.click("#node-1 a")
	v.sees("main", "rack = a", "Running here", "2.1")
	v.await(`document.querySelectorAll(".chart .curve").length === 3`)

	v.open("/pools")
	v.sees("#pool-broken", "failing", "no such module")
	v.sees("#pilot-1", "failed")
	v.open("/clients")
	v.sees("tbody tr", v.Path("train.sh"), "connected", "muster submit")
	v.click(`a[href="/jobs/2/logs"]`)
	v.sees("#log", "epoch 1")

	v.Start("muster", "cluster", "start", "dask", "--pool", "broken", "--workers", "1")
	v.open("/clusters")
	v.sees("tbody tr", "dask", "waiting", "0 of 1")

	// On a phone, nothing may scroll sideways.
	const overflows = `[document.documentElement, ...document.querySelectorAll(".card")]
		.some((element) => element.scrollWidth > element.clientWidth)`
	v.do(chromedp.EmulateViewport(360, 740))
	for _, path := range everyPage {
		v.open(path)
		v.sees("h1", "")
		v.Equal(path+" "+v.evaluate(overflows), path+" false")
	}
}

func TestAnEmptyWorkspaceAndAFinishedOne(t *testing.T) {
	u := harness.New(t)
	u.Muster("up")
	v := newVisit(u)
	for path, text := range map[string]string{
		"/":         "No work yet",
		"/jobs":     "No jobs",
		"/workers":  "No nodes",
		"/pools":    "No pools",
		"/clusters": "No clusters",
		"/clients":  "No clients",
		"/jobs/7":   "no job",
	} {
		v.open(path)
		v.sees("main", text)
	}
	u.Muster("down")
	u.Muster("run", "--array", "1-5", "echo", "line {index}")
	v.open("/")
	v.sees("main", "The server is down.", "All work has finished", "5 succeeded")
	v.open("/jobs/1")
	v.await(`document.querySelectorAll(".timeline rect.succeeded").length === 5`)
	v.await(`!document.querySelector("[data-action]")`)
	v.open("/jobs/1/logs")
	v.sees("#log", "line 5")
	v.open("/workers")
	v.sees("#node-1", "gone")
}

func TestPagesFollowWithoutLosingTheReadersPlace(t *testing.T) {
	u := harness.New(t)
	u.Muster("up", "--here")
	v := newVisit(u)
	v.open("/jobs")
	v.do(chromedp.KeyEvent("/"))
	v.await(`document.activeElement.name === "c"`)
	v.evaluate(`document.activeElement.value = ""`)
	v.do(chromedp.KeyEvent(`name == "fi`))
	open := u.Gate("gate")
	const endsInProgressBar = `seq 200; flock -s gate true; printf '10%%\r\033[32m100%%\033[0m\n'`
	u.Muster("submit", "--name", "first", "--shell", endsInProgressBar)
	u.Muster("submit", "--name", "second", "true")
	v.sees("#job-2", "succeeded")
	v.do(chromedp.KeyEvent(`rst"` + kb.Enter))
	v.await(`new URL(location).searchParams.get("c") === 'name == "first"'`)
	v.await(`document.querySelector("#job-1") && !document.querySelector("#job-2")`)

	v.open("/jobs/1")
	v.sees("#log", "200")
	open()
	v.sees("h1", "succeeded")
	v.await(`log.lastChild.textContent === "100%"`)
	v.await(`log.scrollTop > 0 && log.scrollTop + log.clientHeight >= log.scrollHeight - 1`)

	// A browser has only six ordinary connections to a host.
	var tabs []*Tab
	for range 8 {
		tab, err := v.tab.Another()
		u.Check(err)
		u.Check(tab.Do(chromedp.Navigate(v.monitor.Origin + "/jobs")))
		tabs = append(tabs, tab)
	}
	u.Muster("submit", "--name", "third", "true")
	for _, tab := range tabs {
		u.Check(tab.Await(Shows("#job-3", "third")))
	}
}

func TestOutputHoldsStillWhileItIsBeingRead(t *testing.T) {
	u := harness.New(t)
	u.Muster("up", "--here")
	open := u.Gate("gate")
	u.Muster("submit", "--shell", "seq 200; flock -s gate true; echo the end")
	v := newVisit(u)
	v.open("/jobs/1")
	v.sees("#log", "200")
	// This scrolls up again and again, since a push may scroll down before the page has noticed.
	v.await(`(log.scrollTo(0, 0), !follow.checked)`)
	open()
	v.sees("h1", "succeeded")
	v.Equal(v.evaluate(`[log.lastChild.textContent, log.scrollTop]`), "200,0")
}

func TestActionsAskFirst(t *testing.T) {
	u := harness.New(t)
	u.Muster("up")
	u.Agent("a", "--cpus", "1")
	u.Muster("submit", "sleep", "999")
	u.AwaitRunning(1)
	v := newVisit(u)
	v.open("/jobs/1")
	for _, refusal := range []string{kb.Escape, kb.Enter} {
		v.do(chromedp.Focus(chromedp.CSS("#cancel")), chromedp.KeyEvent(kb.Enter))
		v.sees("dialog", "Cancel Job 1?")
		v.do(chromedp.KeyEvent(refusal))
		v.await(`!document.querySelector("dialog").open && document.activeElement.id === "cancel"`)
	}
	u.Equal(u.Tasks("1")[0].State, client.Running)
	confirm := func(button, question, outcome string) {
		v.click(button)
		v.sees("dialog", question)
		v.click("#yes")
		v.sees("#toast", outcome)
	}
	confirm("#cancel", "Cancel Job 1?", "Cancelled 1 task.")
	v.sees("h1", "cancelled")
	confirm("#retry", "Retry Job 1?", "1 task will run again.")
	v.sees("#attempts tr:nth-child(2)", "running")

	v.open("/workers")
	confirm(`[data-action="drain"]`, "Drain a?", "Drained 1 node (a).")
	v.sees("#node-1", "draining")
	v.click(`[data-action="off"]`)
	v.sees("dialog", "1 node (a). 1 running task")
	v.evaluate(`document.querySelector("dialog select").value = "fast"`)
	v.click("#yes")
	v.sees("main", "No nodes")
	u.Equal(u.Tasks("1")[0].State, client.Waiting)
}

func TestPagesRideOutRestarts(t *testing.T) {
	u := harness.New(t)
	u.Muster("up", "--here")
	open := u.Gate("gate")
	u.Muster("submit", "flock", "-s", "gate", "true")
	u.AwaitRunning(1)
	v := newVisit(u)
	v.evaluate(`window.sameDocument = true`)
	u.Check(syscall.Kill(u.Status().PID, syscall.SIGKILL))
	v.sees("#server-down", "The server is down", "s old")
	v.sees("#job-1", "running")
	open()
	u.Muster("up")
	v.sees("#job-1", "1 of 1 succeeded")
	v.await(`!document.querySelector("#server-down")`)

	v.monitor.Stop()
	v.sees("#offline", "does not answer", "s old")
	u.Muster("submit", "--name", "meanwhile", "true")
	port := v.monitor.Origin[strings.LastIndexByte(v.monitor.Origin, ':')+1:]
	u.Serve("monitor", "--port", port)
	v.sees("#job-2", "meanwhile")
	v.await(`offline.hidden && sameDocument`)
}

func TestMarkupStaysText(t *testing.T) {
	const markup = `"'><img src=x onerror=faults.push(1)><b id=bad>&amp;`
	u := harness.New(t)
	u.Muster("up")
	u.Agent("a", "--attr", "note="+markup)
	v := newVisit(u)
	// The first page gets it by a push, and the others when they load.
	u.Write("items", markup+"\nother\n")
	u.Start("muster", "run", "--name", markup, "--each", "items", "--shell", `echo {}; echo {} >&2; false`).Expect(1)
	u.Muster("drain", "a", "--reason", markup)
	const failsWithMarkup = "cat <<'END' >&2; false\n" + markup + "\nEND"
	u.Muster("pool", "add", "p", "--on", "local", "--min-pilots", "1", "--setup", failsWithMarkup)
	v.sees("#job-1", markup)
	for _, place := range []struct{ path, selector string }{
		{"/", "#failures"},
		{"/jobs", "#job-1"},
		{"/jobs/1", "#task-1-0"},
		{"/jobs/1", ".excerpt, summary, h1"},
		{"/jobs/1.0", "#log"},
		{"/jobs/1/logs", "#log"},
		{"/workers", "#node-1"},
		{"/workers/1", "#summary"},
		{"/pools", "#pool-p"},
		{"/jobs/1", "h1"},
	} {
		v.Equal(v.evaluate(`document.querySelector("main img, #bad")`), "null")
		v.open(place.path)
		v.sees(place.selector, markup)
	}
	v.click("#retry")
	v.sees("#question", markup)
	v.Equal(v.evaluate(`document.title`), "Job 1 "+markup+" · muster")
	v.Equal(v.evaluate(`document.querySelector("main img, #bad")`), "null")
}

func TestTheThemeIsKept(t *testing.T) {
	u := harness.New(t)
	u.Muster("up")
	v := newVisit(u, "--read-only")
	const background = `getComputedStyle(document.body).backgroundColor`
	light := v.evaluate(background)
	v.click("#theme")
	v.open("/jobs")
	u.Equal([]string{light, v.evaluate(background)}, []string{"rgb(245, 246, 248)", "rgb(14, 17, 22)"})
}
