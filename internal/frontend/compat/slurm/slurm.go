// Package slurm has look-alikes of Slurm's commands, which translate to and from muster's jobs.
//
// Each command has a file. sbatch and srun read their options (options.go, directives.go) into a job (request.go,
// size.go, dependency.go). The others list jobs as rows (rows.go) of fields (fields.go). What happens inside a job is
// package batchscript's.
package slurm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/base/secret"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/node/batchscript"
)

const (
	// version is the release whose output the commands follow.
	version = "24.11.0"
	// allNodes is the default partition, and cluster the cluster's name.
	allNodes = "muster"
	cluster  = "muster"
)

// A Call is one run of a command.
type Call struct {
	Name string
	// Folder is "" for `muster sbatch`.
	Folder         batchscript.Folder
	Client         *conn.Client
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// A command returns its exit code. With an error that is at least 1.
type command struct {
	grammar *grammar
	run     func(*Call, context.Context, *arguments) (int, error)
}

var commands = map[string]command{
	"sbatch":   {&sbatchGrammar, (*Call).sbatch},
	"srun":     {&srunGrammar, (*Call).srun},
	"squeue":   {&squeueGrammar, (*Call).squeue},
	"sacct":    {&sacctGrammar, (*Call).sacct},
	"scancel":  {&scancelGrammar, (*Call).scancel},
	"sinfo":    {&sinfoGrammar, (*Call).sinfo},
	"scontrol": {&scontrolGrammar, (*Call).scontrol},
	"sacctmgr": {&sacctmgrGrammar, (*Call).sacctmgr},
	"sshare":   {&sshareGrammar, (*Call).listNoAccounts},
}

// Run returns the exit code.
func (c *Call) Run(ctx context.Context, words []string) int {
	code, err := c.run(ctx, words)
	if err != nil {
		c.complain("%v", err)
		return max(1, code)
	}
	return code
}

func (c *Call) run(ctx context.Context, words []string) (int, error) {
	command := commands[c.Name]
	given, err := command.grammar.parse(words)
	switch {
	case err != nil:
		return 1, err
	case given.has("version"):
		return 0, c.println("slurm " + version)
	case given.has("help") || given.has("usage"):
		return 0, c.println(fmt.Sprintf("This is muster's look-alike of Slurm's %s.\n\n%s", c.Name, command.grammar.help()))
	case c.Client == nil:
		return 1, errors.New("this link to muster works only under `muster as-slurm`")
	}
	return command.run(c, ctx, given)
}

func (c *Call) println(lines ...string) error {
	for chunk := range slices.Chunk(lines, 1000) {
		if _, err := io.WriteString(c.Stdout, strings.Join(chunk, "\n")+"\n"); err != nil {
			return err
		}
	}
	return nil
}

func (c *Call) complain(format string, arguments ...any) {
	c.note("error: "+format, arguments...)
}

func (c *Call) note(format string, arguments ...any) {
	_, _ = fmt.Fprintf(c.Stderr, "%s: %s\n", c.Name, text.Printable(secret.Mask(fmt.Sprintf(format, arguments...))))
}

// SbatchHelp lists the options of sbatch.
func SbatchHelp() string { return sbatchGrammar.help() }
