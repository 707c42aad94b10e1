package cluster

import (
	"net"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/framework"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// ClientEnv returns the variables that lead a program to a cluster, and keeps the files that they name in a folder.
// If here is set they are only for this host.
func ClientEnv(view *pb.ClusterView, folder string, here bool) ([]string, error) {
	kind, err := framework.ClusterNamed(view.Framework)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return nil, err
	}
	location := framework.Location{Secret: view.Secret, Head: view.Notice, Folder: folder}
	if here {
		location.Address = addressToward(view.Notice.Address)
	}
	return kind.Client(location)
}

// hostPort takes a URL, or an address like Ray's, which has no scheme.
func hostPort(address string) string {
	if !strings.Contains(address, "://") {
		return address
	}
	parsed, err := url.Parse(address)
	if err != nil {
		return ""
	}
	return parsed.Host
}

// addressToward returns this host's address on the route to another. It only looks the route up: nothing is sent.
func addressToward(address string) string {
	conn, err := net.Dial("udp", hostPort(address))
	if err != nil {
		return ""
	}
	defer func() { _ = conn.Close() }()
	return conn.LocalAddr().(*net.UDPAddr).IP.String()
}

// Answers reports whether something listens at a head's address.
func Answers(address string) bool {
	conn, err := net.DialTimeout("tcp", hostPort(address), 5*time.Second)
	if err != nil {
		return false
	}
	return conn.Close() == nil
}
