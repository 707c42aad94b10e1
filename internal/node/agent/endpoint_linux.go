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

// A part's endpoint is where the gang's other members reach it: the node's addresses, and a port for each member.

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
		wanted := only == "" || only == device.Name
		if !wanted || device.Flags&net.FlagRunning == 0 {
			continue
		}
		for _, prefix := range unicastPrefixes(device) {
			found = append(found, prefix)
			interfaces[prefix.Addr().String()] = device.Name
		}
	}
	needsAddress := only != "" && only != interfaces[gang.Loopback]
	if needsAddress && len(found) == 0 {
		return nil, nil, fmt.Errorf("%s is %q, and the node has no such interface with an address", interfaceVariable, only)
	}
	// After the one that reaches the server, IPv4 goes before IPv6.
	order := func(p netip.Prefix) int {
		if p.Addr() == r.own {
			return 0
		}
		return p.Addr().BitLen()
	}
	slices.SortStableFunc(found, func(a, b netip.Prefix) int { return cmp.Compare(order(a), order(b)) })
	for _, prefix := range found {
		prefixes = append(prefixes, prefix.String())
	}
	return prefixes, interfaces, nil
}

func unicastPrefixes(device net.Interface) (prefixes []netip.Prefix) {
	addresses, _ := device.Addrs()
	for _, address := range addresses {
		prefix, err := netip.ParsePrefix(address.String())
		if err == nil && prefix.Addr().IsGlobalUnicast() {
			prefixes = append(prefixes, prefix)
		}
	}
	return prefixes
}

// reservedPorts are bound, and not listened on, until the members that are to have them start.
type reservedPorts struct {
	numbers []uint32
	sockets []int
}

// reserve lets the kernel choose. Members may take seconds to bind their ports, so it skips those that are promised.
func (r *reservedPorts) reserve(count int, promised func(uint32) bool) error {
	for len(r.numbers) < count {
		socket, port, err := bindAnyPort()
		if err != nil {
			return fmt.Errorf("cannot find %d free ports on the node: %w", count, err)
		}
		// A skipped one stays bound too, or the kernel might choose it again.
		r.sockets = append(r.sockets, socket)
		if !promised(port) {
			r.numbers = append(r.numbers, port)
		}
	}
	return nil
}

// release frees the ports for the members, and keeps their numbers.
func (r *reservedPorts) release() {
	for _, socket := range r.sockets {
		_ = unix.Close(socket)
	}
	r.sockets = nil
}

func bindAnyPort() (socket int, port uint32, err error) {
	socket, anywhere, err := openTCPSocket()
	if err != nil {
		return 0, 0, err
	}
	port, err = bind(socket, anywhere)
	if err != nil {
		_ = unix.Close(socket)
		return 0, 0, err
	}
	return socket, port, nil
}

// openTCPSocket returns one for both versions of IP if the node has them, and its address for any interface and port.
func openTCPSocket() (socket int, anywhere unix.Sockaddr, err error) {
	const kind = unix.SOCK_STREAM | unix.SOCK_CLOEXEC
	if socket, err := unix.Socket(unix.AF_INET6, kind, 0); err == nil {
		_ = unix.SetsockoptInt(socket, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY, 0)
		return socket, &unix.SockaddrInet6{}, nil
	}
	socket, err = unix.Socket(unix.AF_INET, kind, 0)
	return socket, &unix.SockaddrInet4{}, err
}

func bind(socket int, address unix.Sockaddr) (port uint32, _ error) {
	if err := unix.Bind(socket, address); err != nil {
		return 0, err
	}
	bound, err := unix.Getsockname(socket)
	if err != nil {
		return 0, err
	}
	if v6, isV6 := bound.(*unix.SockaddrInet6); isV6 {
		return uint32(v6.Port), nil
	}
	return uint32(bound.(*unix.SockaddrInet4).Port), nil
}
