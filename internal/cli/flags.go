package cli

import (
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/internal/api/jobinput"
	"github.com/muster-hpc/muster/internal/base/flagguard"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/model/resource"
)

// flagValue is a flag that hands its text to a function. kind names the value in help.
type flagValue struct {
	kind string
	set  func(string) error
}

func (v flagValue) String() string     { return "" }
func (v flagValue) Type() string       { return v.kind }
func (v flagValue) Set(s string) error { return v.set(s) }

func into[T any](kind string, target *T, parse func(string) (T, error)) flagValue {
	return flagValue{kind, func(s string) (err error) {
		*target, err = parse(s)
		return err
	}}
}

func suggestFlag(command *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return err
	}
	var names []string
	command.Flags().VisitAll(func(flag *pflag.Flag) { names = append(names, "--"+flag.Name) })
	return fmt.Errorf("%w%s", err, text.Suggest("--"+unknown.GetSpecifiedName(), names))
}

// jobFlags are those of run and submit.
type jobFlags struct {
	input          jobinput.Input
	resume, dryRun bool
}

func (f *jobFlags) add(command *cobra.Command) {
	flags := command.Flags()
	// What follows the command's first word is the command's own.
	flags.SetInterspersed(false)
	flags.SortFlags = false
	flags.StringVarP(&f.input.File, "file", "f", "", "read the job from a TOML `FILE`")
	for _, option := range jobinput.Options {
		flag := flags.VarPF(flagValue{option.Value, func(value string) error {
			f.input.Flags = append(f.input.Flags, jobinput.Setting{Option: option, Value: value})
			return option.Check(value)
		}}, option.Name, "", option.Help)
		switch {
		case option.Value == "":
			flag.Value, flag.NoOptDefVal = flagValue{"bool", flag.Value.Set}, "true"
		case option.Keyed:
			flag.Value = flagguard.Keyed{Value: flag.Value}
		case option.Repeats:
			flag.Value = flagguard.Repeating{Value: flag.Value}
		}
	}
	flags.BoolVar(&f.resume, "resume", false, "continue the job of this --name, skipping what has succeeded")
	flags.BoolVar(&f.dryRun, "dry-run", false, "print the commands, and run nothing")
}

// job reads and checks all input.
func (f *jobFlags) job(a *app, command []string) (client.JobSpec, error) {
	f.input.Command, f.input.Stdin = command, a.stdin
	if len(command) > 0 && strings.HasSuffix(command[0], ".toml") && f.input.File == "" {
		return client.JobSpec{}, usagef("%s looks like a job file: put -f before it", command[0])
	}
	job, err := f.input.Job()
	if job.Resume = f.resume; err == nil && job.Resume && job.Name == "" {
		return job, usagef("--resume needs the job's --name")
	}
	return job, usage(err)
}

// addNodeFlags adds the flags that describe a node.
func addNodeFlags(flags *pflag.FlagSet, resources *client.Resources, attributes *map[string]string, byDefault string) {
	flags.Var(into("N", &resources.CPUs, jobinput.ParseCPUs), "cpus", "CPUs of each node "+byDefault)
	flags.Var(into("N", &resources.GPUs, units.ParseAmount), "gpus", "GPUs of each node")
	flags.Var(into("SIZE", &resources.MemoryMiB, units.ParseSize), "mem", "memory of each node "+byDefault)
	flags.Var(flagguard.Keyed{Value: flagValue{"NAME=N", func(s string) error { return jobinput.AddResource(resources, s) }}}, "resource",
		"a named resource of each node; repeats")
	flags.Var(flagguard.Keyed{Value: flagValue{"NAME=VALUE", func(s string) error {
		name, value, ok := strings.Cut(s, "=")
		if !ok {
			return fmt.Errorf("%q must be written NAME=VALUE", s)
		}
		merged := map[string]string{}
		maps.Copy(merged, *attributes)
		merged[name], *attributes = value, merged
		return nil
	}}}, "attr", "an attribute of each node; repeats")
}

func amountOf(r client.Resources) resource.Amount {
	return resource.Amount{MilliCPUs: units.ToMilli(r.CPUs), MilliGPUs: units.ToMilli(r.GPUs), MemoryMiB: r.MemoryMiB, Named: r.Named}
}
