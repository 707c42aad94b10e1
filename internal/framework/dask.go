package framework

import (
	"bytes"
	"context"
	_ "embed"
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/muster-hpc/muster/internal/base/disk"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/transport/wire"
)

func init() { register("dask", dask{}) }

// dask's secret is one self-signed certificate with its key, which every process both shows and trusts.
type dask struct{}

func (dask) Memory() (head, driver, worker int64) { return 512, 1024, 128 }

func (dask) NewSecret() ([]byte, error) { return wire.SelfSigned("muster cluster") }

func (dask) Certificate(secret []byte) ([]byte, error) { return secret, nil }

func (dask) protocol(s Location) string {
	if len(s.Secret) == 0 {
		return "tcp"
	}
	return "tls"
}

func (dask) security(s Location) ([]string, error) {
	const prefix = "DASK_DISTRIBUTED__COMM__"
	if len(s.Secret) == 0 {
		return []string{prefix + "REQUIRE_ENCRYPTION=False"}, nil
	}
	file := filepath.Join(s.Folder, "dask.pem")
	env := []string{prefix + "REQUIRE_ENCRYPTION=True", prefix + "TLS__CA_FILE=" + file}
	for _, part := range []string{"SCHEDULER", "WORKER", "CLIENT"} {
		env = append(env, prefix+"TLS__"+part+"__CERT="+file, prefix+"TLS__"+part+"__KEY="+file)
	}
	return env, disk.Replace(file, bytes.NewReader(s.Secret), 0o600)
}

// command always names the host: Dask would otherwise look for a route to the internet.
func (d dask) command(s Location, words ...string) (Command, error) {
	program, err := exec.LookPath("dask")
	if err != nil {
		return Command{}, &MissingError{"Dask", "there is no `dask` on PATH; activate an environment that has dask[distributed]"}
	}
	env, err := d.security(s)
	words = append(append([]string{program}, words...), "--host", s.Address, "--protocol", d.protocol(s))
	return Command{Words: words, Env: append(env, "TMPDIR="+s.Folder)}, err
}

//go:embed dask_preload.py
var daskPreload string

func (d dask) Head(s Location) (Command, *pb.ClusterNotice, error) {
	notice := &pb.ClusterNotice{Address: s.url(d.protocol(s), s.Port), Dashboard: s.dashboard()}
	command, err := d.command(s, "scheduler", "--port", s.Port, "--dashboard-address", net.JoinHostPort(s.Address, s.SparePort))
	if err != nil || len(s.Secret) == 0 {
		return command, notice, err
	}
	preload := filepath.Join(s.Folder, "muster_preload.py")
	command.Words = append(command.Words, "--preload", preload)
	command.PagesSocket = filepath.Join(s.Folder, "pages.sock")
	return command, notice, disk.Replace(preload, strings.NewReader(daskPreload), 0o600)
}

func (d dask) Worker(s Location) (Command, error) {
	command, err := d.command(s, "worker", s.Head.Address, "--nworkers", "1", "--nthreads", fmt.Sprint(s.Cores),
		"--memory-limit", fmt.Sprintf("%dMiB", s.MemoryMiB), "--worker-port", s.Port, "--nanny-port", s.SparePort, "--death-timeout", "120",
		"--no-dashboard", "--dashboard-address", "127.0.0.1:0")
	if len(s.Secret) > 0 {
		// Its HTTP server cannot be turned off, so it gets nothing to serve. The nanny has none.
		command.Env = append(command.Env, "DASK_DISTRIBUTED__WORKER__HTTP__ROUTES=[]")
	}
	return command, err
}

func (d dask) Client(s Location) ([]string, error) {
	env, err := d.security(s)
	return append(env, "DASK_SCHEDULER_ADDRESS="+s.Head.Address), err
}

func (dask) Survey(ctx context.Context, pages Pages, dashboard string) (int, int64, error) {
	var counts struct{ Workers int }
	err := pages.getJSON(ctx, dashboard+"/json/counts.json", &counts)
	return counts.Workers, 0, err
}
