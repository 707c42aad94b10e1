package main

import (
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"
)

//go:embed loop/spawn.c
var loopSource string

// spawn times many small tasks beside a bare C loop.
func (b *bench) spawn() error {
	compiler := exec.Command("cc", "-O2", "-x", "c", "-o", filepath.Join(b.scratch, "spawn"), "-")
	compiler.Stdin = strings.NewReader(loopSource)
	if _, _, err := timed(compiler); err != nil {
		return err
	}
	fmt.Printf("%d runs of %s on %d CPUs, in tasks a second\n", b.tasks, program, runtime.NumCPU())
	return b.compare("C loop", b.runLoop, b.runArray, func(took time.Duration) float64 { return float64(b.tasks) / took.Seconds() })
}

func (b *bench) runLoop() (time.Duration, error) {
	out, took, err := timed(exec.Command(filepath.Join(b.scratch, "spawn"), strconv.Itoa(b.tasks), strconv.Itoa(runtime.NumCPU()), program))
	if err == nil && strings.TrimSpace(string(out)) != strconv.Itoa(b.tasks) {
		err = fmt.Errorf("the loop ran %s processes, not %d", out, b.tasks)
	}
	return took, err
}

// runArray times the whole command, with its defaults.
func (b *bench) runArray() (time.Duration, error) {
	workspace, err := os.MkdirTemp(b.scratch, "workspace-")
	if err != nil {
		return 0, err
	}
	_, took, err := timed(exec.Command(b.muster, "run", "--workspace", workspace, "--here", "--array", fmt.Sprintf("1-%d", b.tasks), "--", program))
	if err != nil {
		return 0, err
	}
	var job struct{ Succeeded int }
	if err = b.ask(&job, "jobs", "--workspace", workspace); err == nil && job.Succeeded != b.tasks {
		err = fmt.Errorf("muster ran %d tasks, not %d", job.Succeeded, b.tasks)
	}
	return took, err
}
