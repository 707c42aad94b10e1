package test

import (
	"fmt"
	"html"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/test/harness"
)

var htmlTag = regexp.MustCompile(`<style>[^<]*|<[^>]*>`)

// wordsOf is the text of a page, with one space for each gap.
func wordsOf(page string) string {
	words := strings.Fields(html.UnescapeString(htmlTag.ReplaceAllString(page, " ")))
	return strings.ReplaceAll(strings.Join(words, " "), " ,", ",")
}

// figureIn returns the number that a pattern's group matches.
func figureIn(u *harness.User, words, pattern string) float64 {
	u.T.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(words)
	if match == nil {
		u.T.Fatalf("%s is not in: %s", pattern, words)
	}
	figure, err := strconv.ParseFloat(match[1], 64)
	u.Check(err)
	return figure
}

// sums are those of all pools in `muster usage`.
type sums struct{ held, booked, gpusHeld, gpusBooked, attempts float64 }

func sumsOf(u *harness.User) (s sums) {
	for _, pool := range harness.List[client.Usage](u, "usage")[0].Pools {
		s.held += pool.Held.Cores
		s.booked += pool.Booked.Cores
		s.gpusHeld += *pool.Held.GPUs
		s.gpusBooked += *pool.Booked.GPUs
		s.attempts += float64(pool.Attempts)
	}
	return s
}

// eventfulUser has retries, a lost node, a pool, a gang and GPUs, and tasks in every state.
func eventfulUser(t *testing.T) *harness.User {
	u := harness.New(t)
	u.Muster("up", "--lease", "3s")
	u.Gate("gate")
	lost := u.Agent("lost", "--cpus", "400")
	u.Muster("submit", "--name", "moved", "--cpus", "300", "flock", "-s", "gate", "true")
	u.AwaitRunning(1)
	u.Start("muster", "run", "--name", "flaky", "--array", "1-8", "--retries", "4", "--cpus", "10",
		"--shell", "test {index} -gt 3").Expect(1)
	u.Write("bin/nvidia-smi", "#!/bin/sh\necho '0, GPU-aa, 80, 1000, 16000'\necho '1, GPU-bb, 5, 9, 16000'\n")
	u.With("CUDA_VISIBLE_DEVICES=0,1").Agent("gpu", "--cpus", "200")
	u.Muster("run", "--name", "gang", "--ranks", "2", "--cpus", "50", "sleep", "0.3")
	u.Muster("pool", "add", "p", "--on", "local", "--cpus", "100", "--setup", "sleep 0.5")
	u.Muster("run", "--name", "pooled", "--pool", "p", "--cpus", "100", "sleep", "0.3")
	u.Muster("submit", "--name", "train", "--array", "1-9", "--gpus", "1", "--cpus", "80", "flock", "-s", "gate", "true")
	u.AwaitRunning(3)
	u.Muster("cancel", "train.6-9")
	silent := childOf(u, lost.PID())
	u.Check(syscall.Kill(silent, syscall.SIGSTOP))
	u.AwaitRunning(2)
	u.Check(syscall.Kill(silent, syscall.SIGKILL))
	lost.Wait()
	return u
}

func TestTheCommandsThePagesAndTheReportAgree(t *testing.T) {
	u := eventfulUser(t)
	m := u.Monitor()
	const counts = "7 succeeded, 3 failed, 4 cancelled, 2 running, 4 waiting"
	u.Contains(u.Muster("status"), counts, "160 of 300 CPUs and 2 of 2 GPUs in use")
	u.Contains(m.Get("/metrics"), "muster_cpus 300\n", "muster_cpus_used 160\n", "muster_gpus 2\n", "muster_gpus_used 2\n",
		`{state="succeeded"} 7`, `{state="failed"} 3`, `{state="cancelled"} 4`, `{state="running"} 2`, `{state="waiting"} 4`)
	u.Contains(wordsOf(m.Get("/")), "160 of 300", "2 of 2 GPUs", "7 succeeded", "Queue 4 2 running",
		"Failed 3 of 20 tasks 4 cancelled", "Time left – not known")

	// Running tasks make the hours grow, so a page lies between what `usage` says before it and after it.
	// Nothing is stored meanwhile, so a report that stopped at the newest fact would fall behind.
	stored := sumsOf(u)
	u.Await("time to pass", func() bool { return sumsOf(u).booked > 1.3*stored.booked })
	for _, source := range []string{u.Workspace, "record"} {
		before := sumsOf(u)
		if source == "record" {
			u.Muster("record", "record")
		}
		report := wordsOf(u.Muster("report", source, "-o", "-"))
		after := sumsOf(u)
		u.Contains(report, "Tasks 20 "+counts, fmt.Sprintf("Attempts %g 15 failed, 1 cut short", after.attempts),
			"flaky 8 5 3 0 0 0", "train 9 0 0 4 2 3")
		for pattern, part := range map[string]func(sums) float64{
			`Core-hours held (\S+)`:           func(s sums) float64 { return s.held },
			`(\S+) core-hours booked`:         func(s sums) float64 { return s.booked },
			`GPU-hours held (\S+)`:            func(s sums) float64 { return s.gpusHeld },
			`GPU-hours held \S+ (\S+) booked`: func(s sums) float64 { return s.gpusBooked },
		} {
			shown := func(s sums) float64 { return figureIn(u, text.Hours(part(s)), `(\S+)`) }
			if got := figureIn(u, report, pattern); got < shown(before) || got > shown(after) {
				t.Errorf("%s: %s gives %g, and usage %g to %g", source, pattern, got, part(before), part(after))
			}
		}
	}

	// With no server, time stands still, and all must say the very same.
	killServer(u)
	m.Await("/metrics", "muster_up 0")
	still := sumsOf(u)
	utilisation := text.PercentOfWhole(still.booked, still.held)
	m.Await("/?period=all", utilisation+" over the period")
	u.Contains(wordsOf(u.Muster("report", "-o", "-")), counts,
		fmt.Sprintf("held %s 3 nodes, 1 pilot Utilisation %s %s core-hours",
			text.Hours(still.held), utilisation, text.Hours(still.booked)))
	train := harness.List[client.Usage](u, "usage", "train")[0].Jobs[0]
	u.Contains(wordsOf(m.Get("/jobs/train")),
		"Core-hours "+text.Hours(train.Booked.Cores), "GPU-hours "+text.Hours(*train.Booked.GPUs))
	u.Muster("up")
}

func TestARecordOfFormat1GivesTheFiguresOfItsWorkspace(t *testing.T) {
	u := harness.New(t)
	u.Run("sh", "-c", `cp -r "$0"/workspace ws && cp -r "$0"/record . && chmod -R go= ws`, fixture(u, "format-1"))
	const counts = "9 succeeded, 1 failed, 9 cancelled, 1 waiting"
	u.Contains(u.Muster("status"), counts)
	all := sumsOf(u)
	for _, source := range []string{"ws", "record"} {
		report := wordsOf(u.Muster("report", source, "-o", "-"))
		u.Contains(report, "Tasks 20 "+counts, "Attempts 11 2 failed", "Core-hours held "+text.Hours(all.held),
			"Utilisation "+text.PercentOfWhole(all.booked, all.held))
		u.Equal(strings.Contains(report, "go by their attempts"), source == "record")
	}
}

func fixture(u *harness.User, name string) string {
	path, err := filepath.Abs(filepath.Join("testdata", name))
	u.Check(err)
	return path
}

// A record of format 1 has no counts and no GPUs of attempts.
func TestTheFiguresOfABusyRecordOfFormat1AreInferred(t *testing.T) {
	u := harness.New(t)
	u.Write("old/record.toml", `format = 1
job = [{id = 1, file = "1.toml"}]
node = [{id = 1, name = "n", cpus = 4, gpus = 2, joined = 0.0, left = 36000.0}]
`)
	u.Write("old/1.toml", "command = 'true'\narray = '1-6'\nretries = 1\ngpus = 1\n")
	rows := []string{"job task state exit_code reason nodes cpus cpu_seconds peak_kib start seconds"}
	for _, attempt := range []string{
		"1 succeeded", "2 failed", "2 failed", "3 failed", "4 failed", "4 running", "5 interrupted",
	} {
		rows = append(rows, "1 "+attempt+"   1 1 0 0 0 3600")
	}
	u.Write("old/attempts.tsv", strings.ReplaceAll(strings.Join(rows, "\n"), " ", "\t"))
	u.Contains(wordsOf(u.Muster("report", "old", "-o", "-")), "Tasks 6 1 succeeded, 1 failed, 1 running, 3 waiting",
		"Attempts 7 4 failed, 1 cut short", "Utilisation 17%", "GPU-hours held 20.0 7.0 booked by tasks, 35%")
}

// TestTheTimeLeftIsShownEverywhereOrNowhere has tasks that end at an even pace, until one takes for ever.
func TestTheTimeLeftIsShownEverywhereOrNowhere(t *testing.T) {
	u := harness.New(t)
	u.Muster("up")
	u.Agent("a", "--cpus", "2")
	u.Gate("gate")
	const command = "muster run --array 1-36000 --shell 'sleep 0.2; if rm hang 2>&-; then flock -s gate true; fi'"
	run := u.Start("script", "-qec", command, "/dev/null")
	u.AwaitRunning(2)
	wait := u.Start("script", "-qec", "muster wait 1", "/dev/null")
	watch := u.Start("muster", "status", "--watch")
	m := u.Monitor()
	after := func(output, start string) string { return output[max(0, strings.LastIndex(output, start)):] }
	places := map[string]func() string{
		"run":             func() string { return after(run.Stdout(), "[-") },
		"wait":            func() string { return after(wait.Stdout(), "[-") },
		"status":          func() string { return after(watch.Stdout(), "\nrate ") },
		"the watched job": func() string { return after(watch.Stdout(), "\njob 1") },
		"the overview":    func() string { return wordsOf(m.Get("/")) },
		"the job's page":  func() string { return wordsOf(m.Get("/jobs/1")) },
	}
	// It is an hour, and more on a busy machine.
	estimate := regexp.MustCompile(`about [1-4]h`)
	for name, read := range places {
		u.Await("the time left in "+name, func() bool { return estimate.MatchString(read()) })
	}
	u.Write("hang", "")
	for name, read := range places {
		u.Await("no time left in "+name, func() bool { return !strings.Contains(read(), "about") })
	}
	u.Muster("cancel", "1")
	run.Wait()
	wait.Wait()
}
