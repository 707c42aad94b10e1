package server

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/store/workspace"
)

// splitAddress reads HOST, HOST:PORT or :PORT.
func splitAddress(address string) (host, port string) {
	if host, port, err := net.SplitHostPort(address); err == nil {
		return host, port
	}
	return strings.Trim(address, "[]"), ""
}

// listen opens the one port, and publishes how to reach it.
func (s *Server) listen() (net.Listener, error) {
	host, port := splitAddress(s.Listen)
	// Agents that do not see the workspace know only the port of the server that crashed.
	earlier, _ := s.Workspace.Server()
	_, earlierPort := splitAddress(earlier.Local)
	listener, err := net.Listen("tcp", net.JoinHostPort(host, cmp.Or(port, earlierPort, "0")))
	if err != nil && port == "" {
		listener, err = net.Listen("tcp", net.JoinHostPort(host, "0"))
	}
	if err != nil {
		return nil, fmt.Errorf("cannot listen: %w", err)
	}
	addresses := s.addresses(listener.Addr().(*net.TCPAddr))
	if err := s.Workspace.WithReserve(func() error { return s.Workspace.Advertise(addresses) }); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

// addresses lists every interface, since only a node can tell which of a cluster's networks leads here.
func (s *Server) addresses(bound *net.TCPAddr) workspace.Server {
	server := workspace.Server{Host: s.self.Host, PID: s.self.PID, Local: bound.String()}
	ownPort := strconv.Itoa(bound.Port)
	if bound.IP.IsUnspecified() {
		server.Local = net.JoinHostPort("127.0.0.1", ownPort)
	}
	var hosts []string
	switch {
	case len(s.Advertise) > 0:
		hosts = s.Advertise
	case bound.IP.IsUnspecified():
		hosts = append(interfaceAddresses(), s.self.Host)
	case !bound.IP.IsLoopback():
		hosts = []string{bound.IP.String()}
	}
	for _, address := range hosts {
		host, port := splitAddress(address)
		server.Addresses = append(server.Addresses, net.JoinHostPort(host, cmp.Or(port, ownPort)))
	}
	server.Addresses = slices.Compact(server.Addresses)
	return server
}

func interfaceAddresses() []string {
	var hosts []string
	addresses, _ := net.InterfaceAddrs()
	for _, address := range addresses {
		if network, ok := address.(*net.IPNet); ok && network.IP.IsGlobalUnicast() {
			hosts = append(hosts, network.IP.String())
		}
	}
	return hosts
}
