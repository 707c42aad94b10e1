package main

import (
	"cmp"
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

const hollowCPUs = 32

// A hollowAgent has its own connection and speaks the real protocol, but starts no process: each task succeeds at once.
type hollowAgent struct {
	conn     net.Conn
	mutex    sync.Mutex
	sequence uint64
}

// joinHollow starts agents that last as long as their connections.
func joinHollow(dir workspace.Dir, count int) error {
	server, err := dir.Server()
	credentials, errKey := wire.ReadCredentials(dir.Key())
	if err = cmp.Or(err, errKey); err != nil {
		return err
	}
	var joining errgroup.Group
	joining.SetLimit(64)
	for i := range count {
		joining.Go(func() (err error) {
			a, name := &hollowAgent{}, fmt.Sprintf("node%04d", i+1)
			if a.conn, err = wire.Dial(context.Background(), server.Reachable(), credentials.TLS(wire.AgentProtocol)); err != nil {
				return err
			}
			offer := &pb.Offer{Name: name, Host: name, Resources: &pb.Resources{MilliCpus: hollowCPUs * 1000, MemoryMib: 128 << 10}}
			err = wire.Send(a.conn, &pb.Hello{Protocol: wire.AgentVersion, Agent: name, Offer: offer, TimeLeft: int64(12 * time.Hour)})
			go a.obey()
			go a.showGauges()
			return err
		})
	}
	return joining.Wait()
}

func (a *hollowAgent) send(report *pb.Report) error {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if report.Gauges == nil {
		a.sequence++
		report.Sequence = a.sequence
	}
	return wire.Send(a.conn, report)
}

func (a *hollowAgent) showGauges() {
	for time.Sleep(rand.N(gauge.Interval)); ; time.Sleep(gauge.Interval) {
		busy := rand.Float32()
		reading := &pb.Gauges{Cpus: hollowCPUs, CpuBusy: busy, Load: busy * hollowCPUs, MemoryMib: 128 << 10, MemoryUsedMib: uint32(busy * (128 << 10))}
		if a.send(&pb.Report{Gauges: reading}) != nil {
			return
		}
	}
}

func (a *hollowAgent) obey() {
	defer func() { _ = a.conn.Close() }()
	for {
		orders, report := &pb.Orders{}, &pb.Report{}
		if wire.Receive(a.conn, orders, time.Minute) != nil {
			return
		}
		if orders.Welcome != nil {
			report.Inventory = &pb.Inventory{Session: orders.Welcome.Session}
		}
		now := time.Now().UnixNano()
		for _, order := range orders.Orders {
			for _, run := range order.GetAssign().GetRuns() {
				for i := range run.Count {
					report.Results = append(report.Results, &pb.Result{
						Job: order.GetAssign().Job, Slot: run.Slot + i, Outcome: pb.Outcome_OUTCOME_EXITED, Started: now - 1e6, Duration: 1e6,
					})
				}
			}
			if order.GetStop() != "" {
				report.Leaving, report.Left = order.GetStop(), true
			}
		}
		// Its queue is always empty.
		if report.Hungry = report.Inventory != nil || report.Results != nil || report.Left; report.Hungry && a.send(report) != nil {
			return
		}
	}
}
