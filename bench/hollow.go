package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster-hpc/muster/internal/model/gauge"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/store/workspace"
	"github.com/muster-hpc/muster/internal/transport/wire"
)

// What each hollow agent offers.
const (
	hollowCPUs      = 32
	hollowMemoryMiB = 128 << 10
)

// A hollowAgent has its own connection and speaks the real protocol, but starts no process: each task succeeds at once.
type hollowAgent struct {
	conn     net.Conn
	mutex    sync.Mutex
	sequence uint64
}

// startHollowAgents starts agents that last as long as their connections.
func startHollowAgents(dir workspace.Dir, count int) error {
	server, err := dir.Server()
	if err != nil {
		return err
	}
	credentials, err := wire.ReadCredentials(dir.Key())
	if err != nil {
		return err
	}
	var joining errgroup.Group
	joining.SetLimit(64)
	for i := range count {
		joining.Go(func() error {
			conn, err := wire.Dial(context.Background(), server.Reachable(), credentials.TLS(wire.AgentProtocol))
			if err != nil {
				return err
			}
			agent := &hollowAgent{conn: conn}
			return agent.join(fmt.Sprintf("node%04d", i+1))
		})
	}
	return joining.Wait()
}

func (a *hollowAgent) join(name string) error {
	resources := &pb.Resources{MilliCpus: hollowCPUs * 1000, MemoryMib: hollowMemoryMiB}
	hello := &pb.Hello{
		Protocol: wire.AgentVersion,
		Agent:    name,
		Offer:    &pb.Offer{Name: name, Host: name, Resources: resources},
		TimeLeft: int64(12 * time.Hour),
	}
	if err := wire.Send(a.conn, hello); err != nil {
		return err
	}
	go a.answerOrders()
	go a.sendGauges()
	return nil
}

// send numbers each report, except those of gauges, which the server does not store.
func (a *hollowAgent) send(report *pb.Report) error {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if report.Gauges == nil {
		a.sequence++
		report.Sequence = a.sequence
	}
	return wire.Send(a.conn, report)
}

func (a *hollowAgent) sendGauges() {
	// Real agents do not all report at the same moment.
	time.Sleep(rand.N(gauge.Interval))
	for {
		busy := rand.Float32()
		reading := &pb.Gauges{
			Cpus:          hollowCPUs,
			CpuBusy:       busy,
			Load:          busy * hollowCPUs,
			MemoryMib:     hollowMemoryMiB,
			MemoryUsedMib: uint32(busy * hollowMemoryMiB),
		}
		if err := a.send(&pb.Report{Gauges: reading}); err != nil {
			return
		}
		time.Sleep(gauge.Interval)
	}
}

func (a *hollowAgent) answerOrders() {
	defer func() { _ = a.conn.Close() }()
	for {
		orders := &pb.Orders{}
		if err := wire.Receive(a.conn, orders, time.Minute); err != nil {
			return
		}
		report := reportFor(orders)
		isEmpty := report.Inventory == nil && report.Results == nil && !report.Left
		if isEmpty {
			continue
		}
		if err := a.send(report); err != nil {
			return
		}
	}
}

// reportFor says that each assigned task has succeeded after a millisecond.
func reportFor(orders *pb.Orders) *pb.Report {
	const duration = int64(time.Millisecond)
	// A hollow agent's queue is always empty, so it always asks for more.
	report := &pb.Report{Hungry: true}
	if orders.Welcome != nil {
		report.Inventory = &pb.Inventory{Session: orders.Welcome.Session}
	}
	now := time.Now().UnixNano()
	for _, order := range orders.Orders {
		for _, run := range order.GetAssign().GetRuns() {
			for i := range run.Count {
				report.Results = append(report.Results, &pb.Result{
					Job:      order.GetAssign().Job,
					Slot:     run.Slot + i,
					Outcome:  pb.Outcome_OUTCOME_EXITED,
					Started:  now - duration,
					Duration: duration,
				})
			}
		}
		if order.GetStop() != "" {
			report.Leaving = order.GetStop()
			report.Left = true
		}
	}
	return report
}
