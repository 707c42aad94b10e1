//go:build browser

package browser

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/muster-hpc/muster/test/harness"
)

// costlyUser has a job that has used little of what it booked, one that has failed after retries, and one on GPUs that
// has tasks in all other states.
func costlyUser(t *testing.T) *harness.User {
	u := harness.New(t)
	u.Write("bin/nvidia-smi", "#!/bin/sh\necho '0, GPU-aa, 80, 1000, 16000'\necho '1, GPU-bb, 5, 9, 16000'\n")
	u.Muster("up")
	u.With("CUDA_VISIBLE_DEVICES=0,1").Agent("a", "--cpus", "64", "--mem", "64G")
	u.Gate("gate")
	u.Muster("submit", "--name", "<b id=bad>", "--array", "1-9", "--gpus", "1", "flock", "-s", "gate", "true")
	u.Write("job.toml", "[[task]]\nname = 'nap'\narray = '1-3'\ncpus = 16\nmem = '8G'\ncommand = 'sleep 1.1'\n")
	u.Muster("run", "-f", "job.toml")
	u.Start("muster", "run", "--array", "1-3", "--retries", "4", "false").Expect(1)
	u.Muster("cancel", "1.6-9")
	return u
}

// looksRight checks the page in both themes, on a desk and on a phone.
func (v *visit) looksRight(name string) {
	v.T.Helper()
	const overflowing = `[document.documentElement, ...document.querySelectorAll("section, .scroll, .tile, td, dd")]
		.filter((element) => element.scrollWidth > element.clientWidth + 1).map((element) => element.innerText)`
	v.inEachLook(name, func() { v.await(overflowing + ".length === 0") })
}

// inEachLook calls check in both themes, on a desk and last on a phone. With $SCREENSHOTS, it leaves pictures there.
func (v *visit) inEachLook(name string, check func()) {
	v.T.Helper()
	for theme, background := range map[string]string{"light": "rgb(245, 246, 248)", "dark": "rgb(14, 17, 22)"} {
		features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: theme}}
		_, err := chromedp.Call(v.tab.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features})
		v.Check(err)
		v.Equal(v.evaluate(`getComputedStyle(document.body).backgroundColor`), background)
		for _, width := range []int64{1280, 390} {
			v.do(chromedp.EmulateViewport(width, 800))
			check()
			if dir := os.Getenv("SCREENSHOTS"); dir != "" {
				picture, err := Run(v.tab, chromedp.FullScreenshot(100))
				v.Check(err)
				v.Check(os.WriteFile(filepath.Join(dir, fmt.Sprintf("%s-%s-%d.png", name, theme, width)), picture, 0o644))
			}
		}
	}
}

func TestFiguresInThePagesAndTheReport(t *testing.T) {
	v := newVisit(costlyUser(t))
	v.sees("#tiles", "2 of 2 GPUs in use", "Failed3", "4 cancelled", "not known: some tasks are of unknown length")
	v.looksRight("overview")

	v.open("/jobs/2")
	v.sees("#usage h2", "in 3 attempts")
	v.sees("#usage-cores", "0.0", "0%")
	v.sees("#advice", "Next time, for nap: --cpus 1 --mem 64M --time 1m")
	v.Contains(v.Muster("usage", "2"), "--cpus 1 --mem 64M --time 1m")
	v.looksRight("job")
	v.open("/jobs/1")
	v.sees("#usage-gpus", "GPU-hours", "not measured")
	v.sees("#advice", "leave out 2 running attempts")

	v.Muster("report", "-o", "report.html")
	v.do(chromedp.Navigate("file://" + v.Path("report.html")))
	v.sees("#tasks", "3 succeeded, 3 failed, 4 cancelled, 2 running, 3 waiting")
	v.sees("#attempts", "15 failed")
	v.sees("#gpus", "booked by tasks")
	v.sees("#jobs", "<b id=bad>")
	v.await(`/oldest [\d.]+s/.test(document.querySelector("#usage").textContent)`)
	v.looksRight("report")
}

func TestTheTimeLeftGoesWhenATaskFitsNoNode(t *testing.T) {
	u := harness.New(t)
	u.Muster("up")
	u.Agent("small", "--cpus", "2")
	u.Agent("large", "--cpus", "4")
	u.Write("rows.csv", "cpus\n"+strings.Repeat("1\n", 9000)+strings.Repeat("4\n", 9000))
	u.Muster("submit", "--each", "rows.csv", "--cpus", "{cpus}", "sleep", "0.3")
	v := newVisit(u)
	v.sees("h1", "done in about")
	v.open("/jobs/1")
	v.sees("#summary", "Leftabout")
	u.Muster("drain", "large")
	v.await("!" + Shows("#summary", "Left"))
	v.open("/")
	v.sees("#tiles", "Time left–", "not known: some tasks fit on no node")
	v.await(`document.querySelector("#job-1 td:last-child").textContent === "–"`)
}
