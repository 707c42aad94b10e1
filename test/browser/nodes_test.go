//go:build browser

package browser

import (
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/test/harness"
)

// nodeStates lists the live nodes, as in "a idle, b busy".
func (v *visit) nodeStates() string {
	var states []string
	for _, n := range v.Nodes() {
		states = append(states, n.Name+" "+n.State)
	}
	return strings.Join(states, ", ")
}

func (v *visit) ask(button string, texts ...string) {
	v.T.Helper()
	v.click(button)
	v.sees("dialog", texts...)
}

func (v *visit) agree(outcome ...string) {
	v.T.Helper()
	v.click("#yes")
	v.sees("#toast", outcome...)
}

func (v *visit) openFiltered(path, expression string) {
	v.T.Helper()
	v.open(path + "?c=" + url.QueryEscape(expression))
}

// pause stops a process until resume is called, or the test ends.
func (v *visit) pause(pid int) (resume func()) {
	v.Check(syscall.Kill(pid, syscall.SIGSTOP))
	resume = func() { _ = syscall.Kill(pid, syscall.SIGCONT) }
	v.T.Cleanup(resume)
	return resume
}

func TestActionsReachOnlyWhatTheDialogNamed(t *testing.T) {
	u := harness.New(t)
	u.Muster("up")
	u.Agent("a", "--attr", "rack=7")
	v := newVisit(u)
	v.openFiltered("/workers", "rack == 7")
	v.ask("#off-these", "This stops 1 node (a). No task runs there.")
	u.Agent("b", "--attr", "rack=7")
	v.sees("#node-2", "b")
	v.agree("Turned off 1 node (a).")
	u.Await("a to leave", func() bool { return v.nodeStates() == "b idle" })

	v.await(`!document.querySelector("#node-1")`)
	v.ask("#drain-these", "Drain 1 node?", "on b.")
	u.Agent("c", "--attr", "rack=7")
	v.agree("Drained 1 node (b).")
	u.Equal(v.nodeStates(), "b drained, c idle")

	// Another agent takes the name while the question is open.
	for i, action := range []string{"off", "drain"} {
		v.open("/workers")
		v.ask(fmt.Sprintf(`#node-%d [data-action=%q]`, 3+i, action), " c?")
		u.Muster("off", "c", "--wait")
		u.Agent("c")
		v.agree("has gone meanwhile")
		u.Equal(v.nodeStates(), "b drained, c idle")
	}

	u.Muster("pool", "add", "p", "--on", "local", "--cpus", "1", "--min-pilots", "1", "--max-pilots", "2")
	u.Await("a pilot", func() bool { return len(u.Nodes()) == 3 })
	v.open("/pools")
	v.ask("#pool-p button", "1 pilot (#1)")
	u.Muster("pool", "set", "p", "--min-pilots", "2")
	u.Await("another", func() bool { return len(u.Nodes()) == 4 })
	v.agree("Turned off 1 pilot (#1)")
	v.sees("#pool-p", "paused")
	v.sees("#pilot-1", "ended")
	u.Equal(u.Nodes()[2].State, "idle")
}

func TestDialogsTellTheTruthOfDrainAndOff(t *testing.T) {
	u := harness.New(t)
	u.Muster("up")
	u.Agent("a", "--cpus", "1")
	u.Gate("gate")
	u.Muster("submit", "flock", "-s", "gate", "true")
	u.AwaitRunning(1)
	v := newVisit(u)
	v.open("/workers")
	v.ask(`[data-action="drain"]`, "Drain a?")
	u.Muster("drain", "a", "--reason", "too hot")
	v.agree("was drained already, and the first reason stays: too hot")
	v.sees("#node-1", "too hot")

	v.ask("#off-1", "1 running task will be evicted in 2m")
	v.do(chromedp.Focus(chromedp.CSS("dialog select")), chromedp.KeyEvent(kb.ArrowDown))
	v.sees("#consequence", "1 running task will finish first")
	v.NotContains(v.evaluate("consequence.textContent"), "evict")
	v.do(chromedp.KeyEvent(kb.Escape))

	v.ask(`[data-action="undrain"]`, "Undrain a?")
	u.Muster("off", "a", "--type", "peaceful")
	v.agree("node a cannot be undrained: it has been turned off")
	v.await(`toast.className === "bad" && !document.querySelector("[data-action=undrain]")`)
	// The earlier order stands, so a graceful off evicts nothing either.
	v.ask("#off-1", "will finish first", "earlier peaceful off stands")
}

func TestSilenceIsLaidAtTheRightDoor(t *testing.T) {
	u := harness.New(t)
	// A node is silent after 7 seconds.
	u.Muster("up", "--lease", "30s")
	u.Agent("a")
	agent := u.Number(strings.TrimSpace(u.Muster("run", "--shell", "echo $PPID")))
	v := newVisit(u)
	v.open("/workers")
	resume := v.pause(agent)
	v.await(`/silent for \d+s/.test(document.querySelector("#node-1").textContent)`)
	u.Contains(u.Muster("nodes"), "silent for ")
	u.Contains(u.Muster("status"), "node a is silent")
	v.open("/workers/1")
	v.sees("#silence", "Silent for ")
	v.await(`offline.hidden && !document.querySelector("#server-down")`)
	resume()
	v.sees("h1", "idle")

	v.evaluate(`window.blamed = false, new MutationObserver(() => blamed ||= /monitor does not/.test(offline.textContent))
		.observe(offline, { childList: true })`)
	resume = v.pause(u.Status().PID)
	// This is for longer than a page waits for the monitor.
	v.await(`/The server has been silent for (9|\d\d)s/.test(document.querySelector("#server-down")?.textContent)`)
	v.Equal(v.evaluate(`[blamed, document.querySelector("#silence")]`), "false,")
	resume()
	v.await(`offline.hidden && !document.querySelector("#server-down")`)
}

func TestFiltersNameAnUnknownAttributeAndCutListsSaySo(t *testing.T) {
	u := harness.New(t)
	u.Muster("up")
	u.Agent("a", "--cpus", "110", "--attr", "rack=7")
	u.Gate("gate")
	u.Write("many.sh", `#!/bin/sh
muster submit --array 1-101 flock -s gate true
for _ in 1 2 3 4 5 6; do muster submit --after 1 true; done
`)
	u.Run("./many.sh")
	u.AwaitRunning(101)
	v := newVisit(u)
	v.openFiltered("/workers", "rak =!= 7")
	v.sees(".note", `No node has the attribute rak; did you mean "rack"?`)
	v.sees("#node-1", "busy")
	v.openFiltered("/workers", "rack =!= 8")
	v.Equal(v.evaluate(`document.querySelector(".note")`), "null")
	v.openFiltered("/jobs", "faild =!= 1")
	v.sees(".note", `did you mean "failed"?`)
	v.openFiltered("/jobs/1", "exit_cod =!= 0")
	v.sees(".note", `did you mean "exit_code"?`)

	v.open("/workers/1")
	v.sees("#tasks h2", "the first 100 of 101")
	v.open("/clients")
	v.sees(".links", "the newest 6 of 7")
	u.Start("muster", "run", "--array", "1-4", "--shell", "exit {index}").Expect(1)
	v.open("/")
	v.sees("#failures", "of the newest jobs", "Job 8 has failed in other ways too")
}

func TestANodeWhoseTimeIsNearlyUp(t *testing.T) {
	u := harness.New(t)
	u.Muster("up")
	v := newVisit(u)
	v.openFiltered("/workers", `state == "ending"`)
	// It takes ordinary tasks for the first half of its time.
	u.Agent("brief", "--time", "14s")
	u.Equal(v.nodeStates(), "brief idle")
	u.Await("its last seconds", func() bool { return v.nodeStates() == "brief ending" })
	v.sees("#node-1", "ending", "its time is nearly up")
}

func TestGPUUseOfANodeAndOfATask(t *testing.T) {
	u := harness.New(t).WithGPUs()
	u.Muster("up")
	open := u.Gate("gate")
	u.Muster("submit", "--array", "1-2", "--gpus", "1", "flock", "-s", "gate", "true")
	u.Agent("a", "--cpus", "2")
	v := newVisit(u)
	v.open("/workers")
	v.sees("#node-1 [data-label=GPU]", "50%", "8 GiB of 46.9 GiB")
	v.open("/workers/1")
	v.sees("#summary", "GPU use50%", "GPU memory8 GiB")
	v.sees("#task-1-1", "80%", "4 GiB")
	v.sees("#task-1-2", "20%", "1 GiB")
	v.open("/jobs/1.2")
	v.sees("#gpu-use", "GPU so far: 20% busy, peak memory 1 GiB")
	open()
	v.sees("#gpu-use", "GPU: 20% busy, peak memory 1 GiB")
}

func TestFailedAndPastPilotsAndNodesAfterDown(t *testing.T) {
	u := harness.New(t)
	u.Muster("up")
	u.Muster("pool", "add", "good", "--on", "local", "--cpus", "2", "--mem", "1G")
	u.Start("muster", "run", "--array", "1-120", "--shell", "test {index} != 120").Expect(1)
	u.Muster("submit", "--cpus", "2", "sleep", "999")
	u.AwaitRunning(1)
	const setup = `seq -f 'loading %g' 40; printf '\033[31mno such module\033[0m\n'; exit 3`
	u.Muster("pool", "add", "bad", "--on", "local", "--min-pilots", "1", "--setup", setup)
	v := newVisit(u)
	v.open("/pools")
	v.sees("#pool-bad .cause", "its --setup ended with status 3")
	v.sees("#pool-bad .excerpt", "loading 1\n", "...", "loading 40\nno such module")
	u.Muster("down")

	v.open("/pools")
	v.click("#pilot-2 summary")
	v.sees("#pilot-2 .excerpt", "no such module")
	v.sees("#pilot-1", "ended", u.Pilots()[0].Reason)
	v.click("#pilot-1 a")
	gone := harness.List[client.Node](u, "nodes", "--all")[0]
	v.sees("#node-1", "gone", "2 CPUs", "1 GiB", "good", gone.Reason)
	left := gone.Left.UTC().Format("2006-01-02T15:04:05Z")
	v.sees(fmt.Sprintf("#node-1 [data-label=Left] time[datetime=%q]", left), "")
	v.click("#node-1 a")
	v.sees("#summary", "Attempts121")
	v.sees("#tasks h2", "Ran here", "the last 100 of 121")
	v.sees("#tasks tbody tr:first-child", "2.0", "interrupted")
	v.sees("#tasks tbody tr:has(.failed)", "1.120", "exit code 1")
	u.Start("muster", "nodes").Expect(0, "--all lists those that have gone")
}

func TestAPageSaysWhatToDoWhenTheTokenHasBeenReplaced(t *testing.T) {
	u := harness.New(t)
	u.Muster("up")
	v := newVisit(u)
	v.monitor.Stop()
	u.Check(os.Remove(u.Path("ws/monitor.token")))
	next := u.Serve("monitor", "--port", v.monitor.Origin[strings.LastIndexByte(v.monitor.Origin, ':')+1:])
	v.sees("#offline", "token has been replaced", "Open the address that muster monitor printed")
	other, err := v.tab.Another()
	u.Check(err)
	u.Check(other.Do(chromedp.Navigate(next.Origin + "/jobs")))
	u.Check(other.Await(Shows("body", "the token has been replaced")))
	u.Check(other.Do(chromedp.Navigate(next.Origin + "/?token=" + next.Token)))
	other.Close()
	v.await("offline.hidden")
}

func TestTheFocusSurvivesUpdatesAndDialogs(t *testing.T) {
	u := harness.New(t)
	u.Muster("up")
	u.Agent("a")
	u.Agent("b")
	v := newVisit(u)
	hasFocus := func(selector string) {
		t.Helper()
		v.await(fmt.Sprintf("document.activeElement.matches(%q)", selector))
	}
	press := func(selector, question string) {
		t.Helper()
		v.do(chromedp.Focus(chromedp.CSS(selector)), chromedp.KeyEvent(kb.Enter))
		v.sees("dialog", question)
	}
	v.open("/workers?nodes=all")
	press(`#node-2 [data-action="drain"]`, "Drain b?")
	v.do(chromedp.KeyEvent(kb.Tab + kb.Enter))
	hasFocus(`#node-2 [data-action="undrain"]`)

	// The row moves to the table of gone nodes.
	v.do(chromedp.Focus(chromedp.CSS("#node-1 a")))
	u.Muster("off", "a", "--wait")
	hasFocus("#gone #node-1 a")

	// The button goes while its question is open.
	press("#off-2", "Turn off")
	u.Muster("off", "b", "--wait")
	v.sees("#gone #node-2", "gone")
	v.do(chromedp.KeyEvent(kb.Escape))
	hasFocus("#live tbody")
	u.Agent("c")
	v.sees("#node-3", "idle")
	hasFocus("#live tbody")
	v.do(chromedp.KeyEvent(kb.Tab))
	hasFocus("#server a")
}

// overflows lists what reaches beyond the window or its card. What has a scroll bar or an ellipsis of its own is fine.
const overflows = `[...document.querySelectorAll("html, header nav, .card, .tile, td, dialog[open]")]
	.filter((element) => element.checkVisibility() && element.scrollWidth > element.clientWidth + 1)
	.map((element) => element.nodeName + "#" + element.id + " " + element.innerText.slice(0, 60))`

// kindsOfLinks lists the page's links to other pages, each after its kind. Links that differ only in the values of
// their parameters are of one kind, and so are those to the tasks of one job.
const kindsOfLinks = `[...document.querySelectorAll("a[href^='/']:not([download])")].map((link) => {
	const kind = link.pathname.replace(/\.\d+/, ".N") + "?" + [...new URL(link).searchParams.keys()].sort();
	return kind + " " + link.pathname + link.search;
}).join("\n")`

func TestNoPageOverflowsOnAPhone(t *testing.T) {
	long := strings.Repeat("wide_", 12)
	u := harness.New(t).WithGPUs()
	u.Muster("up")
	u.Agent("gone"+long, "--cpus", "2")
	u.Write("sheet.csv", "sample,"+long+"\n"+long+long+",1\nb,"+long+"\n")
	const fails = "echo {sample}{sample} >&2; false"
	u.Start("muster", "run", "--name", long, "--each", "sheet.csv", "--retries", "1", "--shell", fails).Expect(1)
	u.Muster("off", "gone"+long, "--wait")
	u.Agent(long, "--cpus", "4", "--time", "2h", "--attr", long+"="+long)
	u.Gate("gate")
	u.Muster("submit", "--name", "gang", "--ranks", "2", "--gpus", "1", "flock", "-s", "gate", "true")
	u.AwaitRunning(1)
	u.Muster("drain", long, "--reason", long+long)
	u.Muster("pool", "add", long[:30], "--on", "local", "--setup", "echo "+long+long+"; false")
	u.Muster("submit", "--after", "gang", "echo", long+long)
	u.Start("muster", "cluster", "start", "dask", "--name", long[:30], "--workers", "1")
	v := newVisit(u)
	v.sees("#warnings", "--setup")
	v.do(chromedp.EmulateViewport(390, 844))

	// This follows the links, so that it also finds the pages that are added later.
	paths := []string{"/", "/absent", "/workers?nodes=all", "/workers?c=" + long + long, "/jobs?c=" + long + "%3E"}
	seen := map[string]bool{}
	for i := 0; i < len(paths); i++ {
		v.open(paths[i])
		v.evaluate(`document.querySelectorAll("details").forEach((details) => details.open = true)`)
		if found := v.evaluate(overflows); found != "" {
			t.Errorf("%s overflows: %s", paths[i], found)
		}
		if os.Getenv("SCREENSHOTS") != "" {
			v.inEachLook(fmt.Sprint("page-", i), func() {})
		}
		for line := range strings.Lines(v.evaluate(kindsOfLinks)) {
			kind, path, _ := strings.Cut(strings.TrimSpace(line), " ")
			if !seen[kind] {
				seen[kind] = true
				paths = append(paths, path)
			}
		}
	}
	for _, path := range strings.Fields("/jobs/1 /jobs/1.0 /jobs/1/logs /workers/1 /workers/2 /workers/server /clients") {
		u.Equal([]any{path, slices.Contains(paths, path)}, []any{path, true})
	}
	v.open("/workers")
	v.ask("#off-2", long)
	v.Equal(v.evaluate(overflows), "")
}
