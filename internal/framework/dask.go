package framework

import (
	"bytes"
	"context"
	_ "embed"
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/base/disk"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/transport/wire"
)

func init() { register("dask", dask{}) }

// dask is a scheduler and its workers. Its secret is one self-signed certificate with its key, which every process
// both shows and trusts.
type dask struct{}

func (dask) Memory() (head, driver, worker int64) { return 512, 1024, 128 }

func (dask) NewSecret() ([]byte, error) { return wire.SelfSigned("muster cluster") }

func (dask) Certificate(secret []byte) ([]byte, error) { return secret, nil }

func (dask) protocol(l Location) string {
	if len(l.Secret) == 0 {
		return "tcp"
	}
	return "tls"
}

// security writes the secret to a file, and returns the variables that lead to it.
func (dask) security(l Location) ([]string, error) {
	const prefix = "DASK_DISTRIBUTED__COMM__"
	if len(l.Secret) == 0 {
		return []string{prefix + "REQUIRE_ENCRYPTION=False"}, nil
	}
	file := filepath.Join(l.Folder, "dask.pem")
	env := []string{prefix + "REQUIRE_ENCRYPTION=True", prefix + "TLS__CA_FILE=" + file}
	for _, part := range []string{"SCHEDULER", "WORKER", "CLIENT"} {
		env = append(env, prefix+"TLS__"+part+"__CERT="+file, prefix+"TLS__"+part+"__KEY="+file)
	}
	return env, disk.Replace(file, bytes.NewReader(l.Secret), 0o600)
}

// command always names the host: Dask would otherwise look for a route to the internet.
func (d dask) command(l Location, words ...string) (Command, error) {
	program, err := exec.LookPath("dask")
	if err != nil {
		const advice = "there is no `dask` on PATH; activate an environment that has dask[distributed]"
		return Command{}, &MissingError{"Dask", advice}
	}
	env, err := d.security(l)
	words = slices.Concat([]string{program}, words, []string{"--host", l.Address, "--protocol", d.protocol(l)})
	return Command{Words: words, Env: append(env, "TMPDIR="+l.Folder)}, err
}

//go:embed dask_preload.py
var daskPreload string

func (d dask) Head(l Location) (Command, *pb.ClusterNotice, error) {
	notice := &pb.ClusterNotice{Address: l.url(d.protocol(l), l.Port), Dashboard: l.dashboard()}
	pages := net.JoinHostPort(l.Address, l.SparePort)
	command, err := d.command(l, "scheduler", "--port", l.Port, "--dashboard-address", pages)
	if err != nil || len(l.Secret) == 0 {
		return command, notice, err
	}
	preload := filepath.Join(l.Folder, "muster_preload.py")
	command.Words = append(command.Words, "--preload", preload)
	command.PagesSocket = filepath.Join(l.Folder, "pages.sock")
	return command, notice, disk.Replace(preload, strings.NewReader(daskPreload), 0o600)
}

func (d dask) Worker(l Location) (Command, error) {
	command, err := d.command(l, "worker", l.Head.Address, "--nworkers", "1", "--nthreads", fmt.Sprint(l.Cores),
		"--memory-limit", fmt.Sprintf("%dMiB", l.MemoryMiB),
		"--worker-port", l.Port, "--nanny-port", l.SparePort, "--death-timeout", "120",
		"--no-dashboard", "--dashboard-address", "127.0.0.1:0")
	if len(l.Secret) > 0 {
		// Its HTTP server cannot be turned off, so it gets nothing to serve. The nanny has none.
		command.Env = append(command.Env, "DASK_DISTRIBUTED__WORKER__HTTP__ROUTES=[]")
	}
	return command, err
}

func (d dask) Client(l Location) ([]string, error) {
	env, err := d.security(l)
	return append(env, "DASK_SCHEDULER_ADDRESS="+l.Head.Address), err
}

func (dask) Survey(ctx context.Context, l Location, pages Pages) (int, int64, error) {
	var counts struct{ Workers int }
	err := pages.getJSON(ctx, l.Head.Dashboard+"/json/counts.json", &counts)
	return counts.Workers, 0, err
}
