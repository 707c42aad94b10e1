package cli

import (
	"io"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/jobinput"
	"github.com/muster-hpc/muster/internal/model/option"
	"github.com/muster-hpc/muster/internal/model/pb"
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
		addOption(flags, o, &f.input.Flags)
	}
	flags.BoolVar(&f.resume, "resume", false, "go on from the job of this --name: run what is new, changed or not done")
	flags.BoolVar(&f.dryRun, "dry-run", false, "print the commands, with --resume also why, and run nothing")
}

// addOption makes a flag whose values are added to settings.
func addOption(flags *pflag.FlagSet, o option.Option, settings *[]option.Setting) {
	set := func(value string) error {
		*settings = append(*settings, option.Setting{Option: o, Value: value})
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

// sayIfResumed tells what --resume has found.
func (a *app) sayIfResumed(submission conn.Submission) {
	job := submission.Job
	switch {
	case !submission.Resumed:
	case submission.IsEdit:
		a.say("job %d has been edited, and %s takes its place: %s", job.Replaces, jobTitle(job), describeCounts(job.Counts))
	default:
		a.say("resuming %s: %s", jobTitle(job), describeCounts(job.Counts))
		a.sayIfStillCancelled(job)
	}
}
