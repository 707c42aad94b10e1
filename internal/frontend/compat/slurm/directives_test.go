package slurm

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-hpc/muster/internal/base/text"
)

func TestDirectives(t *testing.T) {
	for lines, want := range map[string]map[string][]string{
		"#SBATCH -c2 -J 'a b' # -N 3":                    {"cpus-per-task": {"2"}, "job-name": {"a b"}},
		"#SBATCH --job=a\\#b\n\n# -\n#SBATCH\t-Wt 5":     {"job-name": {"a#b"}, "wait": {""}, "time": {"5"}},
		"#SBATCH --mem=1\n#SBATCH --mem-per-cpu=2":       {"mem-per-cpu": {"2"}},
		"#SBATCH -o $HOME/%j\ntrue\n#SBATCH --nosuch":    {"output": {"$HOME/%j"}},
		"##SBATCH -N2\n# SBATCH -N2\n #SBATCH -N2":       {},
		"#PBS -l nodes=2\n#SBATCH --exclusive --nodes 2": {"exclusive": {""}, "nodes": {"2"}},
	} {
		got, err := readDirectives("job.sh", []byte("#!/bin/sh\n"+lines+"\n"), false)
		if err != nil {
			t.Errorf("%q: %v", lines, err)
		} else if difference := cmp.Diff(want, got.values); difference != "" {
			t.Errorf("%q:\n%s", lines, difference)
		}
	}
}

func TestAWrongDirectiveIsNamed(t *testing.T) {
	for line, want := range map[string]string{
		"-J 'open": "not closed", "--time": "needs a value", "–time=5": `"\u2013time=5" is no option`,
		"--time = 5": `"5" is no option`, "--m=1": "could be", "hetjob": "hetjob", "--wait=yes": "takes no value",
	} {
		_, err := readDirectives("job.sh", []byte("#!/bin/sh\n#SBATCH "+line), false)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v", line, err)
		}
	}
}

func TestLimits(t *testing.T) {
	for written, want := range map[string]time.Duration{
		"90": 90 * time.Minute, "1:30": 90 * time.Second, "1:00:30": time.Hour + 30*time.Second, "2-3": 51 * time.Hour,
		"1-0:5": day + 5*time.Minute, "1-00:00:07": day + 7*time.Second, "0": 0, "UNLIMITED": 0,
	} {
		if got, err := parseLimit("time", written); err != nil || got != want {
			t.Errorf("%s is %v, %v", written, got, err)
		}
	}
}

// A word that is quoted as a shell would have it comes back whole, and no script makes the readers panic.
func FuzzDirectives(f *testing.F) {
	for _, seed := range []string{"--array=1-9:2%2 -t 1-0", "-J 'a # b' \"", "--gres=gpu:a100:2,x:1 -N1-2 -n5"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, s string) {
		words, err := splitDirective(text.ShellJoin(s))
		if !strings.Contains(s, `\`) && (err != nil || len(words) != 1 || words[0] != s) {
			t.Fatalf("it comes back as %q, %v", words, err)
		}
		options, err := readDirectives("job.sh", []byte("#SBATCH "+s), false)
		if err != nil {
			return
		}
		if size, err := readSize(options); err == nil {
			_, _ = size.layOut(nil)
		}
	})
}
