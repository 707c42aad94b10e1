package cli

import (
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster-hpc/muster/internal/api/jobinput"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/flagguard"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/model/option"
	"github.com/muster-hpc/muster/internal/model/pb"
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
	for _, o := range option.Table {
		flag := flags.VarPF(flagValue{o.Value, func(value string) error {
			f.input.Flags = append(f.input.Flags, option.Setting{Option: o, Value: value})
			return o.Check(value)
		}}, o.Name, "", o.Help)
		switch {
		case o.Value == "":
			flag.Value, flag.NoOptDefVal = flagValue{"bool", flag.Value.Set}, "true"
		case o.Keyed:
			flag.Value = flagguard.Keyed{Value: flag.Value}
		case o.Repeats:
			flag.Value = flagguard.Repeating{Value: flag.Value}
		}
	}
	flags.BoolVar(&f.resume, "resume", false, "continue the job of this --name, skipping what has succeeded")
	flags.BoolVar(&f.dryRun, "dry-run", false, "print the commands, and run nothing")
}

func (f *jobFlags) job(a *app, command []string) (*pb.SubmitRequest, error) {
	f.input.Command = command
	f.input.Stdin = a.stdin
	if len(command) > 0 && strings.HasSuffix(command[0], ".toml") && f.input.File == "" {
		return nil, usagef("%s looks like a job file: put -f before it", command[0])
	}
	job, err := f.input.Job()
	if err != nil {
		return nil, usage(err)
	}
	if f.resume && job.Name == "" {
		return nil, usagef("--resume needs the job's --name")
	}
	return &pb.SubmitRequest{Spec: job, Resume: f.resume}, nil
}

// addNodeFlags adds the flags that describe a node.
func addNodeFlags(flags *pflag.FlagSet, resources *view.Resources, attributes *map[string]string, byDefault string) {
	flags.Var(into("N", &resources.CPUs, option.ParseCPUs), "cpus", "CPUs of each node "+byDefault)
	flags.Var(into("N", &resources.GPUs, units.ParseAmount), "gpus", "GPUs of each node")
	flags.Var(into("SIZE", &resources.MemoryMiB, units.ParseSize), "mem", "memory of each node "+byDefault)
	flags.Var(flagguard.Keyed{Value: flagValue{"NAME=N", func(s string) (err error) {
		resources.Named, err = option.WithResource(resources.Named, s)
		return err
	}}}, "resource", "a named resource of each node; repeats")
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

func amountOf(r view.Resources) resource.Amount { return resource.From(view.EncodeResources(r)) }
