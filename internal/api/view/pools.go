package view

import (
	"cmp"
	"errors"
	"math"
	"time"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
)

const defaultIdle = 5 * time.Minute

// PoolSpec describes a pool. Its fields mean what the flags of `muster pool add` do.
type PoolSpec struct {
	Name   string `json:"name"`
	System string `json:"system"`
	// Nodes defaults to 1, MaxPilots to 1 or an ssh pool's hosts, and IdleSeconds to five minutes.
	Nodes int `json:"nodes"`
	// Resources are for each node.
	Resources
	TimeSeconds     float64           `json:"time_seconds"`
	MinPilots       int               `json:"min_pilots"`
	MaxPilots       int               `json:"max_pilots"`
	IdleSeconds     float64           `json:"idle_seconds"`
	Setup           string            `json:"setup"`
	Check           string            `json:"check"`
	Attributes      map[string]string `json:"attributes,omitempty"`
	NativeArguments []string          `json:"native_arguments"`
	Paused          bool              `json:"paused"`
}

// Pool is a pool, and how it fares.
type Pool struct {
	PoolSpec
	PilotsQueued  int `json:"pilots_queued"`
	PilotsRunning int `json:"pilots_running"`
	// Error is why its latest pilot failed, and RetryAt is when it may submit the next.
	Error   string     `json:"error"`
	RetryAt *time.Time `json:"retry_at"`
}

func nanoseconds(seconds float64) int64 { return int64(math.Round(seconds * float64(time.Second))) }

// EncodePool fills in the defaults that do not depend on the batch system.
func EncodePool(p PoolSpec) (*pb.PoolSpec, error) {
	if !AreCounts(p.Nodes, p.MinPilots, p.MaxPilots) {
		return nil, errors.New("a count is negative or too large")
	}
	return &pb.PoolSpec{
		Name: p.Name, System: p.System, Nodes: uint32(cmp.Or(p.Nodes, 1)), Resources: EncodeResources(p.Resources),
		TimeLimit: nanoseconds(p.TimeSeconds), Idle: cmp.Or(nanoseconds(p.IdleSeconds), int64(defaultIdle)),
		MinPilots: uint32(p.MinPilots), MaxPilots: uint32(p.MaxPilots),
		Setup: []byte(p.Setup), Check: []byte(p.Check),
		Attributes: p.Attributes, NativeArguments: text.Bytes(p.NativeArguments), Paused: p.Paused,
	}, nil
}

// PoolOf decodes one.
func PoolOf(p *pb.Pool) Pool {
	s := p.Spec
	return Pool{
		PoolSpec: PoolSpec{
			Name: s.Name, System: s.System, Nodes: int(s.Nodes), Resources: ResourcesOf(s.Resources),
			TimeSeconds: time.Duration(s.TimeLimit).Seconds(), IdleSeconds: time.Duration(s.Idle).Seconds(),
			MinPilots: int(s.MinPilots), MaxPilots: int(s.MaxPilots), Setup: string(s.Setup), Check: string(s.Check),
			Attributes: s.Attributes, NativeArguments: text.Strings(s.NativeArguments), Paused: s.Paused,
		},
		PilotsQueued: int(p.PilotsQueued), PilotsRunning: int(p.PilotsRunning), Error: p.Error, RetryAt: instant(p.RetryAt),
	}
}
