package lsf

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/batch"
)

// withBjobs leaves a script as the only command, and returns its folder.
func withBjobs(t *testing.T, script string) string {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "bjobs"), []byte("#!/bin/sh\n"+script), 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", dir)
	return dir
}

func TestWhatBjobsSays(t *testing.T) {
	for answer, want := range map[string]batch.State{
		"echo '7|0|PSUSP|-|Job was suspended by the user while pending;|tag'": batch.Queued,
		"echo '7|0|SSUSP|-|-|tag'":                                             batch.Running,
		"echo '7|0|UNKWN|-|-|tag'":                                             batch.Unclear,
		"echo '7|0|ZOMBI|-|-|tag'":                                             batch.Ended,
		"echo '7|0|EXIT|TERM_PREEMPT: job killed after preemption|-|tag'":      batch.Ended,
		"echo '7|0|EXIT|job killed after reaching LSF memory usage limit|-|x'": batch.Failed,
		"echo 'A notice'; echo '6|0|RUN|-|-|a|b'; echo '7|0|EXIT|-|-|tag'":     batch.Failed,
		"echo '7|3|RUN|-|-|other[3]'":                                          batch.Ended,
		"echo 'No job found' >&2; exit 255":                                    batch.Ended,
		"echo 'No job found' >&2":                                              batch.Ended,
	} {
		withBjobs(t, answer)
		statuses, err := System{}.Query(t.Context(), []batch.Job{{ID: "7", Tag: "tag"}})
		if err != nil || statuses[0].State != want {
			t.Errorf("%s: got %v, %v, want state %d", answer, statuses, err, want)
		}
	}
}

func TestAnLSFThatIsDownEndsNoPilot(t *testing.T) {
	for _, answer := range []string{
		"echo 'LSF is down. Please wait ...' >&2; exit 255",
		"echo 'batch system daemon not responding ... still trying'",
	} {
		withBjobs(t, answer)
		if statuses, err := (System{}).Query(t.Context(), []batch.Job{{ID: "7", Tag: "tag"}}); err == nil {
			t.Errorf("%s: got %v", answer, statuses)
		}
	}
}

func TestTheEndOfAJob(t *testing.T) {
	for answer, want := range map[string]time.Duration{
		"60.0|90 second(s)|0:58 L":     58*time.Minute + 30*time.Second,
		"60.0/fast|0 second(s)|0:20 L": 20 * time.Minute,
		"60.0|0 second(s)|0:10 E":      time.Hour,
		"-|90 second(s)|48:3 L":        48*time.Hour + 3*time.Minute,
		"-|90 second(s)|0:10 E":        0,
		"0.0|90 second(s)|-":           0,
	} {
		withBjobs(t, "echo '"+answer+"'")
		before := time.Now()
		ends := allocation{"7"}.ends(t.Context())
		isRight := !ends.Before(before.Add(want)) && !ends.After(time.Now().Add(want))
		if want == 0 && !ends.IsZero() || want != 0 && !isRight {
			t.Errorf("%s: ends in %v, want %v", answer, ends.Sub(before), want)
		}
	}
}

func TestTheHostsOfAJob(t *testing.T) {
	dir := withBjobs(t, "")
	t.Setenv("LSF_ENVDIR", dir)
	t.Setenv(hostFile, filepath.Join(dir, "hosts"))
	if err := os.WriteFile(os.Getenv(hostFile), []byte("c\nd\nc\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ hosts, request, want string }{
		{"a 1 b 4 a 1 ", "select[mem>9] rusage[mem=100.00]", "a:2:100 b:4:100"},
		{"a 2 b 4", "rusage[ngpus_physical=1.00:gmem=9.00:mem=100.00/task]", "a:2:200 b:4:400"},
		{"a 2 b 4", "rusage[mem=1G/job]", "a:2:512 b:4:512"},
		{"", "rusage[tmp=5.00] select[mem=7]", "c:2:0 d:1:0"},
		{"a 2 b", "", `LSB_MCPU_HOSTS: "b" is not a host and its slots`},
		{"-x 2", "", `LSB_MCPU_HOSTS: "-x 2" is not a host and its slots`},
	} {
		t.Setenv(hostsVariable, c.hosts)
		t.Setenv(requestVariable, c.request)
		parts, err := allocation{"7"}.parts(t.Context())
		var got []string
		for _, part := range parts {
			got = append(got, fmt.Sprintf("%s:%d:%d", part.Name, part.Grant.MilliCPUs/1000, part.Grant.MemoryMiB))
		}
		if err != nil {
			got = append(got, err.Error())
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%q with %q: got %q, want %s", c.hosts, c.request, got, c.want)
		}
	}
}
