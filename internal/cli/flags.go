package cli

import (
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/flagguard"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/model/attribute"
	"github.com/muster-hpc/muster/internal/model/option"
	"github.com/muster-hpc/muster/internal/model/resource"
	"github.com/muster-hpc/muster/internal/model/spec"
	"github.com/muster-hpc/muster/internal/store/workspace"
)

const hereHelp = "use all of this machine, even if it may be a login node"

// flagValue is a flag that hands its text to a function. kind names the value in help.
type flagValue struct {
	kind string
	set  func(string) error
}

func (v flagValue) String() string     { return "" }
func (v flagValue) Type() string       { return v.kind }
func (v flagValue) Set(s string) error { return v.set(s) }

// into is a flag that parses its text into the target.
func into[T any](kind string, target *T, parse func(string) (T, error)) flagValue {
	return flagValue{kind, func(s string) (err error) {
		*target, err = parse(s)
		return err
	}}
}

func parseString(s string) (string, error) { return s, nil }

// repeating is a flag that may be given several times.
func repeating(kind string, add func(string) error) pflag.Value {
	return flagguard.Repeating{Value: flagValue{kind, add}}
}

// keyed is a flag that takes NAME=VALUE, once for each name.
func keyed(kind string, add func(string) error) pflag.Value {
	return flagguard.Keyed{Value: flagValue{kind, add}}
}

// suggestFlag adds the nearest of the command's flags to an error about an unknown one.
func suggestFlag(command *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return err
	}
	var names []string
	command.Flags().VisitAll(func(flag *pflag.Flag) { names = append(names, "--"+flag.Name) })
	return fmt.Errorf("%w%s", err, text.Suggest("--"+unknown.GetSpecifiedName(), names))
}

// setFlags sets flags from pairs of a name and a value. It reports all bad values at once.
func setFlags(flags *pflag.FlagSet, given [][2]string) error {
	var names []string
	flags.VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
	var faults []error
	for _, pair := range given {
		name, value := pair[0], pair[1]
		if flags.Lookup(name) == nil {
			return fmt.Errorf("%q is not one of its flags%s", name, text.Suggest(name, names))
		}
		faults = append(faults, flags.Set(name, value))
	}
	return errors.Join(faults...)
}

// nodeFlagNames are those that addNodeFlags adds.
var nodeFlagNames = []string{"cpus", "gpus", "mem", "resource", "attr"}

// addNodeFlags adds the flags that describe a node. byDefault ends the help of --cpus and --mem.
func addNodeFlags(flags *pflag.FlagSet, resources *view.Resources, attributes *map[string]string, byDefault string) {
	addResource := func(s string) (err error) {
		resources.Named, err = option.WithResource(resources.Named, s)
		return err
	}
	addAttribute := func(s string) error {
		name, value, ok := strings.Cut(s, "=")
		if !ok {
			return fmt.Errorf("%q must be written NAME=VALUE", s)
		}
		merged := map[string]string{}
		maps.Copy(merged, *attributes)
		merged[name] = value
		*attributes = merged
		return nil
	}
	flags.Var(into("N", &resources.CPUs, option.ParseCPUs), "cpus", "CPUs of each node "+byDefault)
	flags.Var(into("N", &resources.GPUs, units.ParseAmount), "gpus", "GPUs of each node")
	flags.Var(into("SIZE", &resources.MemoryMiB, units.ParseSize), "mem", "memory of each node "+byDefault)
	flags.Var(keyed("NAME=N", addResource), "resource", "a named resource of each node; repeats")
	flags.Var(keyed("NAME=VALUE", addAttribute), "attr", "an attribute of each node; repeats")
}

// completeNodeSettings puts in the resources that the flags have given, and checks the whole.
func completeNodeSettings(settings *workspace.NodeSettings, resources view.Resources) error {
	settings.Resources = resource.From(view.EncodeResources(resources))
	if settings.Name != "" {
		if err := spec.CheckName("a node", settings.Name); err != nil {
			return usage(err)
		}
	}
	return usage(spec.CheckOffer(settings.Resources.Proto(), settings.Attributes))
}

// selectionFlags adds the flags with which drain, undrain and off choose nodes.
func selectionFlags(command *cobra.Command) *conn.Selection {
	selection := &conn.Selection{}
	addConstraint := func(expression string) error {
		selection.Constraint = both(selection.Constraint, expression)
		_, err := attribute.ParseConstraint(expression)
		return err
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.VarP(repeating("EXPR", addConstraint), "constraint", "c",
		"only the nodes for which this ClassAd expression holds")
	flags.StringVar(&selection.Pool, "pool", "", "only the nodes of the pool `NAME`")
	flags.BoolVar(&selection.All, "all", false, "all nodes")
	return selection
}
