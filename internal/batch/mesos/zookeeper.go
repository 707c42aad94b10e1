package mesos

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-zookeeper/zk"
)

// zkTimeout is for each of ZooKeeper's servers.
const zkTimeout = 5 * time.Second

// masterInfo is what a master writes to ZooKeeper.
type masterInfo struct {
	Hostname string
	Port     int
	Address  struct {
		Hostname, IP string
		Port         int
	}
}

func connectZooKeeper(server string, sessionTimeout time.Duration) (*zk.Conn, error) {
	quiet := zk.WithLogger(slog.NewLogLogger(slog.DiscardHandler, slog.LevelDebug))
	conn, _, err := zk.Connect([]string{server}, sessionTimeout, quiet)
	return conn, err
}

// findLeader asks one of ZooKeeper's servers. The leader is the candidate with the lowest number.
func (m master) findLeader(ctx context.Context, server string) (string, error) {
	conn, err := connectZooKeeper(server, zkTimeout)
	if err != nil {
		return "", zk.ErrNoServer
	}
	ctx, cancel := context.WithTimeout(ctx, zkTimeout)
	defer cancel()
	context.AfterFunc(ctx, conn.Close)
	if m.login != "" {
		if err := conn.AddAuth("digest", []byte(m.login)); err != nil {
			return "", m.explain(err)
		}
	}
	names, _, err := conn.Children(m.folder)
	if err != nil {
		return "", m.explain(err)
	}
	// The numbers are padded with zeros.
	slices.Sort(names)
	for _, name := range names {
		if !strings.HasPrefix(name, "json.info_") {
			continue
		}
		candidate := path.Join(m.folder, name)
		data, _, err := conn.Get(candidate)
		if errors.Is(err, zk.ErrNoNode) {
			continue
		}
		if err != nil {
			return "", m.explain(err)
		}
		address, ok := masterAddress(data)
		if !ok {
			return "", fmt.Errorf("ZooKeeper's %s holds no master's address", candidate)
		}
		return address, nil
	}
	return "", fmt.Errorf("ZooKeeper lists no master in %s", m.folder)
}

func masterAddress(data []byte) (address string, ok bool) {
	var info masterInfo
	if err := json.Unmarshal(data, &info); err != nil {
		return "", false
	}
	host := cmp.Or(info.Address.IP, info.Address.Hostname, info.Hostname)
	port := cmp.Or(info.Address.Port, info.Port)
	return net.JoinHostPort(host, strconv.Itoa(port)), host != "" && port != 0
}

// explain returns zk.ErrNoServer unless every server would give the same answer.
func (m master) explain(err error) error {
	switch {
	case errors.Is(err, zk.ErrNoNode), errors.Is(err, zk.ErrInvalidPath):
		return fmt.Errorf("ZooKeeper has no %s", m.folder)
	case errors.Is(err, zk.ErrNoAuth), errors.Is(err, zk.ErrAuthFailed):
		return fmt.Errorf("ZooKeeper wants the right user and password for %s", m.folder)
	}
	return zk.ErrNoServer
}
