package mesos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"path"
	"strconv"
	"strings"

	"github.com/go-zookeeper/zk"
)

const schedulerPath = "/api/v1/scheduler"

// master is the value of --master: an endpoint, or where in ZooKeeper to find one.
type master struct {
	// shown has no password.
	shown    string
	endpoint *url.URL

	zkServers     []string
	folder, login string
}

func parseMaster(address string) (m master, err error) {
	scheme, rest, hasScheme := strings.Cut(address, "://")
	if !hasScheme {
		scheme = "http"
		rest = address
	}
	if at := strings.LastIndex(rest, "@"); at >= 0 {
		m.login, rest = rest[:at], rest[at+1:]
	}
	m.shown = rest
	if hasScheme {
		m.shown = scheme + "://" + rest
	}
	malformed := fmt.Errorf("--master %q: write HOST[:PORT], http(s)://HOST[:PORT] or zk://HOST[:PORT],.../PATH", m.shown)
	hosts, folder, _ := strings.Cut(rest, "/")
	switch scheme {
	case "http", "https":
		if m.login != "" {
			return m, fmt.Errorf("--master %s: only a zk:// address takes a user and password", m.shown)
		}
		host, ok := withPort(hosts, "5050")
		if !ok {
			return m, malformed
		}
		// A path is that of a proxy in front of the master.
		proxyPath := strings.TrimSuffix("/"+folder, schedulerPath)
		m.endpoint = &url.URL{Scheme: scheme, Host: host, Path: path.Join("/", proxyPath, schedulerPath)}
		return m, nil
	case "zk":
		if folder == "" {
			return m, malformed
		}
		m.folder = path.Clean("/" + folder)
		for host := range strings.SplitSeq(hosts, ",") {
			server, ok := withPort(host, "2181")
			if !ok {
				return m, malformed
			}
			m.zkServers = append(m.zkServers, server)
		}
		return m, nil
	}
	return m, malformed
}

// withPort reads HOST or HOST:PORT, and returns the latter.
func withPort(host, defaultPort string) (address string, ok bool) {
	u, err := url.Parse("//" + host)
	if err != nil {
		return "", false
	}
	isOneHost := u.Host == host && u.Hostname() != "" && !strings.Contains(host, ",")
	if !isOneHost {
		return "", false
	}
	port, err := strconv.ParseUint(cmp.Or(u.Port(), defaultPort), 10, 16)
	return net.JoinHostPort(u.Hostname(), fmt.Sprint(port)), err == nil && port > 0
}

// wrapError names the master in an error.
func (m master) wrapError(err error) error {
	return fmt.Errorf("the Mesos master at %s: %w", m.shown, err)
}

// find tries ZooKeeper's servers one by one, because its client gives up on all if one name does not resolve.
func (m master) find(ctx context.Context) (*url.URL, error) {
	if m.endpoint != nil {
		return m.endpoint, nil
	}
	for _, server := range m.zkServers {
		leader, err := m.findLeader(ctx, server)
		if err == nil {
			return &url.URL{Scheme: "http", Host: leader, Path: schedulerPath}, nil
		}
		if !errors.Is(err, zk.ErrNoServer) {
			return nil, err
		}
	}
	return nil, errors.New("no ZooKeeper server can be reached")
}
