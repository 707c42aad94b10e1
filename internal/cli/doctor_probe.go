package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/batch"
)

// probeScript prints the node's name beside each fault that it finds. $1 is the trial's folder, and $2 the
// workspace.
const probeScript = `fault() { echo "$1 $MUSTER_NODE"; }
[ -e "$2" ] || fault apart
if [ ! -r "$1/program" ]; then fault unseen; else
	touch "$1/$MUSTER_RANK" || fault unwritable
	"$1/program" || fault noexec
fi
if command -v nvidia-smi >/dev/null && [ -e /dev/nvidiactl ]; then nvidia-smi -L >/dev/null || fault driver; fi`

func (t *trial) makeFolder() error {
	here, err := os.Getwd()
	if err != nil {
		return err
	}
	if t.folder, err = os.MkdirTemp(here, ".muster-doctor-"); err != nil {
		return usagef("run this in the folder that you will submit from, which you must be able to write: %w", err)
	}
	return os.WriteFile(filepath.Join(t.folder, "program"), []byte("#!/bin/sh\n"), 0o700)
}

// remedies say what to change if a pilot's messages have a phrase. The first that fits holds.
var remedies = []struct{ phrase, subject, remedy string }{
	{"no address of the server answered", "connect", "Start the server with `muster up --advertise ADDRESS` for a " +
		"network that the nodes reach, or `--listen :PORT` for an open port. Otherwise run muster in the allocation."},
	{"--setup ended", "setup", "Correct it with `muster pool set NAME --setup ...`."},
	{"--check", "check", "Correct it with `muster pool set NAME --check ...`, or report the node to your site."},
	{"allows programs", "start", "Set TMPDIR in your profile to a folder from which the nodes may run programs."},
	{"wrote no log", "workspace", "Move the workspace to a file system that the nodes share, with --workspace."},
	{"No such file", "workspace", "Move the workspace to a file system that the nodes share, with --workspace."},
	{"", "start", "Change the pool with `muster pool set NAME ... -- ARGUMENTS`; --dry-run shows the submission."},
}

func (t *trial) explainFailure(pilot view.Pilot, joined int) {
	if pilot.BatchID == "" && batch.IsAtLimit(errors.New(pilot.Reason)) {
		t.problem("start", "%s\nYou have as many jobs as the site allows. Try again when one has ended.", pilot.Reason)
		return
	}
	if joined > 0 {
		t.problem("connect", "only %d of %d nodes have joined", joined, t.pool.Nodes)
	}
	t.explain(pilot.Reason)
}

func (t *trial) explain(reason string) {
	for _, r := range remedies {
		if strings.Contains(reason, r.phrase) {
			t.problem(r.subject, "%s\n%s", reason, strings.ReplaceAll(r.remedy, "NAME", t.pool.Name))
			return
		}
	}
}

func (t *trial) checkOffers(nodes []view.Node) {
	// They join in any order.
	slices.SortFunc(nodes, func(a, b view.Node) int { return strings.Compare(a.Name, b.Name) })
	for _, node := range nodes {
		if node.Reason != "" {
			t.explain(node.Name + ": " + node.Reason)
		}
	}
	size := func(mib float64) string { return units.FormatSize(int64(mib)) }
	count := func(n float64) string { return fmt.Sprint(n) }
	t.checkAmount(nodes, "CPUs", count, func(r view.Resources) float64 { return r.CPUs },
		"Lower --cpus, or remove the argument or the --setup that narrows them.")
	t.checkAmount(nodes, "memory", size, func(r view.Resources) float64 { return float64(r.MemoryMiB) },
		"Lower --mem, or ask for memory in the site's own way, after --.")
	t.checkAmount(nodes, "GPUs", count, func(r view.Resources) float64 { return r.GPUs },
		"Name a queue that has GPUs after --, and see that --setup leaves CUDA_VISIBLE_DEVICES alone.")
}

// checkAmount reports the node that has least of a resource.
func (t *trial) checkAmount(
	nodes []view.Node, subject string, format func(float64) string, of func(view.Resources) float64, remedy string,
) {
	least := nodes[0]
	for _, node := range nodes {
		if of(node.Resources) < of(least.Resources) {
			least = node
		}
	}
	has, asked := of(least.Resources), of(t.pool.Resources)
	if has >= asked {
		t.ok(subject, "%s on each node", format(has))
		return
	}
	t.problem(subject, "the pool asks for %s, and %s has %s\n%s\n%s",
		format(asked), least.Name, format(has), strings.Join(least.Limits, "; "), remedy)
}

func (t *trial) checkProbes(ctx context.Context) error {
	job := fmt.Sprint(t.job)
	faults, err := t.readFaults(ctx, job)
	if err != nil {
		return err
	}
	why, err := t.client.WhyEnded(ctx, job)
	if err != nil {
		return err
	}
	if why.Job.State != view.Succeeded {
		t.problem("task", "%s\nThe nodes need /bin/sh, and a TMPDIR that can be written.", why.Task.Reason)
		return nil
	}
	t.reportFaults(faults)
	return nil
}

// readFaults returns the nodes of each, once the probes have ended.
func (t *trial) readFaults(ctx context.Context, job string) (map[string]string, error) {
	var printed strings.Builder
	for pieces, err := range t.client.Logs(ctx, job, conn.LogOptions{Wait: true}) {
		if err != nil {
			return nil, err
		}
		for _, piece := range pieces {
			if !piece.Stderr {
				printed.Write(piece.Data)
			}
		}
	}
	nodes := map[string][]string{}
	for line := range strings.Lines(printed.String()) {
		fault, node, _ := strings.Cut(strings.TrimSpace(line), " ")
		nodes[fault] = append(nodes[fault], node)
	}
	faults := map[string]string{}
	for fault := range nodes {
		faults[fault] = text.Shorten(strings.Join(slices.Sorted(slices.Values(nodes[fault])), ", "), 200)
	}
	return faults, nil
}

func (t *trial) reportFaults(faults map[string]string) {
	folder := filepath.Dir(t.folder)
	if nodes := faults["driver"]; nodes != "" && t.pool.GPUs > 0 {
		t.problem("GPUs", "nvidia-smi fails on %s\nReport that to your site, and leave those nodes out meanwhile.", nodes)
	}
	switch unseen := faults["unseen"]; {
	case unseen != "" && faults["apart"] != "":
		t.note("folder", "%s is not on %s, so tasks run in a sandbox, and need --stage-in for their files", folder, unseen)
		return
	case unseen != "":
		t.problem("folder", "%s is not on %s\nSubmit from a folder that the nodes share, or use --stage-in.", folder, unseen)
		return
	case faults["unwritable"] != "":
		t.problem("folder", "%s cannot be written on %s\nSubmit from a scratch or project folder.",
			folder, faults["unwritable"])
	default:
		t.ok("folder", "the nodes read and write %s", folder)
	}
	if nodes := faults["noexec"]; nodes != "" {
		t.problem("programs", "none in %s can run on %s, where it is mounted noexec\n"+
			"Keep your programs elsewhere, or name their interpreter, as in `bash script.sh`.", folder, nodes)
		return
	}
	t.ok("programs", "the nodes run those in that folder")
}
