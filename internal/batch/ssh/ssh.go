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

var (
	_ batch.Commanded = System{}
	_ batch.Prompt    = System{}
	_ batch.Listed    = System{}
)

func (System) Name() string          { return "ssh" }
func (System) SubmitCommand() string { return "ssh" }
func (System) Prompt()               {}

func (System) Hosts(pool *pb.PoolSpec) []string {
	args, _ := readArguments(pool)
	return args.hosts
}

func (System) Expect(pool *pb.PoolSpec) (*pb.Resources, error) {
	args, err := readArguments(pool)
	if err == nil && int(pool.MaxPilots) > len(args.hosts) {
		err = fmt.Errorf("--max-pilots is %d, and the pool has %s", pool.MaxPilots, text.Count(len(args.hosts), "host"))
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
		`nohup sh -c "echo \$\$ >pid; exec %[3]s" >log 2>&1 </dev/null & `+
		`until [ -s pid ]; do sleep 0.1 || sleep 1; done`,
		folder(tag), batch.Unpack, pilot)
}

// inFolder starts a script that acts on the pilot's own folder, or does nothing. In it, alive checks the tag as well
// as the process id, which may have been reused.
func inFolder(tag string) string {
	return fmt.Sprintf(`[ -O %[1]s ] && cd %[1]s || exit 0; pid=$(cat pid 2>/dev/null); `+
		`alive() { grep -qs %[2]s "/proc/$pid/cmdline"; }; `, folder(tag), tag)
}

// freeHost takes the hosts in turn, so that one that is down does not hold up the others.
func freeHost(args arguments, launch batch.Launch) (string, error) {
	for i := range args.hosts {
		host := args.hosts[(int(launch.Number)-1+i)%len(args.hosts)]
		if !slices.Contains(launch.Others, host) {
			return host, nil
		}
	}
	return "", errors.New("each of the pool's hosts has a pilot")
}

func (System) Preview(launch batch.Launch) string {
	args, _ := readArguments(launch.Pool)
	command := args.command(args.hosts[0], startScript(launch.Tag))
	return "# The pilot's ticket and the binary go to standard input.\n" + text.ShellJoin(command...) + "\n"
}

// Submit returns the host even if it fails, so that only that one is cleared.
func (System) Submit(ctx context.Context, launch batch.Launch) (string, error) {
	args, _ := readArguments(launch.Pool)
	host, err := freeHost(args, launch)
	if err != nil {
		return "", err
	}
	if err := launch.Send(ctx, launch.Env, args.command(host, startScript(launch.Tag))...); err != nil {
		return host, fmt.Errorf("%s: %w", host, err)
	}
	return host, nil
}

// hostsOf returns where a job may be.
func hostsOf(job batch.Job) (arguments, []string) {
	args, _ := readArguments(job.Pool)
	if job.ID != "" {
		return args, []string{job.ID}
	}
	return args, args.hosts
}

// A login script may print anything before these.
const (
	aliveMark = "muster-alive\n"
	goneMark  = "muster-gone\n"
)

func (System) Query(ctx context.Context, jobs []batch.Job) ([]batch.Status, error) {
	return batch.QueryEach(jobs, func(job batch.Job) batch.Status { return query(ctx, job) }), nil
}

// query also fetches the end of the pilot's log.
func query(ctx context.Context, job batch.Job) batch.Status {
	script := inFolder(job.Tag) + "if alive; then echo muster-alive; else echo muster-gone; fi; tail -n 50 log"
	status := batch.Status{State: batch.Ended, Detail: "its process is gone"}
	args, hosts := hostsOf(job)
	for _, host := range hosts {
		out, err := batch.Run(ctx, os.Environ(), "", args.command(host, script)...)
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
}

// Cancel succeeds for a host that cannot be reached: the server refuses its agent, which then exits.
func (System) Cancel(ctx context.Context, job batch.Job) error {
	args, hosts := hostsOf(job)
	script := inFolder(job.Tag) + `alive && kill "$pid"; ` +
		`n=0; while alive && [ $n -lt 400 ]; do sleep 0.1 || sleep 1; n=$((n+1)); done; ` +
		`alive && kill -9 "$pid"; cd /; rm -rf ` + folder(job.Tag)
	for _, host := range hosts {
		_, _ = batch.Run(ctx, os.Environ(), "", args.command(host, script)...)
	}
	return nil
}
