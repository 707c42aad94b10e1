package cli

import (
	"bufio"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/jobinput"
	"github.com/muster-hpc/muster/internal/model/option"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// jobFlags are those of run and submit.
type jobFlags struct {
	input          jobinput.Input
	resume, dryRun bool
}

func (f *jobFlags) addTo(command *cobra.Command) {
	flags := command.Flags()
	// What follows the command's first word is the command's own.
	flags.SetInterspersed(false)
	flags.SortFlags = false
	flags.StringVarP(&f.input.File, "file", "f", "", "read the job from a TOML `FILE`")
	for _, o := range option.Table {
		f.addOption(flags, o)
	}
	flags.BoolVar(&f.resume, "resume", false, "continue the job of this --name, skipping what has succeeded")
	flags.BoolVar(&f.dryRun, "dry-run", false, "print the commands, and run nothing")
}

func (f *jobFlags) addOption(flags *pflag.FlagSet, o option.Option) {
	set := func(value string) error {
		f.input.Flags = append(f.input.Flags, option.Setting{Option: o, Value: value})
		return o.Check(value)
	}
	switch {
	case o.Value == "":
		flag := flags.VarPF(flagValue{"bool", set}, o.Name, "", o.Help)
		flag.NoOptDefVal = "true"
	case o.Keyed:
		flags.Var(keyed(o.Value, set), o.Name, o.Help)
	case o.Repeats:
		flags.Var(repeating(o.Value, set), o.Name, o.Help)
	default:
		flags.Var(flagValue{o.Value, set}, o.Name, o.Help)
	}
}

// submitRequest reads the job that the flags and the command describe.
func (f *jobFlags) submitRequest(command []string, stdin io.Reader) (*pb.SubmitRequest, error) {
	startsWithJobFile := len(command) > 0 && strings.HasSuffix(command[0], ".toml")
	if startsWithJobFile && f.input.File == "" {
		return nil, usagef("%s looks like a job file: put -f before it", command[0])
	}
	f.input.Command = command
	f.input.Stdin = stdin
	job, err := f.input.Job()
	if err != nil {
		return nil, usage(err)
	}
	if f.resume && job.Name == "" {
		return nil, usagef("--resume needs the job's --name")
	}
	return &pb.SubmitRequest{Spec: job, Resume: f.resume}, nil
}

// printCommands is --dry-run.
func (a *app) printCommands(job *pb.JobSpec) error {
	out := bufio.NewWriter(a.stdout)
	for line, err := range spec.Preview(job) {
		if err != nil {
			return usage(err)
		}
		if _, err := fmt.Fprintln(out, line); err != nil {
			return err
		}
	}
	return out.Flush()
}

// sayIfResumed tells what --resume has found.
func (a *app) sayIfResumed(submission conn.Submission) {
	if !submission.Resumed {
		return
	}
	a.say("resuming %s: %s", jobTitle(submission.Job), describeCounts(submission.Job.Counts))
	a.sayIfStillCancelled(submission.Job)
}
