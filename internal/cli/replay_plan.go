package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/base/secret"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/history/replay"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/resource"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// printPlan is --dry-run.
func (r *replayer) printPlan(ctx context.Context) error {
	if err := r.checkPool(ctx); err != nil {
		return err
	}
	var lines []string
	for _, pool := range r.pools {
		lines = append(lines, describePool(pool))
	}
	for _, b := range r.plan.Batches {
		lines = append(lines, r.describeBatch(b))
	}
	lines = append(lines, text.Count(r.plan.Tasks(), "task")+" in "+replay.Batches(len(r.plan.Batches)))
	missing := r.missing()
	if len(missing) > 0 {
		lines = append(lines, describeMissing(missing))
	}
	r.print(newScreen(r.app), lines...)
	if !r.asJSON {
		return nil
	}
	return printJSON(r.stdout, struct {
		replay.Counts
		Missing []replay.Need `json:"missing"`
	}{
		Counts: replay.Counts{Tasks: int64(r.plan.Tasks()), Batches: len(r.plan.Batches)},
		// JSON would show a nil list as null.
		Missing: append([]replay.Need{}, missing...),
	})
}

// checkPool refuses a --pool that the workspace lacks.
func (r *replayer) checkPool(ctx context.Context) error {
	if r.pool == "" {
		return nil
	}
	c, err := conn.Open(r.workspaceFlag)
	if err != nil {
		return err
	}
	defer c.Close()
	_, err = c.Pool(ctx, r.pool)
	return err
}

// missing lists the programs, files and folders that the tasks need, and that this host lacks.
func (r *replayer) missing() []replay.Need {
	if r.radical == nil {
		return replay.Missing(r.plan.Needs())
	}
	var needs []replay.Need
	for name, user := range r.radical.Programs {
		needs = append(needs, replay.Need{Kind: replay.Program, Name: name, For: user})
	}
	for name, user := range r.radical.Files {
		needs = append(needs, replay.Need{Kind: replay.File, Name: name, For: user})
	}
	return replay.Missing(needs)
}

func describeMissing(missing []replay.Need) string {
	const most = 50
	lines := []string{"missing on this host; --map OLD=NEW names another:"}
	for _, need := range missing[:min(len(missing), most)] {
		lines = append(lines, fmt.Sprintf("  %s %s, for %s", need.Kind, need.Name, need.For))
	}
	if len(missing) > most {
		lines = append(lines, fmt.Sprintf("  and %s more", text.Number(len(missing)-most)))
	}
	return strings.Join(lines, "\n")
}

func describePool(pool *pb.PoolSpec) string {
	line := fmt.Sprintf("pool %s: up to %s on %s, of %s with %s", pool.Name, text.Count(pool.MaxPilots, "pilot"),
		pool.System, text.Count(pool.Nodes, "node"), resource.From(pool.Resources))
	if pool.TimeLimit > 0 {
		line += " for " + units.FormatTime(time.Duration(pool.TimeLimit))
	}
	return strings.TrimSpace(line + " " + text.ShellJoin(maskedWords(pool.NativeArguments)...))
}

func (r *replayer) describeBatch(b *replay.Batch) string {
	line := b.Title() + ": " + text.Count(b.Tasks(), "task")
	if ranks := mostRanks(b.Spec); ranks > 1 && b.Spec.Cluster == nil {
		line += fmt.Sprintf(" of up to %d ranks", ranks)
	}
	if len(b.After) > 0 {
		line += ", after the success of job " + recordedIDs(b.After)
	}
	if len(b.AfterEach) > 0 {
		line += ", item by item after job " + recordedIDs(b.AfterEach)
	}
	if ended := slices.Concat(b.AfterAny, b.Follows); len(ended) > 0 {
		line += ", after the end of job " + recordedIDs(ended)
	}
	return line + ": " + text.Shorten(r.firstCommand(b.Spec), 100)
}

// mostRanks returns the number of processes in a job's widest task.
func mostRanks(job *pb.JobSpec) int {
	most := 0
	for _, group := range job.Groups {
		ranks := 0
		for role := range spec.Templates(group.Template) {
			ranks += spec.Ranks(group.Template, role)
		}
		most = max(most, ranks)
	}
	return most
}

func recordedIDs(batches []*replay.Batch) string {
	var ids []string
	for _, b := range batches {
		ids = append(ids, fmt.Sprint(b.Recorded.ID))
	}
	return text.Shorten(strings.Join(ids, ", "), 40)
}

// firstCommand returns the command that stands for a job, with its secrets masked.
func (r *replayer) firstCommand(job *pb.JobSpec) string {
	first := job.Groups[0]
	switch {
	case r.radical != nil:
		return secret.Mask(r.radical.Commands[first.Name])
	case job.Cluster != nil:
		return text.ShellJoin(maskedWords(job.Cluster.Driver)...)
	}
	command := spec.Templates(first.Template)[0].Command
	return text.Printable(strings.Join(maskedWords(command), " "))
}

func maskedWords(words [][]byte) []string { return secret.MaskWords(text.Strings(words)) }
