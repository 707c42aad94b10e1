// Package glideinoff reads the command line of glideinWMS's glidein_off. What that calls a group is a pool, and its
// work dir is a workspace.
package glideinoff

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/muster-hpc/muster/internal/base/flagguard"
)

// The exit codes, beside 0 and that of a command line that cannot be read.
const (
	ExitPartly = 1
	ExitError  = 9
)

// What glidein_off says, which scripts look for.
const (
	Sending      = "Sending off to glidein master at %s\n"
	PartlyFailed = "\nAt least one off command failed\n"
	Exception    = "ERROR: Exception msg %s\n"
	NoMatch      = "No glideins matched your selection"
)

var offTypes = []string{"graceful", "fast", "peaceful", "force-graceful"}

// Invocation is what a command line asks for. A node is selected by any of Names, Address, Constraint and All.
type Invocation struct {
	Names               []string
	Address, Constraint string
	All                 bool

	Workspace, Pool, Type string
	Quiet                 bool
	// Parallel is set by Check.
	Parallel int

	// These are flags as they were written.
	parallel, name, workDir string
}

func (in *Invocation) flags() *pflag.FlagSet {
	flags := pflag.NewFlagSet("glidein_off", pflag.ContinueOnError)
	flags.SortFlags = false
	flags.SetOutput(io.Discard)
	flags.StringVarP(&in.name, "name", "n", "", "select the node `NAME`")
	flags.StringVarP(&in.Address, "addr", "a", "", "select the nodes whose MyAddress is `ADDR`")
	flags.StringVarP(&in.Constraint, "constraint", "c", "", "select the nodes for which `EXPR` holds")
	flags.BoolVarP(&in.All, "all", "x", false, "select all of the group's nodes")
	flags.StringVarP(&in.Type, "type", "t", offTypes[0], "the `TYPE`: "+strings.Join(offTypes, ", "))
	flags.StringVarP(&in.parallel, "parallel", "p", "10", "send `N` commands at once")
	flags.BoolVarP(&in.Quiet, "quiet", "q", false, "print only errors")
	flags.StringVarP(&in.workDir, "work-dir", "d", "",
		"the workspace's `DIR` (default: $FE_WORK_DIR, else muster's own default)")
	flags.StringVarP(&in.Pool, "group-name", "g", "", "the pool's `NAME` (default: $FE_GROUP_NAME)")
	flags.StringVar(&in.Workspace, "workspace", "", "the same as --work-dir `DIR`")
	return flags
}

// Flags is the part of the help that lists the flags.
func Flags() string {
	return (&Invocation{}).flags().FlagUsages() +
		"\nAlso as condor_off has them: -graceful -fast -peaceful -force-graceful -name -addr -all -const[raint]\n"
}

// modernise rewrites condor_off's spellings, and the shortened flags that Python's optparse takes.
func modernise(words []string, flags *pflag.FlagSet) (modern []string) {
	for i, word := range words {
		switch {
		case word == "--":
			return append(modern, words[i:]...)
		case strings.HasPrefix(word, "-") && slices.Contains(offTypes, word[1:]):
			word = "--type=" + word[1:]
		case strings.HasPrefix(word, "-const"):
			word = "--constraint"
		case slices.Contains([]string{"-name", "-addr", "-all"}, word):
			word = "-" + word
		case strings.HasPrefix(word, "--"):
			word = completeFlag(word, flags)
		}
		modern = append(modern, word)
	}
	return modern
}

// completeFlag spells out --NAME or --NAME=VALUE, if NAME is the start of only one flag.
func completeFlag(word string, flags *pflag.FlagSet) string {
	start, _, _ := strings.Cut(word, "=")
	var matches []string
	flags.VisitAll(func(flag *pflag.Flag) {
		// --workspace is muster's own, and must not make --work ambiguous.
		if name := "--" + flag.Name; strings.HasPrefix(name, start) && name != "--workspace" {
			matches = append(matches, name)
		}
	})
	if len(matches) != 1 {
		return word
	}
	return matches[0] + word[len(start):]
}

// Parse reads the words after the command's name. It returns pflag.ErrHelp if the user asks for help.
func Parse(words []string) (*Invocation, error) {
	in := &Invocation{}
	flags := in.flags()
	flagguard.Guard(flags)
	if err := flags.Parse(modernise(words, flags)); err != nil {
		return nil, err
	}
	in.Names = flags.Args()
	if in.name != "" {
		in.Names = append(in.Names, in.name)
	}
	in.Workspace = cmp.Or(in.workDir, in.Workspace, os.Getenv("FE_WORK_DIR"))
	in.Pool = cmp.Or(in.Pool, os.Getenv("FE_GROUP_NAME"))
	return in, nil
}

// Check returns what glidein_off reports as an exception.
func (in *Invocation) Check() (err error) {
	in.Parallel, err = strconv.Atoi(in.parallel)
	hasSelection := len(in.Names) > 0 || in.Address != "" || in.Constraint != "" || in.All
	switch {
	case !hasSelection:
		return errors.New("no selection is given: name a glidein, or use -a, -c or -x")
	case in.Pool == "":
		return errors.New("no group is given: name a pool with -g or FE_GROUP_NAME")
	case !slices.Contains(offTypes, in.Type):
		return fmt.Errorf("unknown off type '%s': choose from %s", in.Type, strings.Join(offTypes, ", "))
	case err != nil || in.Parallel < 1:
		return fmt.Errorf("--parallel must be a number of 1 or more, not %q", in.parallel)
	}
	return nil
}
