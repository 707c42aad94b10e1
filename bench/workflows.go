package main

import (
	"embed"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

//go:embed workflows
var workflowFiles embed.FS

const (
	stepsPerSample = 3
	seconds        = "s"
)

// workflows times two workflow managers on all of a Slurm's three nodes: with a job of Slurm's for each step, and with
// muster in one allocation.
func (b *bench) workflows() error {
	samples := b.scaled(100)
	nextflow := []string{"nextflow", "run", "main.nf", "-process.executor", "slurm", "--samples", fmt.Sprint(samples)}
	err := b.compareWorkflow("Nextflow", samples, slices.Concat([]string{b.binary, "as-slurm", "--"}, nextflow), nextflow)
	if err != nil {
		return err
	}
	// --jobs has no default. This is Nextflow's.
	snakemake := func(executor string) []string {
		return []string{"snakemake", "--executor", executor, "--jobs", "100", "--config", fmt.Sprint("samples=", samples)}
	}
	return b.compareWorkflow("Snakemake", samples, snakemake("muster"), snakemake("slurm"))
}

func (b *bench) compareWorkflow(tool string, samples int, onMuster, onSlurm []string) error {
	jobs := stepsPerSample * samples
	muster := contender{"muster", func() (figures, error) {
		d := b.newDeployment()
		allocation := []string{"salloc", "-N3", "--exclusive", "--mem=0", "env", "MUSTER_WORKSPACE=" + d.dir}
		result, err := b.runWorkflow(samples, slices.Concat(allocation, onMuster))
		if err != nil {
			return nil, err
		}
		return result, d.checkSuccesses(jobs)
	}}
	slurm := contender{"Slurm", func() (figures, error) { return b.runWorkflow(samples, onSlurm) }}
	return b.compare(fmt.Sprintf("%d jobs of %s's", jobs, tool), []string{seconds}, muster, slurm)
}

// runWorkflow times a command in a new copy of bench/workflows.
func (b *bench) runWorkflow(samples int, words []string) (figures, error) {
	folder, err := os.MkdirTemp(b.scratch, "workflow-")
	if err != nil {
		return nil, err
	}
	files, err := fs.Sub(workflowFiles, "workflows")
	if err != nil {
		return nil, err
	}
	if err := os.CopyFS(folder, files); err != nil {
		return nil, err
	}
	command := exec.Command(words[0], words[1:]...)
	command.Dir = folder
	result, err := timeCommand(command)
	if err != nil {
		return nil, err
	}
	return figures{seconds: result.took.Seconds()}, checkResults(folder, samples)
}

func checkResults(folder string, samples int) error {
	for n := 1; n <= samples; n++ {
		got, err := os.ReadFile(filepath.Join(folder, "results", fmt.Sprint(n)))
		if err != nil {
			return err
		}
		if strings.TrimSpace(string(got)) != fmt.Sprint(2*n+1) {
			return fmt.Errorf("the result of sample %d is %q", n, got)
		}
	}
	return nil
}
