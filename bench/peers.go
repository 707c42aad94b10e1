package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

var pythonPeers = []string{"hyperqueue==0.27.0", "parsl==2026.10.26", "distributed==2026.8.*"}

// peerPrograms installs the peers, once, and returns the folder of their programs.
var peerPrograms = sync.OnceValues(func() (string, error) {
	prefix, err := filepath.Abs(".tools/peers")
	if _, absent := os.Stat(prefix + "/bin/pip"); absent != nil && err == nil {
		err = runAll([]string{"micromamba", "create", "--yes", "--prefix", prefix, "--channel", "conda-forge", "python=3.12", "pip", "parallel=20260922"})
	}
	return prefix + "/bin", cmp.Or(err, runAll(append([]string{prefix + "/bin/pip", "install"}, pythonPeers...)))
})

// peerCommand has the peers on its PATH, after the user's programs, and a home of its own.
func (b *bench) peerCommand(words ...string) (*exec.Cmd, error) {
	bin, err := peerPrograms()
	command := exec.Command(words[0], words[1:]...)
	command.Dir, command.Env = b.scratch, append(os.Environ(), "HOME="+b.scratch, "PATH="+bin+":"+os.Getenv("PATH"))
	return command, err
}

// A timing is the last line that a script of bench/peers prints.
type timing struct {
	Seconds       float64
	ServerSeconds float64 `json:"server_seconds"`
}

// runScript gives it only loopback, as peers may listen on every interface.
func (b *bench) runScript(name string, request any) (t timing, _ error) {
	bin, err := peerPrograms()
	script, errPath := filepath.Abs("bench/peers/" + name)
	command, _ := b.peerCommand("unshare", "--map-root-user", "--net", "sh", "-c", `ip link set lo up && exec "$@"`, "sh", bin+"/python", script)
	input, errJSON := json.Marshal(request)
	if err = cmp.Or(err, errPath, errJSON); err != nil {
		return t, err
	}
	command.Stdin = bytes.NewReader(input)
	f, err := timed(command)
	err = cmp.Or(err, json.Unmarshal([]byte(f.out[strings.LastIndexByte(f.out, '\n')+1:]), &t))
	return t, err
}

func (t timing) figures(tasks int) figures {
	result := figures{rate: perSecond(tasks, time.Duration(t.Seconds*1e9))}
	if t.ServerSeconds > 0 {
		result[serverCost] = microsecondsEach(tasks, t.ServerSeconds)
	}
	return result
}

// A batch is tasks that are alike.
type batch struct {
	Count, CPUs int
	Command     []string
}

func (b *bench) onHyperQueue(cpus int, batches ...batch) (timing, error) {
	return b.runScript("on_hyperqueue.py", map[string]any{"cpus": cpus, "batches": batches})
}

func hyperQueueName() string {
	if version, err := timed(exec.Command("hq", "--version")); err == nil {
		fmt.Println("with the hq on PATH:", version.out)
		return "hq"
	}
	return "HyperQueue, PyPI"
}
