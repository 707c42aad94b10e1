package proc

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// A Supervisor reaps every child of the test binary, so no test here may run in parallel with another.

// A recorder is an Observer that keeps what it is told.
type recorder struct {
	process *Process
	output  [2]string
	exit    *Exit
}

func (r *recorder) Output(stream int, data []byte) { r.output[stream] += string(data) }
func (r *recorder) Lingering([]string)             {}
func (r *recorder) Ended(exit Exit)                { r.exit = &exit }

type fixture struct {
	*Supervisor
	t *testing.T
}

// supervise runs a test on the supervisor's thread. That is not the test's goroutine, so abort stands in for t.Fatal.
func supervise(t *testing.T, test func(f fixture)) {
	t.Helper()
	options := Options{NoCgroups: true, Log: slog.New(slog.DiscardHandler)}
	err := Supervise(options, func(s *Supervisor) (err error) {
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("%v", cause)
			}
		}()
		test(fixture{s, t})
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

func abort(format string, values ...any) { panic(fmt.Sprintf(format, values...)) }

// start runs a shell script, with whatever else the spec says.
func (f fixture) start(script string, spec Spec) *recorder {
	spec.Path = "/bin/sh"
	spec.Args = []string{"sh", "-c", script}
	spec.Env = append(spec.Env, "PATH="+os.Getenv("PATH"))
	r := &recorder{}
	process, err := f.Start(&spec, r)
	if err != nil {
		abort("cannot start %q: %v", script, err)
	}
	r.process = process
	if err := f.launchQueued(); err != nil {
		abort("%v", err)
	}
	return r
}

func (f fixture) pollUntil(what string, done func() bool) {
	deadline := time.Now().Add(20 * time.Second)
	for !done() {
		if time.Now().After(deadline) {
			abort("timed out waiting for %s", what)
		}
		if err := f.Poll(time.Now().Add(10*time.Millisecond), true); err != nil {
			abort("%v", err)
		}
	}
}

func (f fixture) awaitLines(r *recorder, count int) []string {
	f.pollUntil("output", func() bool { return strings.Count(r.output[0], "\n") >= count })
	return strings.Fields(r.output[0])
}

func (f fixture) awaitEnd(r *recorder) Exit {
	f.pollUntil("the end", func() bool { return r.exit != nil })
	return *r.exit
}

func (f fixture) expectEnd(r *recorder, cause Cause, code int) Exit {
	f.t.Helper()
	exit := f.awaitEnd(r)
	if exit.Cause != cause || exit.Code != code {
		f.t.Errorf("got %+v, want cause %d and code %d", exit, cause, code)
	}
	return exit
}

// awaitSleep waits until the process, whose id a script has printed, has become sleep.
func (f fixture) awaitSleep(pid string) Identity {
	number, _ := strconv.Atoi(pid)
	f.pollUntil("sleep", func() bool { return slices.Contains(namesOf([]entry{{pid: number}}), "sleep") })
	identity, _ := Find(number)
	return identity
}

func TestAllWaysOfSpawningGiveTheSameProcess(t *testing.T) {
	for name, choose := range map[string]func(*kernel){
		"clone3":   func(*kernel) {},
		"clone":    func(k *kernel) { k.lacksClone3.Store(true) },
		"ForkExec": func(k *kernel) { k.needsForkExec = true },
	} {
		t.Run(name, func(t *testing.T) {
			supervise(t, func(f fixture) {
				choose(f.kernel)
				// cat ends at once only if its input is empty. The fifth field of stat is the process group.
				const script = `cat; test "$(cut -d' ' -f5 /proc/$$/stat)" = $$ && echo "$PWD $A"; echo oops >&2; exit 3`
				r := f.start(script, Spec{Dir: "/proc", Env: []string{"A=b"}})
				f.expectEnd(r, ByItself, 3)
				if r.output != [2]string{"/proc b\n", "oops\n"} {
					t.Errorf("the output is %q", r.output)
				}

				for want, spec := range map[unix.Errno]Spec{
					unix.ENOENT:  {Path: "/no/such/program", Args: []string{"x"}},
					unix.ENOTDIR: {Path: "/bin/sh", Args: []string{"sh"}, Dir: os.DevNull},
					unix.EINVAL:  {Path: "/bin/sh", Args: []string{"sh", "a\x00b"}},
				} {
					r := &recorder{}
					if _, err := f.Start(&spec, r); err != nil {
						abort("%v", err)
					}
					if err := f.awaitEnd(r).Err; !errors.Is(err, want) {
						t.Errorf("got %v, want %v", err, want)
					}
				}
			})
		})
	}
}

func TestMergedOutputKeepsItsOrder(t *testing.T) {
	supervise(t, func(f fixture) {
		r := f.start("echo 1; echo 2 >&2; echo 3", Spec{MergeOutput: true})
		f.expectEnd(r, ByItself, 0)
		if r.output != [2]string{"1\n2\n3\n", ""} {
			t.Errorf("the output is %q", r.output)
		}
	})
}

func TestDeathByASignal(t *testing.T) {
	supervise(t, func(f fixture) {
		exit := f.expectEnd(f.start("kill -USR1 $$", Spec{}), ByItself, 128+int(unix.SIGUSR1))
		if exit.Signal != unix.SIGUSR1 {
			t.Errorf("the signal is %v", exit.Signal)
		}
	})
}

func TestTheTimeLimitEndsAProcess(t *testing.T) {
	supervise(t, func(f fixture) {
		const limit = 50 * time.Millisecond
		began := time.Now()
		r := f.start("exec sleep 60", Spec{TimeLimit: limit, Grace: time.Minute})
		exit := f.expectEnd(r, ByTimeLimit, 128+int(unix.SIGTERM))
		if took := exit.Time.Sub(began); took < limit {
			t.Errorf("it was ended after %v", took)
		}
	})
}

func TestTheMemoryLimitEndsAProcess(t *testing.T) {
	supervise(t, func(f fixture) {
		r := f.start(`big=$(head -c 16000000 /dev/zero | tr '\0' x); sleep 60; echo "$big"`, Spec{MemoryLimitMiB: 8})
		exit := f.expectEnd(r, ByMemoryLimit, 128+int(unix.SIGKILL))
		if exit.PeakKiB < 8<<10 {
			t.Errorf("its peak is %d KiB", exit.PeakKiB)
		}
	})
}

func TestAMemoryGraceLetsAScriptSeeItsProgramKilled(t *testing.T) {
	supervise(t, func(f fixture) {
		const hungry = "dd if=/dev/zero of=/dev/null bs=64M; "
		spec := Spec{MemoryLimitMiB: 16, MemoryGrace: time.Minute}
		f.expectEnd(f.start(hungry+hungry+"exit $(($? - 100))", spec), ByMemoryLimit, 28+int(unix.SIGKILL))
		spec.MemoryGrace = 100 * time.Millisecond
		f.expectEnd(f.start(hungry+"sleep 600", spec), ByMemoryLimit, 128+int(unix.SIGKILL))
	})
}

func TestEndKeepsItsCauseWhenTheProcessExitsWithZero(t *testing.T) {
	supervise(t, func(f fixture) {
		r := f.start("trap 'exit 0' TERM; sleep 60 & echo $!; wait", Spec{})
		f.awaitSleep(f.awaitLines(r, 1)[0])
		f.End(r.process, time.Minute)
		if exit := f.expectEnd(r, ByCaller, 0); !exit.HandlesTerm {
			t.Error("its handler was not seen")
		}
	})
}

func TestEndKillsAfterTheGrace(t *testing.T) {
	supervise(t, func(f fixture) {
		const grace = 100 * time.Millisecond
		r := f.start("trap '' TERM; echo ready; sleep 60", Spec{})
		f.awaitLines(r, 1)
		asked := time.Now()
		f.End(r.process, grace)
		exit := f.expectEnd(r, ByCaller, 128+int(unix.SIGKILL))
		if took := exit.Time.Sub(asked); took < grace {
			t.Errorf("it was killed after %v", took)
		}
	})
}

func TestEndTakesTheWholeTreeAndNoOther(t *testing.T) {
	supervise(t, func(f fixture) {
		// These are a child, a child in a session of its own, an orphan with no mark, and a daemon with only its mark.
		const script = `sleep 60 & echo $!
			setsid sleep 60 & echo $!
			(env -i sleep 60 & echo $!)
			(setsid sleep 60 & echo $!)
			wait`
		start := func() (r *recorder, tree []Identity) {
			r = f.start(script, Spec{})
			for _, pid := range f.awaitLines(r, 4) {
				tree = append(tree, f.awaitSleep(pid))
			}
			return r, tree
		}
		ended, endedTree := start()
		_, otherTree := start()
		f.End(ended.process, time.Minute)
		f.awaitEnd(ended)
		for i := range endedTree {
			if endedTree[i].Liveness() != Ended {
				t.Errorf("descendant %d lives on", i)
			}
			if otherTree[i].Liveness() != Running {
				t.Errorf("descendant %d of the other process was ended", i)
			}
		}
	})
}

func TestSuperviseLeavesNothingRunning(t *testing.T) {
	var daemon Identity
	supervise(t, func(f fixture) {
		r := f.start("(setsid sleep 60 & echo $!); sleep 60", Spec{})
		daemon = f.awaitSleep(f.awaitLines(r, 1)[0])
	})
	if got := daemon.Liveness(); got != Ended {
		t.Errorf("its liveness is %d", got)
	}
}

func TestAWarningGoesOnlyToThoseThatHandleIt(t *testing.T) {
	supervise(t, func(f fixture) {
		r := f.start(`sh -c 'trap "echo saved; kill \$!; exit" USR1; sleep 60 & echo $!; wait'; echo done`, Spec{})
		f.awaitSleep(f.awaitLines(r, 1)[0])
		f.Warn(r.process, unix.SIGUSR1)
		f.expectEnd(r, ByItself, 0)
		if !strings.HasSuffix(r.output[0], "saved\ndone\n") {
			t.Errorf("the output is %q", r.output)
		}
	})
}

func TestLeftoversAreWaitedForUntilTheyAreIdle(t *testing.T) {
	supervise(t, func(f fixture) {
		// The subshell goes on once its parent has been reaped.
		const outlive = "(while kill -0 $$ 2>/dev/null; do :; done; echo late) &"
		working := f.start(outlive, Spec{IdleTime: time.Minute})
		idle := f.start("sleep 60 &", Spec{IdleTime: minIdleTime})
		unwanted := f.start("sleep 60 >/dev/null 2>&1 &", Spec{})

		if exit := f.expectEnd(working, ByItself, 0); working.output[0] != "late\n" || exit.EndedIdle != nil {
			t.Errorf("the working one wrote %q, and ended as %+v", working.output, exit)
		}
		if exit := f.expectEnd(idle, ByItself, 0); !slices.Equal(exit.EndedIdle, []string{"sleep"}) {
			t.Errorf("the idle one ended as %+v", exit)
		}
		if exit := f.expectEnd(unwanted, ByItself, 0); !exit.HadLeftovers || exit.EndedIdle != nil {
			t.Errorf("the one with no IdleTime ended as %+v", exit)
		}
	})
}
