package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/term"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/base/hostlist"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/resource"
	"github.com/muster-hpc/muster/internal/node/batchscript"
	"github.com/muster-hpc/muster/internal/node/taskenv"
)

var srunGrammar = grammar{
	honoured: jobOptions + `distribution|m= external-launcher jobid= kill-on-bad-exit|K? label|l mpi= overcommit|O overlap
		relative|r= unbuffered|u`,
	passedOver: jobOptionsPassedOver + `cpu-bind= cpu_bind= exact whole wait|W= preserve-env|E disable-status|X
		quit-on-interrupt accel-bind= resv-ports? slurmd-debug=`,
	rivals: jobRivals, endsAtWord: true,
}

var srunVariables = map[string]string{
	"SRUN_CPUS_PER_TASK": "cpus-per-task", "SLURM_OVERLAP": "overlap", "SLURM_MPI_TYPE": "mpi", "SLURM_LABELIO": "label",
	"SLURM_KILL_BAD_EXIT": "kill-on-bad-exit", "SLURM_UNBUFFEREDIO": "unbuffered",
}

func (c *Call) srun(ctx context.Context, given *arguments) (int, error) {
	if len(given.words) == 0 {
		return 1, errors.New("name a command to run")
	}
	options := srunGrammar.fromVariables(srunVariables)
	srunGrammar.override(options, given)
	job := c.Folder.Job()
	if options.has("jobid") && (job == nil || options.last("jobid") != fmt.Sprint(job.ID)) {
		return 1, errors.New("--jobid cannot name another job: `muster shell` runs a command beside one")
	}
	step, err := readStep(options, given.words)
	switch {
	case err != nil:
		return 1, err
	case job == nil:
		return c.runAsJob(ctx, options, given.words)
	}
	step.Append = step.Append || job.Append && !options.has("open-mode")
	return step.Run(c.Folder, job)
}

func readStep(o *arguments, command []string) (*batchscript.Step, error) {
	s, err := readSize(o)
	if err != nil {
		return nil, err
	}
	step := &batchscript.Step{
		Command: command, HidesGPUs: o.last("gres") == "none",
		StopsOnFailure: o.has("kill-on-bad-exit") && o.last("kill-on-bad-exit") != "0",
		Streams: batchscript.Streams{
			Input: o.last("input"), Output: o.last("output"), Error: o.last("error"), Append: isAppending(o),
			Label: o.has("label"), IsUnbuffered: o.has("unbuffered"),
		},
		Layout: batchscript.Layout{
			Ranks: s.ranks, Nodes: s.nodes, RanksPerNode: s.ranksPerNode, CPUsPerRank: s.cpusPerRank,
			GPUs: s.gpus, GPUsPerNode: s.gpusPerNode, GPUsPerRank: s.gpusPerRank,
			Hosts: hostlist.Expand(o.last("nodelist")), Excluded: hostlist.Expand(o.last("exclude")),
			Overlaps: o.has("overlap") || o.has("external-launcher"), Overcommits: o.has("overcommit"),
		},
	}
	var errs [4]error
	step.Relative, errs[0] = strconv.Atoi(cmp.Or(o.last("relative"), "0"))
	step.TimeLimit, errs[1] = parseLimit("time", o.last("time"))
	step.Dir, errs[2] = filepath.Abs(o.last("chdir"))
	step.Variables, errs[3] = exported(o.last("export"), stepsLeastVariables())
	return step, cmp.Or(cmp.Or(errs[:]...), readStepKind(o, step))
}

func readStepKind(o *arguments, step *batchscript.Step) error {
	// What follows a colon is about sockets and cores.
	switch byNode, _, _ := strings.Cut(strings.ReplaceAll(o.last("distribution"), ",", ":"), ":"); byNode {
	case "", "*", "block":
	case "cyclic":
		step.IsCyclic = true
	default:
		return refused("--distribution=" + byNode)
	}
	switch kind := o.last("mpi"); {
	case kind == "none":
		step.MPI = batchscript.MPINone
	case strings.HasPrefix(kind, "pmi"):
		step.MPI = batchscript.MPIWanted
	case kind != "":
		return refused("--mpi=" + kind)
	}
	colon := slices.Index(step.Command, ":")
	if colon > 0 && colon+1 < len(step.Command) && strings.HasPrefix(step.Command[colon+1], "-") {
		return refused("a heterogeneous step")
	}
	return nil
}

// stepsLeastVariables are what a rank gets whatever --export says.
func stepsLeastVariables() taskenv.Variables {
	variables := taskenv.Parse(os.Environ())
	maps.DeleteFunc(variables, func(name, _ string) bool {
		isOfJob := strings.HasPrefix(name, "SLURM") || strings.HasPrefix(name, "MUSTER_") || resource.IsGPUVariable(name)
		return !isOfJob && name != "PATH"
	})
	return variables
}

// stepOptions are those that the step of a job of srun's own still needs.
var stepOptions = []string{
	"input", "output", "error", "open-mode", "label", "unbuffered", "distribution", "mpi", "kill-on-bad-exit",
}

var errInput = errors.New("outside a job, srun cannot pass its standard input on: add --input FILE, or --input none")

// runAsJob is srun outside any job. It submits one that runs the step, and prints its output.
func (c *Call) runAsJob(background context.Context, options *arguments, command []string) (int, error) {
	words := []string{"srun"}
	for _, name := range stepOptions {
		if options.has(name) {
			words = append(words, strings.TrimSuffix("--"+name+"="+options.last(name), "="))
		}
	}
	content := "#!/bin/sh\nexec " + text.ShellJoin(slices.Concat(words, []string{"--"}, command)...) + "\n"
	script := &pb.Script{Name: []byte(cmp.Or(options.last("job-name"), filepath.Base(command[0])))}
	// What it has printed cannot be taken back.
	srunGrammar.set(options, "no-requeue", "")

	ctx, stop := signal.NotifyContext(background, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	defer stop()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	if !options.has("input") {
		go c.refuseInput(cancel)
	}
	submission, err := c.submit(background, options, script, []byte(content), command[:1])
	if err != nil {
		return 1, err
	}
	code, err := c.await(ctx, submission, script.Id, c.printOutput)
	if err != nil {
		_, errCancel := c.Client.Cancel(background, fmt.Sprint(submission.Job.ID))
		return 1, errors.Join(err, errCancel)
	}
	return code, nil
}

// refuseInput ends a job that would take its lack of input for an empty one.
func (c *Call) refuseInput(cancel context.CancelCauseFunc) {
	if file, isFile := c.Stdin.(*os.File); isFile && term.IsTerminal(int(file.Fd())) {
		return
	}
	if n, _ := c.Stdin.Read(make([]byte, 1)); n > 0 {
		cancel(errInput)
	}
}

func (c *Call) printOutput(update conn.Update) error {
	for _, piece := range update.Output {
		to := c.Stdout
		if piece.Stderr {
			to = c.Stderr
		}
		if _, err := to.Write(piece.Data); err != nil {
			return err
		}
	}
	return nil
}
