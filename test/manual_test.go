package test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/test/harness"
)

var (
	shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")
	invocation = regexp.MustCompile(`muster (pool add|cluster \w+|\w+)`)
	// These need a batch system, a framework, a runtime or certain nodes, so here only their flags are read. The lab
	// runs their like.
	needsLab = regexp.MustCompile(
		`--on |--pool |--mpi|--image|cluster |glidein_off|rp\.session|muster monitor|--require|since >`)
)

// asTried returns a line of the manual as it is run here, or "" if it is not muster's.
func asTried(line string) string {
	at := invocation.FindStringSubmatchIndex(line)
	switch {
	case at == nil || strings.HasPrefix(line, "make ") || strings.HasPrefix(line, "pip "):
		return ""
	case strings.HasPrefix(line, "salloc"):
		return asTried(line[at[0]:])
	case !needsLab.MatchString(line):
		return line
	case strings.HasPrefix(line, "eval") || strings.Contains(line, "sm_cluster"):
		return line[at[0]:at[1]] + " --help"
	case slices.Contains([]string{"run", "submit", "pool add"}, line[at[2]:at[3]]):
		return line[:at[1]] + " --dry-run" + line[at[1]:]
	}
	return line[:at[1]] + " --help" + line[at[1]:]
}

func TestTheManualsCommandsWork(t *testing.T) {
	pages, _ := filepath.Glob("../docs/*.md")
	tried := 0
	for _, page := range append(pages, "../README.md") {
		content, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		for number, block := range shellBlock.FindAllStringSubmatch(string(content), -1) {
			var script []string
			for line := range strings.Lines(strings.ReplaceAll(block[1], "\\\n", "")) {
				if line = asTried(strings.TrimSpace(line)); line != "" {
					script, tried = append(script, strings.Replace(line, "1-100000", "1-100", 1)), tried+1
				}
			}
			if script != nil {
				t.Run(fmt.Sprint(filepath.Base(page), " ", number+1), func(t *testing.T) { runOnStandIns(harness.New(t), script) })
			}
		}
	}
	if tried < 50 {
		t.Fatal("only", tried, "commands were found")
	}
}

// runOnStandIns has two large nodes, three finished jobs, and programs that do nothing.
func runOnStandIns(u *harness.User, script []string) {
	for _, program := range []string{
		"bin/python", "bin/torchrun", "bin/mail", "bin/nextflow", "bin/snakemake", "simulate", "step", "fit", "train",
		"job.sh", "submit_everything.sh",
	} {
		u.Write(program, "#!/bin/sh\n")
	}
	for name, content := range map[string]string{
		"align": "#!/bin/sh\nmkdir -p out; touch out.bam out/$1.bam\n", "samples.csv": "sample,threads\nliver,1\n",
		"params.csv": "alpha,beta\n1,2\n",
		"files.txt":  "data/a\n", "data/a": "a", "ref/a": "a", "reads/liver.fq": "a",
	} {
		u.Write(name, content)
	}
	u.Muster("up")
	for _, name := range []string{"one", "two"} {
		u.Agent(name, "--cpus", "8", "--gpus", "4", "--mem", "64G", "--attr", "rack=7")
	}
	for _, name := range []string{"sweep", "second", "third"} {
		if !strings.Contains(strings.Join(script, " "), "--resume --each") {
			u.Muster("run", "--name", name, "true")
		}
	}
	u.Run("bash", "-e", "-o", "pipefail", "-c", strings.Join(script, "\n"))
}
