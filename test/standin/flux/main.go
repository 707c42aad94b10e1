// Command flux stands in for Flux: a system instance, and the instance of each batch job. Package standin describes its
// variables. Each host has 8 cores and 2 GPUs, and all have this machine's name.
//
// Its answers follow those of flux-core 0.88. The lab's tests with the build tag built run on the real one.
package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"github.com/muster-hpc/muster/test/standin/internal/site"
)

const systemURI = "local:///run/flux/local"

var broker = site.Daemon{
	Prepare: func(j *site.Job) []string {
		return []string{"FLUX_URI=" + uri(j, 0), "FLUX_ENCLOSING_ID=f" + digits(j.Number)}
	},
	Signals: map[site.Ending][]syscall.Signal{site.Cancelled: {syscall.SIGTERM}, site.TimedOut: {syscall.SIGALRM}},
}

func uri(j *site.Job, rank int) string { return "local://" + j.File(fmt.Sprint("local-", rank)) }

// connect finds the broker that FLUX_URI names. The system instance is no job.
func connect() (_ *site.Job, rank int) {
	wanted := os.Getenv("FLUX_URI")
	if wanted == "" || wanted == systemURI {
		return nil, 0
	}
	for _, j := range site.Jobs[site.Job]() {
		for rank := range j.Hosts {
			if j.Phase == site.Running && uri(j, rank) == wanted {
				return j, rank
			}
		}
	}
	site.Fail(1, "flux: ERROR: Unable to connect to Flux: No such file or directory")
	return nil, 0
}

func main() {
	arguments := os.Args[1:]
	if filepath.Base(os.Args[0]) == site.Supervisor {
		broker.Run(arguments[0])
		return
	}
	instance, rank := connect()
	if len(arguments) > 0 && arguments[0] == "--root" {
		instance = nil
		arguments = arguments[1:]
	}
	line := strings.Join(arguments, " ")
	command, _, _ := strings.Cut(line, " ")
	switch {
	case command == "getattr":
		getattr(instance, rank, arguments[1])
	case instance == nil && command == "batch":
		batch(arguments[1:])
	case instance == nil && command == "jobs":
		jobs(arguments[1:])
	case instance == nil && command == "cancel":
		cancel(arguments[1])
	case instance != nil && command == "exec":
		execute(instance, arguments[1:])
	case instance != nil && (line == "resource R --states=up" || line == "kvs get resource.R"):
		printResources(instance)
	default:
		site.Fail(70, "stand-in: this instance does not know `flux %s`", line)
	}
}

func getattr(instance *site.Job, rank int, name string) {
	attributes := map[string]any{
		"broker.boot-method": "config", "jobid-path": "/", "rank": rank, "size": len(site.Hosts()),
	}
	if instance != nil {
		attributes["broker.boot-method"] = "simple"
		attributes["jobid-path"] = "/f" + digits(instance.Number)
		attributes["size"] = instance.Nodes
	}
	if attributes[name] == nil {
		site.Fail(1, "flux-getattr: %s: No such file or directory", name)
	}
	fmt.Println(attributes[name])
}

// printResources gives the first node its last GPUs and the others their first, as jobs beside this one would.
func printResources(j *site.Job) {
	group := func(ranks string, firstGPU int) string {
		var gpus string
		if j.GPUs > 0 {
			gpus = fmt.Sprintf(`"gpu":%q,`, span(firstGPU, j.GPUs))
		}
		return fmt.Sprintf(`{"rank":%q,"children":{%s"core":%q}}`, ranks, gpus, span(0, j.CPUs))
	}
	groups := group("0", hostGPUs-j.GPUs)
	if j.Nodes > 1 {
		groups += "," + group(span(1, j.Nodes-1), 0)
	}
	var expiration int64
	if j.Limit > 0 {
		expiration = j.Started.Add(j.Limit).Unix()
	}
	fmt.Printf(`{"version":1,"execution":{"R_lite":[%s],"starttime":%d.0,"expiration":%d.0,"nodelist":[%q]}}`+"\n",
		groups, j.Started.Unix(), expiration, strings.Join(j.Hosts, ","))
}

func span(first, count int) string {
	if count == 1 {
		return fmt.Sprint(first)
	}
	return fmt.Sprint(first, "-", first+count-1)
}

// execute gives each process the caller's variables, with its own broker. They share the caller's input, of which
// muster uses only the end.
func execute(j *site.Job, arguments []string) {
	flags := newFlags("exec")
	flags.SetInterspersed(false)
	ranks := flags.IntSliceP("rank", "r", nil, "")
	folder := flags.StringP("dir", "d", "", "")
	_ = flags.Parse(arguments)
	var running sync.WaitGroup
	for _, rank := range *ranks {
		if rank >= j.Nodes {
			site.Fail(1, "flux-exec: One or more invalid --ranks specified: %d", rank)
		}
		process := exec.Command(flags.Arg(0), flags.Args()[1:]...)
		process.Dir = *folder
		process.Env = append(os.Environ(), "FLUX_URI="+uri(j, rank))
		process.Stdin = os.Stdin
		process.Stdout = os.Stdout
		process.Stderr = os.Stderr
		process.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		site.Check(process.Start())
		running.Go(func() { _ = process.Wait() })
	}
	running.Wait()
}
