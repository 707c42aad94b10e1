package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/base/secret"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/history/replay"
	"github.com/muster-hpc/muster/internal/model/resource"
	"github.com/muster-hpc/muster/internal/model/spec"
)

func (r *replaying) missing() []replay.Need {
	if r.session == nil {
		return replay.Missing(r.plan.Needs())
	}
	var needs []replay.Need
	for kind, names := range map[string]map[string]string{replay.Program: r.session.Programs, replay.File: r.session.Files} {
		for _, name := range slices.Sorted(maps.Keys(names)) {
			needs = append(needs, replay.Need{Kind: kind, Name: name, For: names[name]})
		}
	}
	return replay.Missing(needs)
}

func describeMissing(missing []replay.Need) (lines []string) {
	const most = 50
	for _, need := range missing[:min(len(missing), most)] {
		lines = append(lines, fmt.Sprintf("  %s %s, for %s", need.Kind, need.Name, need.For))
	}
	if len(missing) > most {
		lines = append(lines, fmt.Sprintf("  and %s more", text.Number(len(missing)-most)))
	}
	return lines
}

func (r *replaying) printPlan(ctx context.Context) error {
	if r.pool != "" {
		c, err := conn.Open(r.workspaceFlag)
		if err != nil {
			return err
		}
		defer c.Close()
		if _, err := findPool(ctx, c, r.pool); err != nil {
			return err
		}
	}
	var lines []string
	for _, pool := range r.pools {
		line := fmt.Sprintf("pool %s: up to %s on %s, of %s with %s",
			pool.Name, text.Count(pool.MaxPilots, "pilot"), pool.System, text.Count(pool.Nodes, "node"), resource.From(pool.Resources))
		if pool.TimeLimit > 0 {
			line += " for " + units.FormatTime(time.Duration(pool.TimeLimit))
		}
		lines = append(lines, strings.TrimSpace(line+" "+text.ShellJoin(maskedWords(pool.NativeArguments)...)))
	}
	for _, b := range r.plan.Batches {
		lines = append(lines, r.describeBatch(b))
	}
	lines = append(lines, fmt.Sprintf("%s in %s", text.Count(r.plan.Tasks(), "task"), replay.Batches(len(r.plan.Batches))))
	missing := r.missing()
	if len(missing) > 0 {
		lines = slices.Concat(lines, []string{"missing on this host; --map OLD=NEW names another:"}, describeMissing(missing))
	}
	if r.print(newScreen(r.app), lines...); !r.asJSON {
		return nil
	}
	return printJSON(r.stdout, struct {
		replay.Counts
		Missing []replay.Need `json:"missing"`
	}{replay.Counts{Tasks: int64(r.plan.Tasks()), Batches: len(r.plan.Batches)}, append([]replay.Need{}, missing...)})
}

func (r *replaying) describeBatch(b *replay.Batch) string {
	line, widest := b.Title()+": "+text.Count(b.Tasks(), "task"), 1
	for _, group := range b.Spec.Groups {
		members := 0
		for role := range spec.Templates(group.Template) {
			members += spec.Ranks(group.Template, role)
		}
		widest = max(widest, members)
	}
	if widest > 1 && b.Spec.Cluster == nil {
		line += fmt.Sprintf(" of up to %d ranks", widest)
	}
	for i, earlier := range [][]*replay.Batch{b.After, b.Follows} {
		var ids []string
		for _, other := range earlier {
			ids = append(ids, fmt.Sprint(other.Recorded.ID))
		}
		if len(ids) > 0 {
			line += fmt.Sprintf(", after the %s of job %s", []string{"success", "end"}[i], text.Shorten(strings.Join(ids, ", "), 40))
		}
	}
	first := spec.Templates(b.Spec.Groups[0].Template)[0]
	switch {
	case r.session != nil:
		return line + ": " + text.Shorten(secret.Mask(r.session.Commands[b.Spec.Groups[0].Name]), 100)
	case b.Spec.Cluster != nil:
		return line + ": " + text.Shorten(text.ShellJoin(maskedWords(b.Spec.Cluster.Driver)...), 100)
	}
	return line + ": " + text.Shorten(text.Printable(strings.Join(maskedWords(first.Command), " ")), 100)
}

func maskedWords(words [][]byte) []string { return secret.MaskWords(text.Strings(words)) }
