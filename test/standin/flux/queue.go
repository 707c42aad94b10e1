package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/muster-hpc/muster/test/standin/internal/site"
)

const (
	hostCores = 8
	hostGPUs  = 2
)

// digits is a job's id without its prefix. It serves for the few jobs of a test.
func digits(number int) string {
	const base58 = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz"
	return "Amqv" + string(base58[number/58%58]) + string(base58[number%58])
}

func hasID(j *site.Job, id string) bool {
	return id == "f"+digits(j.Number) || id == "ƒ"+digits(j.Number)
}

func newFlags(command string) *pflag.FlagSet {
	return pflag.NewFlagSet("flux-"+command, pflag.ExitOnError)
}

func batch(arguments []string) {
	j := &site.Job{}
	flags := newFlags("batch")
	flags.StringVar(&j.Name, "job-name", "batch", "")
	flags.StringVarP(&j.Queue, "queue", "q", "main", "")
	flags.IntVarP(&j.Nodes, "nodes", "N", 1, "")
	flags.IntVarP(&j.CPUs, "cores-per-slot", "c", 1, "")
	flags.IntVarP(&j.GPUs, "gpus-per-slot", "g", 0, "")
	flags.DurationVarP(&j.Limit, "time-limit", "t", 0, "")
	flags.StringVar(&j.Folder, "cwd", ".", "")
	flags.StringVar(&j.Output, "output", "flux.out", "")
	flags.StringP("setopt", "o", "", "")
	slots := flags.IntP("nslots", "n", 0, "")
	urgency := flags.String("urgency", "default", "")
	rules := flags.StringArray("env", nil, "")
	_ = flags.Parse(arguments)
	if !site.IsQueue(j.Queue) {
		site.Fail(1, "flux-batch: ERROR: Invalid queue '%s' specified", j.Queue)
	}
	if *slots == 0 {
		j.CPUs = hostCores
		j.GPUs = hostGPUs
	}
	j.Held = *urgency == "hold"
	j.Env = exported(*rules)
	j.Folder, _ = filepath.Abs(j.Folder)
	j.Output = filepath.Join(j.Folder, j.Output)
	if j.Nodes > len(site.Hosts()) || j.CPUs > hostCores || j.GPUs > hostGPUs {
		j.Phase = site.Over
		j.Exit = 1
		j.Notes = map[string]string{"exception": "unsatisfiable request"}
	}
	script, _ := io.ReadAll(os.Stdin)
	site.Enqueue(j, script)
	fmt.Println("ƒ" + digits(j.Number))
}

// exported knows two of the rules of --env: -* and /PATTERN/.
func exported(rules []string) []string {
	env := os.Environ()
	for _, rule := range rules {
		if rule == "-*" {
			env = nil
			continue
		}
		pattern := regexp.MustCompile(strings.Trim(rule, "/"))
		for _, variable := range os.Environ() {
			if name, _, _ := strings.Cut(variable, "="); pattern.MatchString(name) {
				env = append(env, variable)
			}
		}
	}
	return env
}

func status(j *site.Job) string {
	switch {
	case j.Phase == site.Waiting:
		return "SCHED"
	case j.Phase == site.Running:
		return "RUN"
	case j.Ending == site.Cancelled:
		return "CANCELED"
	case j.Ending == site.TimedOut:
		return "TIMEOUT"
	case j.Exit != 0:
		return "FAILED"
	}
	return "COMPLETED"
}

// jobs always prints JSON.
func jobs(arguments []string) {
	flags := newFlags("jobs")
	flags.Bool("json", false, "")
	flags.Int("count", 1000, "")
	name := flags.String("name", "", "")
	_ = flags.Parse(arguments)
	listed := []any{}
	for _, j := range site.Jobs[site.Job]() {
		isNamed := slices.ContainsFunc(flags.Args(), func(id string) bool { return hasID(j, id) })
		matches := flags.NArg() == 0 && j.Phase != site.Over && j.Name == cmp.Or(*name, j.Name)
		if isNamed || matches {
			listed = append(listed, describe(j))
		}
	}
	var answer any = map[string]any{"jobs": listed}
	if flags.NArg() > 0 && len(listed) == 0 {
		site.Fail(1, "JobID %s unknown", flags.Arg(0))
	}
	if flags.NArg() == 1 {
		answer = listed[0]
	}
	site.Check(json.NewEncoder(os.Stdout).Encode(answer))
}

func describe(j *site.Job) map[string]any {
	urgency := 16
	if j.Held {
		urgency = 0
	}
	exception := map[string]any{"occurred": false}
	if note := j.Notes["exception"]; note != "" {
		exception = map[string]any{"occurred": true, "severity": 0, "type": "alloc", "note": note}
	}
	return map[string]any{
		"id": j.Number, "jobid": "ƒ" + digits(j.Number), "name": j.Name, "queue": j.Queue, "status": status(j),
		"urgency": urgency, "dependencies": []string{}, "annotations": map[string]any{}, "exception": exception,
	}
}

func cancel(id string) {
	all := site.Jobs[site.Job]()
	i := slices.IndexFunc(all, func(j *site.Job) bool { return hasID(j, id) })
	if i < 0 {
		site.Fail(1, "flux-cancel: ERROR: %s: unknown job id", id)
	}
	if !site.Cancel(all[i].Number) {
		site.Fail(1, "flux-cancel: ERROR: %s: job is inactive", id)
	}
}
