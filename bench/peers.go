package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

// installPeers installs the systems that muster is compared with, once, and returns the folder of their programs.
var installPeers = sync.OnceValues(func() (bin string, err error) {
	prefix, err := filepath.Abs(".tools/peers")
	if err != nil {
		return "", err
	}
	bin = prefix + "/bin"
	if _, err := os.Stat(bin + "/pip"); err != nil {
		err := runCommand("micromamba", "create", "--yes", "--prefix", prefix, "--channel", "conda-forge",
			"python=3.12", "pip", "parallel=20260922")
		if err != nil {
			return "", err
		}
	}
	return bin, runCommand(bin+"/pip", "install", "hyperqueue==0.27.0", "parsl==2026.10.26", "distributed==2026.8.*")
})

// A scriptTiming is the last line that a script of bench/peers prints.
type scriptTiming struct {
	Seconds       float64
	ServerSeconds float64 `json:"server_seconds"`
	// Figures are those of a script that measures several things.
	Figures figures
}

func (t scriptTiming) figures(tasks int) figures {
	result := figures{rate: perSecond(tasks, time.Duration(t.Seconds*1e9))}
	if t.ServerSeconds > 0 {
		result[serverCost] = microsecondsEach(tasks, t.ServerSeconds)
	}
	return result
}

// runScript runs a script of bench/peers, with the peers first on its PATH and a home of its own. Its network has
// only loopback, as peers may listen on every interface.
func (b *bench) runScript(name string, request any) (scriptTiming, error) {
	bin, err := installPeers()
	if err != nil {
		return scriptTiming{}, err
	}
	script, err := filepath.Abs("bench/peers/" + name)
	if err != nil {
		return scriptTiming{}, err
	}
	input, err := json.Marshal(request)
	if err != nil {
		return scriptTiming{}, err
	}
	command := exec.Command("unshare", "--map-root-user", "--net", "sh", "-c", `ip link set lo up && exec "$@"`, "sh",
		bin+"/python", script)
	command.Dir = b.scratch
	command.Env = append(os.Environ(), "HOME="+b.scratch, "PATH="+bin+":"+os.Getenv("PATH"))
	command.Stdin = bytes.NewReader(input)
	result, err := timeCommand(command)
	if err != nil {
		return scriptTiming{}, err
	}
	lastLine := result.out[strings.LastIndexByte(result.out, '\n')+1:]
	var timing scriptTiming
	err = json.Unmarshal([]byte(lastLine), &timing)
	return timing, err
}

// A batch is tasks that are alike.
type batch struct {
	Count, CPUs int
	Command     []string
	// Values, if there are any, has what stands for {} in each task's command.
	Values []string
	// Apart makes each task a job.
	Apart bool
}

func (b *bench) runOnHyperQueue(cpus int, batches ...batch) (scriptTiming, error) {
	return b.runScript("on_hyperqueue.py", map[string]any{"cpus": cpus, "batches": batches})
}

// hyperQueueName says which HyperQueue the script will use: an hq on the PATH, or else the Python package.
func hyperQueueName() string {
	version, err := timeCommand(exec.Command("hq", "--version"))
	if err != nil {
		return "HyperQueue, PyPI"
	}
	fmt.Println("with the hq on PATH:", version.out)
	return "hq"
}
