// Package ssh runs a pilot on each of a list of hosts. They need only sh and the usual tools.
package ssh

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/batch"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// System implements batch.System. A job's id is its host.
type System struct{}

func (System) Name() string          { return "ssh" }
func (System) SubmitCommand() string { return "ssh" }
func (System) Prompt()               {}

func (System) Hosts(pool *pb.PoolSpec) []string {
	r, _ := readArguments(pool)
	return r.hosts
}

func (System) Expect(pool *pb.PoolSpec) (*pb.Resources, error) {
	r, err := readArguments(pool)
	if err == nil && int(pool.MaxPilots) > len(r.hosts) {
		err = fmt.Errorf("--max-pilots is %d, and the pool has %s", pool.MaxPilots, text.Count(len(r.hosts), "host"))
	}
	return batch.WholeMachine(pool), errors.Join(err, batch.OneNode.Check("ssh", pool))
}

func (System) NodeSettings(pool *pb.PoolSpec) (*pb.Resources, time.Duration) {
	return pool.Resources, time.Duration(pool.TimeLimit)
}

func folder(tag string) string { return `"${TMPDIR:-/tmp}/` + tag + `"` }

// startScript makes a folder that must be new. The pilot outlives the connection, and leaves its log to be fetched.
func startScript(tag string) string {
	pilot := strings.Join(batch.Unpacked.Command(tag), " ")
	return fmt.Sprintf(`mkdir -m 700 %[1]s && cd %[1]s && (%[2]s) || exit 1; `+
		`nohup sh -c "echo \$\$ >pid; exec %[3]s" >log 2>&1 </dev/null & until [ -s pid ]; do sleep 0.1 || sleep 1; done`,
		folder(tag), batch.Unpack, pilot)
}

// inFolder starts a script that acts on the pilot's own folder, or does nothing. In it, alive checks the tag as well
// as the process id, which may have been reused.
func inFolder(tag string) string {
	return fmt.Sprintf(`[ -O %[1]s ] && cd %[1]s || exit 0; pid=$(cat pid 2>/dev/null); `+
		`alive() { grep -qs %[2]s "/proc/$pid/cmdline"; }; `, folder(tag), tag)
}

// freeHost takes the hosts in turn, so that one that is down does not hold up the others.
func freeHost(r reach, launch batch.Launch) (string, error) {
	for i := range r.hosts {
		if host := r.hosts[(int(launch.Number)-1+i)%len(r.hosts)]; !slices.Contains(launch.Others, host) {
			return host, nil
		}
	}
	return "", errors.New("each of the pool's hosts has a pilot")
}

func (System) Preview(launch batch.Launch) string {
	r, _ := readArguments(launch.Pool)
	return "# The pilot's ticket and the binary go to standard input.\n" + text.ShellJoin(r.command(r.hosts[0], startScript(launch.Tag))...) + "\n"
}

// Submit returns the host even if it fails, so that only that one is cleared.
func (System) Submit(ctx context.Context, launch batch.Launch) (string, error) {
	r, _ := readArguments(launch.Pool)
	host, err := freeHost(r, launch)
	if err != nil {
		return "", err
	}
	if err := launch.Send(ctx, launch.Env, r.command(host, startScript(launch.Tag))...); err != nil {
		return host, fmt.Errorf("%s: %w", host, err)
	}
	return host, nil
}

// hostsOf returns where a job may be.
func hostsOf(job batch.Job) (reach, []string) {
	r, _ := readArguments(job.Pool)
	if job.ID != "" {
		return r, []string{job.ID}
	}
	return r, r.hosts
}

// A login script may print anything before these.
const aliveMark, goneMark = "muster-alive\n", "muster-gone\n"

func (System) Query(ctx context.Context, jobs []batch.Job) ([]batch.Status, error) {
	return batch.AskEach(jobs, func(job batch.Job) batch.Status {
		status := batch.Status{State: batch.Ended, Detail: "its process is gone"}
		r, hosts := hostsOf(job)
		for _, host := range hosts {
			script := inFolder(job.Tag) + "if alive; then echo muster-alive; else echo muster-gone; fi; tail -n 50 log"
			out, err := batch.Run(ctx, os.Environ(), "", r.command(host, script)...)
			if _, log, alive := strings.Cut(out, aliveMark); alive {
				job.KeepLog(log)
				return batch.Status{ID: host, State: batch.Running}
			}
			if _, log, gone := strings.Cut(out, goneMark); gone {
				job.KeepLog(log)
			} else if err != nil {
				status = batch.Status{Detail: err.Error()}
			}
		}
		return status
	}), nil
}

// Cancel lets a host that cannot be reached go: the server refuses its agent, which then exits.
func (System) Cancel(ctx context.Context, job batch.Job) error {
	r, hosts := hostsOf(job)
	script := inFolder(job.Tag) + `alive && kill "$pid"; n=0; while alive && [ $n -lt 400 ]; do sleep 0.1 || sleep 1; n=$((n+1)); done; ` +
		`alive && kill -9 "$pid"; cd /; rm -rf ` + folder(job.Tag)
	for _, host := range hosts {
		_, _ = batch.Run(ctx, os.Environ(), "", r.command(host, script)...)
	}
	return nil
}
