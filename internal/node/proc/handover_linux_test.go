package proc

import (
	"errors"
	"fmt"
	"log/slog"
	"testing"
	"time"
)

// runSteps runs a loop that goes on to each step once the one before has returned true.
func runSteps(t *testing.T, steps ...func(*Supervisor) bool) {
	t.Helper()
	deadline := time.Now().Add(20 * time.Second)
	err := Supervise(Options{NoCgroups: true, Log: slog.New(slog.DiscardHandler)}, func(s *Supervisor) error {
		return s.Loop(func() error {
			for len(steps) > 0 && time.Now().Before(deadline) {
				if steps[0](s) {
					steps = steps[1:]
				} else if err := s.Poll(time.Now().Add(10*time.Millisecond), true); err != nil {
					return err
				}
			}
			return nil
		})
	})
	if err != nil || len(steps) > 0 {
		t.Fatalf("%d steps are left, and the error is %v", len(steps), err)
	}
}

func starts(r *recorder, script string, launch func(spawn func() error) error) func(*Supervisor) bool {
	return func(s *Supervisor) bool {
		r.process, _ = s.Start(&Spec{Path: "/bin/sh", Args: []string{"sh", "-c", script}, Launch: launch}, r)
		return true
	}
}

func ends(r *recorder) func(*Supervisor) bool {
	return func(*Supervisor) bool { return r.exit != nil }
}

func TestLaunchesThatBlockHoldUpNoOther(t *testing.T) {
	gate := make(chan struct{})
	before := func(spawn func() error) error {
		<-gate
		return spawn()
	}
	after := func(spawn func() error) error {
		err := spawn()
		<-gate
		return err
	}
	var late, quick, unwanted, failing, other recorder
	errFailed := errors.New("failed")
	runSteps(t,
		starts(&late, "echo late", before),
		starts(&quick, "echo quick; exit 3", after),
		starts(&unwanted, "echo unwanted", before),
		starts(&failing, "", func(func() error) error { return before(func() error { return errFailed }) }),
		starts(&other, "echo other", nil),
		ends(&other),
		func(*Supervisor) bool { return quick.process.reapedEarly != nil },
		func(s *Supervisor) bool {
			s.End(unwanted.process, time.Minute)
			close(gate)
			return true
		},
		ends(&late), ends(&quick), ends(&unwanted), ends(&failing),
	)
	for want, r := range map[string]recorder{"late\n": late, "quick\n": quick, "other\n": other, "": unwanted} {
		if r.output[0] != want {
			t.Errorf("got %q, want %q", r.output[0], want)
		}
	}
	if quick.exit.Code != 3 || unwanted.exit.Cause != ByCaller || !errors.Is(failing.exit.Err, errFailed) {
		t.Errorf("got %+v, %+v and %+v", quick.exit, unwanted.exit, failing.exit)
	}
}

func TestOnManyCoresEachProcessKeepsItsOwnOutputAndExit(t *testing.T) {
	recorders := make([]recorder, 200)
	var wereAway int
	steps := []func(*Supervisor) bool{func(s *Supervisor) bool {
		s.cores = 16
		for i := range recorders {
			starts(&recorders[i], fmt.Sprintf("echo %d; exit %[1]d", i), nil)(s)
		}
		// A sweep meets children that are still starting.
		err := s.launchQueued()
		wereAway = len(s.away)
		s.sweep()
		return err == nil
	}}
	for i := range recorders {
		steps = append(steps, ends(&recorders[i]))
	}
	runSteps(t, steps...)
	if wereAway != len(recorders) {
		t.Errorf("only %d were launched beside the loop", wereAway)
	}
	for i, r := range recorders {
		if r.output[0] != fmt.Sprintln(i) || r.exit.Code != i || r.exit.HandlesTerm {
			t.Errorf("process %d wrote %q, and ended as %+v", i, r.output[0], r.exit)
		}
	}
}
