//go:build lab

package mesos

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/muster-hpc/muster/internal/batch"
	standin "github.com/muster-hpc/muster/test/standin/mesos"
)

func freeAddress(t *testing.T) *net.TCPAddr {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	check(t, listener.Close())
	return listener.Addr().(*net.TCPAddr)
}

// startZooKeeper runs Debian's package, on loopback only.
func startZooKeeper(t *testing.T) (string, *zk.Conn) {
	const jar = "/usr/share/java/zookeeper.jar"
	if _, err := os.Stat(jar); err != nil {
		t.Fatalf("install the zookeeper package: %v", err)
	}
	dir := t.TempDir()
	address := freeAddress(t)
	config := filepath.Join(dir, "zoo.cfg")
	settings := "dataDir=%s\nclientPortAddress=127.0.0.1\nclientPort=%d\n" +
		"admin.enableServer=false\nforceSync=no\npreAllocSize=64\n"
	check(t, os.WriteFile(config, fmt.Appendf(nil, settings, dir, address.Port), 0o600))
	server := exec.Command("java", "-Xmx128m", "-Djava.net.preferIPv4Stack=true", "-Dzookeeper.jmx.log4j.disable=true",
		"-cp", jar, "org.apache.zookeeper.server.ZooKeeperServerMain", config)
	server.Stderr = t.Output()
	server.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	check(t, server.Start())
	t.Cleanup(func() {
		_ = server.Process.Kill()
		_ = server.Wait()
	})
	// A client that connects while the server starts may never be answered, so each try is a new one.
	probe := master{folder: "/zookeeper"}
	await(t, "ZooKeeper", func() bool {
		_, err := probe.findLeader(t.Context(), address.String())
		return !errors.Is(err, zk.ErrNoServer)
	})
	conn, err := connectZooKeeper(address.String(), 30*time.Second)
	check(t, err)
	t.Cleanup(conn.Close)
	return address.String(), conn
}

func TestZooKeeper(t *testing.T) {
	zkServer, conn := startZooKeeper(t)
	check(t, conn.AddAuth("digest", []byte("me:secret")))
	create := func(path, data string, flags int32) string {
		name, err := conn.Create(path, []byte(data), flags, zk.DigestACL(zk.PermAll, "me", "secret"))
		check(t, err)
		return name
	}
	elect := func(m *standin.Master) string {
		host, port, err := net.SplitHostPort(m.Address())
		check(t, err)
		info := fmt.Sprintf(`{"address":{"hostname":"localhost","ip":%q,"port":%s},`+
			`"hostname":"localhost","ip":16777343,"port":%[2]s}`, host, port)
		return create("/mesos/json.info_", info, zk.FlagEphemeralSequential)
	}
	create("/mesos", "", 0)
	create("/mesos/log_replicas", "", 0)
	for address, want := range map[string]string{
		"me:secret@" + zkServer + "/mesos":                "lists no master",
		"me:secret@" + zkServer + "/other":                "has no /other",
		"me:wrong-secret@" + zkServer + "/mesos":          "user and password",
		zkServer + "/mesos":                               "user and password",
		"me:secret@" + freeAddress(t).String() + "/mesos": "no ZooKeeper server",
	} {
		_, err := System{}.Submit(t.Context(), newPilot(t, poolOf(1, "--master=zk://"+address)).Launch)
		refused(t, err, "zk://127.0.0.1:", want)
	}

	first, second := standin.Start(t, nil), standin.Start(t, nil, small)
	leader := elect(first)
	elect(second)
	address := fmt.Sprintf("zk://me:secret@%s,%s/mesos", freeAddress(t), zkServer)
	p := newPilot(t, poolOf(1, "--master="+address)).submit()
	equal(t, []int{first.Frameworks(), second.Frameworks()}, []int{1, 0})
	check(t, conn.Delete(leader, -1))
	first.Disconnect()
	p.await(batch.Running, "")
	equal(t, second.Tasks()[0].Framework, p.id)
	p.cancel()
	awaitNothing(t, second)
}
