package bridge_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/frontend/session"
)

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func isRefusal(t *testing.T, a answer, kind, cause string) {
	t.Helper()
	if a.Kind != kind || !strings.Contains(a.Error, cause) {
		t.Errorf("got %q of the kind %q, want %q of the kind %q", a.Error, a.Kind, cause, kind)
	}
}

func TestABadRequestIsRefusedAndTheNextIsServed(t *testing.T) {
	t.Parallel()
	c := startServer(t)
	s := newScript(t, c.Dir)
	for request, cause := range map[string]string{
		``:                                  "unexpected end of JSON",
		`{"do": "watch"`:                    "unexpected end of JSON",
		`{"do": "watch", "seconds": "two"}`: "cannot unmarshal",
		`{"do": "dance"}`:                   `there is no operation "dance"`,
		`{"do": "why", "target": "7"}`:      "no job",
		`{"do": "scale", "workers": -1}`:    "negative",
	} {
		isRefusal(t, s.answerTo(s.send(request)), "invalid", cause)
	}
	// Data for a link that has gone is dropped.
	s.write(frame{dataFrame, 99, []byte("late")}.bytes())
	s.write(frame{endFrame, 99, nil}.bytes())

	var dir []byte
	s.call(fields{"do": "workspace"}, &dir)
	equal(t, string(dir), string(c.Dir))
}

func TestAFrameMayArriveInPieces(t *testing.T) {
	t.Parallel()
	s := newScript(t, startServer(t).Dir)
	for _, b := range (frame{requestFrame, 1 << 31, []byte(`{"do": "dance"}`)}).bytes() {
		s.write([]byte{b})
	}
	isRefusal(t, s.answerTo(1<<31), "invalid", "dance")
}

func TestARequestThatWaitsHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	s := newScript(t, startServer(t).Dir)
	job := s.submit("a", "", fields{"command": "true"})
	// With no node, only the later request can end the job.
	watch := s.send(`{"do": "watch", "target": "` + job + `", "seconds": 600}`)
	var cancelled int
	s.call(fields{"do": "cancel", "target": job}, &cancelled)
	equal(t, cancelled, 1)

	var update struct{ State view.State }
	must(t, json.Unmarshal(s.answerTo(watch).Value, &update))
	equal(t, update.State, view.Cancelled)
}

func TestASubmissionRunsAndEachResultComesOnce(t *testing.T) {
	t.Parallel()
	c := startServer(t)
	addNode(t, c)
	s := newScript(t, c.Dir)
	job := s.submit("a", "", fields{"command": `echo "$GREETING" {index}; touch made; test {index} != 2`, "array": "1-3"})

	states := map[int64][]view.State{}
	var page struct {
		Tasks []view.Task
		Seen  json.RawMessage
		More  bool
	}
	page.More = true
	for page.More {
		page.Tasks = nil
		s.call(fields{"do": "results", "target": job, "seen": page.Seen, "seconds": 10}, &page)
		for _, task := range page.Tasks {
			states[task.Index] = append(states[task.Index], task.State)
		}
	}
	equal(t, states, map[int64][]view.State{1: {view.Succeeded}, 2: {view.Failed}, 3: {view.Succeeded}})

	// The tasks had the script's variables and folder, and not the bridge's.
	var log []byte
	s.call(fields{"do": "logs", "target": job}, &log)
	equal(t, string(log), "hello 1\nhello 2\nhello 3\n")
	_, err := os.Stat(filepath.Join(s.folder, "made"))
	must(t, err)
}

func TestARepeatedSubmissionMakesOneJob(t *testing.T) {
	t.Parallel()
	c := startServer(t)
	s := newScript(t, c.Dir)
	table := fields{"command": "true"}
	jobs := []string{s.submit("a", "", table), s.submit("a", "", table), s.submit("b", "", table)}
	equal(t, jobs, []string{"1", "1", "2"})
	equal(t, jobStates(t, c), []view.State{view.Waiting, view.Waiting})
}

func TestAWrongFlagIsRefusedAndMakesNoJob(t *testing.T) {
	t.Parallel()
	c := startServer(t)
	s := newScript(t, c.Dir)
	for _, test := range []struct{ serves, flag, value, cause string }{
		{"", "cpu", "1", `"cpu" is not a job flag; did you mean "cpus"`},
		{"", "time", "90", "ambiguous"},
		{"calls", "ranks", "2", "no flags for gangs"},
		{"calls", "stdout", "out", "put {job} in its name"},
	} {
		request := s.submission(test.flag, test.serves, fields{"command": "true", test.flag: test.value})
		isRefusal(t, s.ask(request), "invalid", test.cause)
	}
	equal(t, jobStates(t, c), []view.State{})
}

func TestARequestMayBeRepeatedIfTheServerIsDown(t *testing.T) {
	t.Parallel()
	c := startServer(t)
	s := newScript(t, c.Dir)
	s.submit("a", "", fields{"command": "true"})
	_, err := c.Shutdown(t.Context())
	must(t, err)
	until(t, func() bool { return !session.Answers(t.Context(), c.Dir) })
	// The bridge does not repeat this kind of request itself, so its answer comes at once.
	equal(t, s.ask(fields{"do": "cancel", "target": "1", "unplaced": true}).Kind, "absent")
}

func TestALinkCarriesBytesBothWaysAndThenTheTasksEnd(t *testing.T) {
	t.Parallel()
	c := startServer(t)
	addNode(t, c)
	s := newScript(t, c.Dir)
	s.submit("a", "actor", fields{"command": "cat <&3 >&3; echo last words >&2; exit 7"})
	connected, link := s.nextEvent()
	equal(t, connected, event{Job: 1})

	s.write(frame{dataFrame, link, []byte("ping\n")}.bytes())
	equal(t, s.readLine(link), "ping\n")
	s.write(frame{endFrame, link, nil}.bytes())

	ended, endedLink := s.nextEvent()
	nodes, err := c.Nodes(t.Context())
	must(t, err)
	equal(t, endedLink, link)
	equal(t, ended, event{Job: 1, Ended: true, Reason: "exit code 7", Stderr: "last words\n", Node: nodes[0].Name})
}

func TestInterpretersThatNeverRanAreCounted(t *testing.T) {
	t.Parallel()
	c := startServer(t)
	s := newScript(t, c.Dir)
	job := s.submit("a", "calls", fields{"command": "true", "array": "0-2"})
	_, err := c.Cancel(t.Context(), job)
	must(t, err)
	e, link := s.nextEvent()
	equal(t, link, 0)
	equal(t, e.Spare, 3)
}

func TestTheScriptsEndReleasesItsInterpretersAndLeavesItsJobs(t *testing.T) {
	t.Parallel()
	c := startServer(t)
	addNode(t, c)
	s := newScript(t, c.Dir)
	s.submit("a", "actor", fields{"command": []string{"sleep", "999"}})
	s.nextEvent()
	s.submit("b", "calls", fields{"command": "true", "require": "false"})
	s.submit("c", "", fields{"command": "true", "require": "false"})
	until(t, func() bool {
		return slices.Equal(jobStates(t, c), []view.State{view.Running, view.Waiting, view.Waiting})
	})

	// It dies in the middle of a frame.
	s.write(frame{requestFrame, 99, []byte(`{"do": "workspace"}`)}.bytes()[:12])
	s.end()
	equal(t, jobStates(t, c), []view.State{view.Cancelled, view.Cancelled, view.Waiting})
}
