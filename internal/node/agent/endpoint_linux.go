package agent

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/model/gang"
)

// interfaceVariable names the interface on which a gang's members are to meet.
const interfaceVariable = "MUSTER_INTERFACE"

// route is the two ends of the agent's connection to the server.
type route struct{ own, server netip.Addr }

func routeOf(conn net.Conn) route {
	address := func(end net.Addr) netip.Addr {
		parsed, _ := netip.ParseAddrPort(end.String())
		return parsed.Addr().Unmap()
	}
	return route{address(conn.LocalAddr()), address(conn.RemoteAddr())}
}

// addresses lists the node's, the one that reaches the server first, and says which interface has each. only may
// name the interface to keep to.
func (r route) addresses(only string) (prefixes []string, interfaces map[string]string, err error) {
	devices, err := net.Interfaces()
	if err != nil {
		return nil, nil, fmt.Errorf("cannot list the node's network interfaces: %w", err)
	}
	var found []netip.Prefix
	interfaces = map[string]string{}
	for _, device := range devices {
		if device.Flags&net.FlagLoopback != 0 {
			interfaces[gang.Loopback] = device.Name
		}
		if device.Flags&net.FlagRunning == 0 || only != "" && only != device.Name {
			continue
		}
		list, _ := device.Addrs()
		for _, address := range list {
			if prefix, err := netip.ParsePrefix(address.String()); err == nil && prefix.Addr().IsGlobalUnicast() {
				found, interfaces[prefix.Addr().String()] = append(found, prefix), device.Name
			}
		}
	}
	if only != "" && len(found) == 0 && only != interfaces[gang.Loopback] {
		return nil, nil, fmt.Errorf("%s is %q, and the node has no such interface with an address", interfaceVariable, only)
	}
	promise := func(p netip.Prefix) int {
		if p.Addr() == r.own {
			return 0
		}
		return p.Addr().BitLen()
	}
	slices.SortStableFunc(found, func(a, b netip.Prefix) int { return cmp.Compare(promise(a), promise(b)) })
	for _, prefix := range found {
		prefixes = append(prefixes, prefix.String())
	}
	return prefixes, interfaces, nil
}

// heldPorts are bound, and not listened on, until the members that are to have them start.
type heldPorts struct {
	numbers []uint32
	sockets []int
}

// hold lets the kernel choose. Members may take seconds to bind their ports, so it skips those that are promised.
func (h *heldPorts) hold(count int, promised func(uint32) bool) error {
	for len(h.numbers) < count {
		socket, port, err := bindAnyPort()
		if err != nil {
			return fmt.Errorf("cannot find %d free ports on the node: %w", count, err)
		}
		if h.sockets = append(h.sockets, socket); !promised(port) {
			h.numbers = append(h.numbers, port)
		}
	}
	return nil
}

func (h *heldPorts) letGo() {
	for _, socket := range h.sockets {
		_ = unix.Close(socket)
	}
	h.sockets = nil
}

func bindAnyPort() (socket int, port uint32, err error) {
	var anywhere unix.Sockaddr = &unix.SockaddrInet6{}
	if socket, err = unix.Socket(unix.AF_INET6, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0); err == nil {
		_ = unix.SetsockoptInt(socket, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY, 0)
	} else if socket, err = unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0); err == nil {
		anywhere = &unix.SockaddrInet4{}
	} else {
		return 0, 0, err
	}
	if err = unix.Bind(socket, anywhere); err == nil {
		anywhere, err = unix.Getsockname(socket)
	}
	if err != nil {
		_ = unix.Close(socket)
		return 0, 0, err
	}
	if bound, isV6 := anywhere.(*unix.SockaddrInet6); isV6 {
		return socket, uint32(bound.Port), nil
	}
	return socket, uint32(anywhere.(*unix.SockaddrInet4).Port), nil
}
