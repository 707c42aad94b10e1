package mesos

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-zookeeper/zk"
)

const (
	schedulerPath = "/api/v1/scheduler"
	// keeperTimeout is for each of ZooKeeper's servers.
	keeperTimeout = 5 * time.Second
)

// master is the value of --master: an endpoint, or where in ZooKeeper to find one.
type master struct {
	// shown has no password.
	shown         string
	endpoint      *url.URL
	keepers       []string
	folder, login string
}

func parseMaster(address string) (m master, err error) {
	scheme, rest, explicit := strings.Cut(address, "://")
	if !explicit {
		scheme, rest = "http", address
	}
	if at := strings.LastIndex(rest, "@"); at >= 0 {
		m.login, rest = rest[:at], rest[at+1:]
	}
	if m.shown = rest; explicit {
		m.shown = scheme + "://" + rest
	}
	hosts, folder, _ := strings.Cut(rest, "/")
	valid := false
	switch scheme {
	case "http", "https":
		if m.login != "" {
			return m, fmt.Errorf("--master %s: only a zk:// address takes a user and password", m.shown)
		}
		// A path is that of a proxy in front of the master.
		m.endpoint = &url.URL{Scheme: scheme, Path: path.Join("/", strings.TrimSuffix("/"+folder, schedulerPath), schedulerPath)}
		m.endpoint.Host, valid = withPort(hosts, "5050")
	case "zk":
		m.folder, valid = path.Clean("/"+folder), folder != ""
		for host := range strings.SplitSeq(hosts, ",") {
			host, ok := withPort(host, "2181")
			m.keepers, valid = append(m.keepers, host), valid && ok
		}
	}
	if !valid {
		return m, fmt.Errorf("--master %q: write HOST[:PORT], http(s)://HOST[:PORT] or zk://HOST[:PORT],.../PATH", m.shown)
	}
	return m, nil
}

func withPort(host, usual string) (string, bool) {
	u, err := url.Parse("//" + host)
	if err != nil || u.Host != host || u.Hostname() == "" || strings.Contains(host, ",") {
		return "", false
	}
	port, err := strconv.ParseUint(cmp.Or(u.Port(), usual), 10, 16)
	return net.JoinHostPort(u.Hostname(), fmt.Sprint(port)), err == nil && port > 0
}

// blame names the master in an error.
func (m master) blame(err error) error { return fmt.Errorf("the Mesos master at %s: %w", m.shown, err) }

// find tries ZooKeeper's servers one by one, because its client gives up on all if one name does not resolve.
func (m master) find(ctx context.Context) (*url.URL, error) {
	if m.endpoint != nil {
		return m.endpoint, nil
	}
	for _, keeper := range m.keepers {
		leader, err := m.ask(ctx, keeper)
		if err == nil {
			return &url.URL{Scheme: "http", Host: leader, Path: schedulerPath}, nil
		}
		if !errors.Is(err, zk.ErrNoServer) {
			return nil, err
		}
	}
	return nil, errors.New("no ZooKeeper server can be reached")
}

// ask returns the leader, which is the candidate with the lowest number.
func (m master) ask(ctx context.Context, keeper string) (string, error) {
	conn, _, err := zk.Connect([]string{keeper}, keeperTimeout, zk.WithLogger(log.New(io.Discard, "", 0)))
	if err != nil {
		return "", zk.ErrNoServer
	}
	ctx, cancel := context.WithTimeout(ctx, keeperTimeout)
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
		data, _, err := conn.Get(path.Join(m.folder, name))
		if errors.Is(err, zk.ErrNoNode) {
			continue
		} else if err != nil {
			return "", m.explain(err)
		}
		var info masterInfo
		err = json.Unmarshal(data, &info)
		host, port := cmp.Or(info.Address.IP, info.Address.Hostname, info.Hostname), cmp.Or(info.Address.Port, info.Port)
		if err != nil || host == "" || port == 0 {
			return "", fmt.Errorf("ZooKeeper's %s holds no master's address", path.Join(m.folder, name))
		}
		return net.JoinHostPort(host, strconv.Itoa(port)), nil
	}
	return "", fmt.Errorf("ZooKeeper lists no master in %s", m.folder)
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
