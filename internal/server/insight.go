package server

import (
	"cmp"
	"context"
	"maps"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/api/origin"
	"github.com/muster-hpc/muster/internal/model/gauge"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/node/host"
)

// The monitor also shows two things that the core does not know: the server's own host, and who is connected.

// hostGauges are the recent readings of the server's host.
type hostGauges struct {
	mutex sync.Mutex
	log   gauge.Log
}

func (s *Server) readGauges() {
	var meter host.Meter
	meter.Read()
	for wait := time.Second; s.sleep(wait); wait = gauge.Interval {
		reading := meter.Read()
		s.gauges.mutex.Lock()
		s.gauges.log.Add(reading, time.Now().UnixNano())
		s.gauges.mutex.Unlock()
	}
}

func (a api) ListWorkers(ctx context.Context, request *pb.ListWorkersRequest) (*pb.WorkerList, error) {
	list, err := a.Service.ListWorkers(ctx, request)
	if err != nil {
		return nil, err
	}
	gauges := &a.server.gauges
	gauges.mutex.Lock()
	defer gauges.mutex.Unlock()
	list.Server = gauges.log.Last(gauge.Kept)
	return list, nil
}

// callers are the clients that are connected.
type callers struct {
	mutex  sync.Mutex
	byConn map[net.Conn]caller
}

type caller struct {
	origin string
	since  int64
}

type connectionKey struct{}

func withConnection(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, connectionKey{}, conn)
}

func (c *callers) add(request *http.Request) {
	header := request.Header.Get(origin.Header)
	if header == "" {
		return
	}
	conn := request.Context().Value(connectionKey{}).(net.Conn)
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if _, known := c.byConn[conn]; !known {
		c.byConn[conn] = caller{origin: header, since: time.Now().UnixNano()}
	}
}

func (c *callers) remove(conn net.Conn) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	delete(c.byConn, conn)
}

func (c *callers) list() []caller {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return slices.Collect(maps.Values(c.byConn))
}

func (a api) ListClients(ctx context.Context, request *pb.Empty) (*pb.ClientList, error) {
	list, err := a.Service.ListClients(ctx, request)
	if err != nil {
		return nil, err
	}
	byOrigin := map[string]*pb.Client{}
	for _, client := range list.Clients {
		byOrigin[origin.Encode(client.Origin)] = client
	}
	for _, caller := range a.server.callers.list() {
		client := byOrigin[caller.origin]
		if client == nil {
			client = &pb.Client{Origin: origin.Decode(caller.origin), Since: caller.since}
			byOrigin[caller.origin] = client
		}
		client.Connected = true
		client.Since = min(client.Since, caller.since)
	}
	oldestFirst := func(a, b *pb.Client) int { return cmp.Compare(a.Since, b.Since) }
	list.Clients = slices.SortedFunc(maps.Values(byOrigin), oldestFirst)
	return list, nil
}
