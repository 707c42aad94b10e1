//go:build browser

package browser

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/muster-hpc/muster/test/harness"
)

// textsOf joins those of all elements that match.
func textsOf(selector string) string {
	const texts = `[...document.querySelectorAll(%q)].map((e) => e.textContent.trim().replace(/\s+/g, " ")).join("|")`
	return fmt.Sprintf(texts, selector)
}

// reads waits until the elements that match have just these texts.
func (v *visit) reads(selector string, texts ...string) {
	v.T.Helper()
	v.await(fmt.Sprintf("%s === %q", textsOf(selector), strings.Join(texts, "|")))
}

// followLink works on a page that is still loading, in which click may lose its element.
func (v *visit) followLink(selector string) {
	v.T.Helper()
	link := fmt.Sprintf("document.querySelector(%q)", selector)
	v.await(link + "?.checkVisibility()")
	v.evaluate(link + ".click()")
}

// fitAPhone leaves the window at that width.
func (v *visit) fitAPhone(paths ...string) {
	v.T.Helper()
	const overflows = `[document.documentElement, ...document.querySelectorAll(".card, .step")]
		.some((element) => element.scrollWidth > element.clientWidth)`
	v.do(chromedp.EmulateViewport(390, 800))
	for _, path := range paths {
		v.open(path)
		v.Equal(path+" "+v.evaluate(overflows), path+" false")
	}
}

func TestCancelAndRetryCountLaterJobs(t *testing.T) {
	u := harness.New(t)
	u.Muster("up")
	u.Agent("a", "--cpus", "2")
	u.Muster("submit", "--array", "1-2", "sleep", "999")
	u.Muster("submit", "--array", "1-500", "--after", "1", "true")
	u.Muster("submit", "--after", "2", "true")
	u.Muster("submit", "--after-any", "1", "--cpus", "64", "true")
	u.AwaitRunning(2)
	v := newVisit(u)
	v.open("/jobs/1")
	v.click("#cancel")
	v.sees("dialog", "This cancels 503 tasks, including 501 later tasks in jobs 2 and 3.")
	u.Equal(u.Status().Tasks.Running, int64(2))
	v.click("#yes")
	v.sees("#toast", "Cancelled 503 tasks")
	u.Await("the ends", func() bool { return u.Status().Tasks.Cancelled == 503 })

	v.open("/jobs/2")
	v.click("#retry")
	v.sees("#toast", "retry that one first")
	v.open("/jobs/1")
	v.click("#retry")
	v.sees("dialog", "This runs 503 tasks again, including 501 later tasks in jobs 2 and 3.")
	v.click("#yes")
	v.sees("#toast", "503 tasks will run again")
	u.Equal(u.Status().Tasks.Cancelled, int64(0))
}

const pipeline = `name = "study"
each = "samples.csv"
after = ["fetch"]

[[task]]
name = "align"
key = ["sample", "lane"]
command = "test -e {reads} || { echo cannot open {reads} >&2; exit 1; }"

[[task]]
name = "merge"
gather = "sample"
after-each = ["align"]
command = "echo merging {sample} from {lane...}"

[[task]]
name = "call"
gather = "sample"
after-each = ["merge"]
stdout = "{sample}.vcf"
command = "echo calling {sample}"
`

func TestAPipelineIsShownAsOne(t *testing.T) {
	u := harness.New(t)
	u.Muster("up", "--here")
	u.Write("ok.fq", "")
	u.Write("samples.csv", "sample,lane,reads\nblood,1,ok.fq\nblood,2,ok.fq\n<b id=bad>,1,ok.fq\n"+
		"skin,1,ok.fq\nskin,2,lost.fq\n")
	u.Write("study.toml", pipeline)
	u.Muster("submit", "--name", "fetch", "true")
	u.Muster("submit", "--file", "study.toml")
	u.Muster("submit", "--name", "report", "--after", "study", "true")
	u.Start("muster", "wait", "study").Expect(1)
	v := newVisit(u)
	v.open("/jobs/2")
	v.reads(".level .step-title",
		"Job 1 fetch succeeded", "align failed", "merge cancelled", "call cancelled", "Job 3 report cancelled")
	v.sees(".step", "1 failed, 4 of 5 succeeded", "after each of align", "after Job 1 fetch", "after call")
	v.await(`document.querySelectorAll(".edge.each").length === 2 && document.querySelectorAll(".edge").length === 4`)
	v.reads("#items th", "sample", "align", "merge", "call", "Failure")
	v.reads("#items td.name", "skin", "blood", "<b id=bad>")
	v.reads("#items tr:nth-child(1) .state", "1 of 2 failed", "cancelled", "cancelled")
	v.reads("#items tr:nth-child(2) .state", "2 of 2 succeeded", "succeeded", "succeeded")
	v.followLink("#items td:nth-child(4) .cancelled")
	v.sees("h1", "align[skin/2]")
	v.sees("#log", "cannot open lost.fq")

	v.open("/jobs/1")
	v.followLink("#steps .other")
	v.sees("h1", "Job 2 study")
	v.followLink("#step-1")
	v.sees("h1", "Step 2.merge")
	v.sees("#summary", "merging {sample}", "2 of 3")
	v.reads("#tasks td.name", "2.5 merge[blood]", "2.6 merge[<b id=bad>]", "2.7 merge[skin]")
	v.followLink("#task-2-5 a")
	v.sees(".command", "echo merging blood from 1 2")

	v.open("/jobs/2.call[blood]")
	v.sees("#output", "Standard output goes to "+u.Path("blood.vcf"))
	u.NotContains(v.evaluate("log.textContent"), "Nothing has been written")
	v.open("/jobs/2/logs")
	v.sees("#output", "Standard output of call goes to {sample}.vcf")
	v.fitAPhone("/jobs/2", "/jobs/2.merge", "/jobs/2.8", "/jobs/3")
}

func TestItemsAreFollowedThroughJobs(t *testing.T) {
	u := harness.New(t)
	u.Muster("up", "--here")
	u.Muster("submit", "--name", "make", "--array", "1-30", "true")
	const twoWays = `case {index} in 2[67]) echo no space for {index};; 28) echo bad header;; *) exit 0;; esac >&2; false`
	u.Start("muster", "run", "--name", "use", "--array", "1-30", "--after-each", "make", "--shell", twoWays).Expect(1)
	v := newVisit(u)
	v.open("/jobs/1")
	v.reads("#items th", "Item", "make", "Job 2 use", "Failure")
	v.reads("#items tr:nth-child(-n+4) td.name", "26", "27", "28", "1")
	v.followLink("#items .paging a")
	v.sees("#items", "21 to 30 of 30")
	v.open("/jobs/2")
	v.reads("#failures summary", "2 tasks exit code 1 no space for 26 at 26-27", "1 task exit code 1 bad header at 28")
}

func TestASheetIsSortedAndFilteredByItsColumns(t *testing.T) {
	u := harness.New(t)
	u.Muster("up")
	rows := "c1,c2,c3,c4,c5,password,path,rate,state\n"
	for i := range 120 {
		rows += fmt.Sprintf("a,b,c,d,e,secret%d,%s/%d.fq,%d,%c\n", i, strings.Repeat("/deep", 60), i, i*7%120, 'x'+i%2)
	}
	u.Write("rows.csv", rows)
	u.Muster("submit", "--each", "rows.csv", "echo", "{path}")
	v := newVisit(u)
	v.open("/jobs/1")
	v.reads(".sorts", "path", "rate", "state")
	v.sees(".constant", "c1 a", "password ***")
	v.sees("#task-1-7 .cell", "deep/7.fq")
	const rates = "#tasks tr:nth-child(-n+3) td:nth-child(4)"
	v.followLink("th:nth-child(4) a")
	v.reads(rates, "0", "1", "2")
	v.followLink("#paging a")
	v.reads(rates, "50", "51", "52")
	v.followLink("th:nth-child(4) a")
	v.reads(rates, "119", "118", "117")
	v.followLink("#tasks tr:nth-child(2) td:nth-child(5) a")
	v.reads(rates, "118", "116", "114")
	u.Equal(v.evaluate(`document.querySelector("input[name=c]").value`), `row_state == "x"`)
	v.followLink("#paging a")
	v.reads(rates, "18", "16", "14")
	v.open("/jobs/1?up=absent")
	v.sees(".fault", `no column "absent"`)
	v.fitAPhone("/jobs/1", "/jobs/1.3")
}

func TestAGangShowsItsMembersAndAttempts(t *testing.T) {
	u := harness.New(t)
	u.Muster("up")
	u.Agent("a", "--cpus", "1")
	u.Agent("b", "--cpus", "1")
	// In each attempt another member fails, once its peer has written.
	u.Write("member", `#!/bin/sh
echo "rank $1 try $2"
test "$1" = $(($2 % 2)) || { touch "ready$2"; exec sleep 999; }
until test -e "ready$2"; do sleep 0.01; done; exit 3
`)
	u.Start("muster", "run", "--ranks", "2", "--retries", "1", "./member", "{rank}", "{attempt}").Expect(3)
	nodes := u.Tasks("1")[0].Earlier[0].Nodes
	v := newVisit(u)
	v.open("/jobs/1")
	v.reads("#members td.name", "worker:0", "worker:1")
	v.sees("#members tr:first-child", "failed first worker:0")
	v.sees("#output h2", "of attempt 2")
	v.sees("#log", "rank 0 try 2", "rank 1 try 2")
	v.followLink("#attempts tr:first-child a")
	v.reads("#members td:not(.reason)", "worker:1", nodes[1], "worker:0", nodes[0])
	v.sees("#members tr:first-child", "failed first worker:1")
	v.reads(".command", "./member 1 1")
	v.followLink("#members tr:last-child a")
	v.reads("#log span", "rank 0 try 1")
	v.reads(".command", "./member 0 1")
	download := v.evaluate(`document.querySelector("a[download]").getAttribute("href")`)
	u.Equal(v.monitor.Get(download), "rank 0 try 1\n")
	v.open("/jobs/1?attempt=3")
	v.sees("main", "no attempt 3")
	v.fitAPhone("/jobs/1?member=worker:0")
}

func TestALogIsShownAsOnATerminalAndGoesOn(t *testing.T) {
	u := harness.New(t)
	u.Muster("up", "--here")
	open := u.Gate("gate")
	u.Write("bars", `#!/bin/bash
export TERM=xterm
seq 200
echo "$(tput bold)$(tput setaf 1)loud$(tput sgr0) news"
for epoch in 1 2; do
	printf '\repoch %s/2' $epoch
	for batch in 1 2 3; do printf '\n\rbatch %s/3\033[A' $batch; done
done
printf '\n\n'
flock -s gate true
echo the end
`)
	u.Muster("submit", "./bars")
	v := newVisit(u)
	v.open("/jobs/1")
	v.reads("#log p:nth-last-child(-n+4)", "200", "loud news", "epoch 2/2", "batch 3/3")
	v.await(`(log.scrollTo(0, 0), !follow.checked)`)
	open()
	// The page changes no more after this.
	v.sees("h1", "succeeded")
	v.reads("#log p:last-child", "batch 3/3")
	v.evaluate(`log.scrollTo(0, log.scrollHeight)`)
	v.reads("#log p:last-child", "the end")
}
