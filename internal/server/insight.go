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

// surroundings are what the server knows beside the core's state: its own host, and who is connected.
type surroundings struct {
	mutex   sync.Mutex
	gauges  gauge.Log
	callers map[net.Conn]caller
}

type caller struct {
	origin string
	since  int64
}

type connectionKey struct{}

func withConnection(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, connectionKey{}, conn)
}

func (s *surroundings) noteCaller(request *http.Request) {
	conn, header := request.Context().Value(connectionKey{}).(net.Conn), request.Header.Get(origin.Header)
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if _, known := s.callers[conn]; header != "" && !known {
		s.callers[conn] = caller{header, time.Now().UnixNano()}
	}
}

func (s *surroundings) noteConnection(conn net.Conn, state http.ConnState) {
	if state == http.StateClosed {
		s.mutex.Lock()
		defer s.mutex.Unlock()
		delete(s.callers, conn)
	}
}

func (s *Server) readGauges() {
	var meter host.Meter
	meter.Read()
	for pause := time.Second; s.pause(pause); pause = gauge.Interval {
		reading := meter.Read()
		s.around.mutex.Lock()
		s.around.gauges.Add(reading, time.Now().UnixNano())
		s.around.mutex.Unlock()
	}
}

func (a api) ListWorkers(ctx context.Context, request *pb.ListWorkersRequest) (*pb.WorkerList, error) {
	list, err := a.Service.ListWorkers(ctx, request)
	if err != nil {
		return nil, err
	}
	around := &a.server.around
	around.mutex.Lock()
	defer around.mutex.Unlock()
	list.Server = around.gauges.Last(gauge.Kept)
	return list, nil
}

func (a api) ListClients(ctx context.Context, request *pb.Empty) (*pb.ClientList, error) {
	list, err := a.Service.ListClients(ctx, request)
	if err != nil {
		return nil, err
	}
	known := map[string]*pb.Client{}
	for _, client := range list.Clients {
		known[origin.Encode(client.Origin)] = client
	}
	around := &a.server.around
	around.mutex.Lock()
	defer around.mutex.Unlock()
	for _, c := range around.callers {
		client := cmp.Or(known[c.origin], &pb.Client{Origin: origin.Decode(c.origin), Since: c.since})
		client.Connected, client.Since, known[c.origin] = true, min(client.Since, c.since), client
	}
	list.Clients = slices.SortedFunc(maps.Values(known), func(a, b *pb.Client) int { return cmp.Compare(a.Since, b.Since) })
	return list, nil
}
