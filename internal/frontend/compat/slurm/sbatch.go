package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/model/pb"
)

var sbatchGrammar = grammar{
	honoured: jobOptions + "array|a= ignore-pbs no-requeue parsable requeue test-only wait|W wrap=",
	passedOver: jobOptionsPassedOver + `begin|b= distribution|m= get-user-env? kill-on-invalid-dep= priority=
		wait-all-nodes= overcommit|O`,
	rivals: jobRivals, endsAtWord: true,
}

var sbatchVariables = map[string]string{
	"SBATCH_ACCOUNT": "account", "SBATCH_ARRAY_INX": "array", "SBATCH_CONSTRAINT": "constraint",
	"SBATCH_CPUS_PER_GPU": "cpus-per-gpu", "SBATCH_ERROR": "error", "SBATCH_EXCLUSIVE": "exclusive",
	"SBATCH_EXPORT": "export", "SBATCH_GPUS": "gpus", "SBATCH_GPUS_PER_NODE": "gpus-per-node",
	"SBATCH_GPUS_PER_TASK": "gpus-per-task", "SBATCH_GRES": "gres", "SBATCH_IGNORE_PBS": "ignore-pbs",
	"SBATCH_INPUT": "input", "SBATCH_JOB_NAME": "job-name", "SBATCH_MEM_PER_CPU": "mem-per-cpu",
	"SBATCH_MEM_PER_GPU": "mem-per-gpu", "SBATCH_MEM_PER_NODE": "mem", "SBATCH_NO_REQUEUE": "no-requeue",
	"SBATCH_OPEN_MODE": "open-mode", "SBATCH_OUTPUT": "output", "SBATCH_PARTITION": "partition", "SBATCH_QOS": "qos",
	"SBATCH_REQUEUE": "requeue", "SBATCH_SIGNAL": "signal", "SBATCH_TIMELIMIT": "time", "SBATCH_WAIT": "wait",
}

func (c *Call) sbatch(ctx context.Context, given *arguments) (int, error) {
	content, words, err := c.readScript(given)
	if err != nil {
		return 1, err
	}
	// The command line counts for more than the variables, and those for more than the script.
	outside := sbatchGrammar.fromVariables(sbatchVariables)
	sbatchGrammar.override(outside, given)
	options := &arguments{values: map[string][]string{}}
	if !given.has("wrap") {
		if options, err = readDirectives(words[0], content, outside.has("ignore-pbs")); err != nil {
			return 1, err
		}
	}
	sbatchGrammar.override(options, outside)

	script := scriptOf(options, strings.TrimPrefix(filepath.Base(words[0]), "--"))
	submission, err := c.submit(ctx, options, script, content, words)
	if err != nil {
		return 1, err
	}
	switch {
	case options.has("test-only"):
		c.note("the job would be accepted")
		return 0, nil
	case options.has("parsable"):
		err = c.println(fmt.Sprint(script.Id))
	case !options.has("quiet"):
		err = c.println(fmt.Sprint("Submitted batch job ", script.Id))
	}
	if err != nil || !options.has("wait") {
		return 0, err
	}
	return c.await(ctx, submission, script.Id, func(conn.Update) error { return nil })
}

// readScript also returns its name and its arguments.
func (c *Call) readScript(given *arguments) (content []byte, words []string, err error) {
	words = given.words
	switch {
	case given.has("wrap") && len(words) > 0:
		return nil, nil, errors.New("--wrap takes no script or arguments beside its own text")
	case given.has("wrap"):
		return []byte("#!/bin/sh\n" + given.last("wrap") + "\n"), []string{"--wrap"}, nil
	case len(words) == 0:
		words = []string{"sbatch"}
		content, err = io.ReadAll(c.Stdin)
	case words[0] == ":":
		return nil, nil, refused("a heterogeneous job")
	default:
		content, err = os.ReadFile(findScript(words[0]))
	}
	if err != nil {
		return nil, nil, err
	}
	if content, err = cleanScript(content); err != nil {
		return nil, nil, fmt.Errorf("%s: %w", words[0], err)
	}
	return content, words, nil
}

// findScript looks on PATH for one that is not here.
func findScript(name string) string {
	if _, err := os.Stat(name); err == nil {
		return name
	}
	found, _ := exec.LookPath(name)
	return cmp.Or(found, name)
}

func scriptOf(options *arguments, name string) *pb.Script {
	usual := "slurm-%j.out"
	if options.has("array") {
		usual = "slurm-%A_%a.out"
	}
	file := func(option string) []byte {
		if options.last(option) == "none" {
			return []byte(os.DevNull)
		}
		return []byte(options.last(option))
	}
	script := &pb.Script{
		Name:  []byte(cmp.Or(options.last("job-name"), name)),
		Input: file("input"), Output: file("output"), Error: file("error"),
	}
	if len(script.Output) == 0 {
		script.Output = []byte(usual)
	}
	return script
}

// await returns the highest exit code of the job's tasks, and at least 1 unless all have succeeded.
func (c *Call) await(ctx context.Context, job conn.Submission, id uint32, see func(conn.Update) error) (int, error) {
	for update, err := range c.Client.Watch(ctx, fmt.Sprint(job.Job.ID), conn.WatchOptions{Output: true}) {
		if err == nil {
			err = see(update)
		}
		if err != nil {
			return 1, err
		}
	}
	rows, err := c.rows(ctx, &pb.ScriptQuery{Targets: []*pb.ScriptTarget{{Alias: id}}}, false)
	if err != nil {
		return 1, err
	}
	code := 0
	for _, r := range rows {
		if exited, _ := r.exitCode(); r.state != completed {
			code = max(code, exited, 1)
		}
	}
	c.noteTold(rows)
	return code, nil
}
