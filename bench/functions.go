package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"
)

var pythonPeers = []string{"parsl==2026.10.26", "distributed==2026.8.*"}

// isolated runs a command where there is only loopback, as peers may listen on every interface.
func isolated(words ...string) *exec.Cmd {
	return exec.Command("unshare", append([]string{"--map-root-user", "--net", "sh", "-c", `ip link set lo up && exec "$@"`, "sh"}, words...)...)
}

// functions times no-op calls from Python, beside Parsl and Dask.
func (b *bench) functions() error {
	bin := filepath.Join(b.scratch, "venv", "bin")
	script, err := filepath.Abs("bench/functions.py")
	for _, words := range [][]string{{"python3", "-m", "venv", filepath.Dir(bin)}, append([]string{bin + "/pip", "install", "./python"}, pythonPeers...)} {
		if err == nil {
			_, _, err = timed(exec.Command(words[0], words[1:]...))
		}
	}
	on := func(system string) runner {
		return func() (time.Duration, error) {
			command := isolated(bin+"/python", script, system, strconv.Itoa(b.tasks), strconv.Itoa(runtime.NumCPU()))
			command.Dir, command.Env = b.scratch, []string{"HOME=" + b.scratch, "PATH=" + bin + ":" + os.Getenv("PATH")}
			out, _, err := timed(command)
			if err != nil {
				return 0, err
			}
			return time.ParseDuration(strings.TrimSpace(string(out)) + "s")
		}
	}
	for _, pair := range [][2]string{{"dask", "muster"}, {"parsl", "muster-submit"}} {
		if err == nil {
			fmt.Printf("%d no-op calls on %d workers, in calls a second: %s beside %s\n", b.tasks, runtime.NumCPU(), pair[1], pair[0])
			err = b.compare(pair[0], on(pair[0]), on(pair[1]), func(took time.Duration) float64 { return float64(b.tasks) / took.Seconds() })
		}
	}
	return err
}
