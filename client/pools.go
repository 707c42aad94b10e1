package client

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"github.com/muster-hpc/muster/internal/api/remote"
	"github.com/muster-hpc/muster/internal/base/secret"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/batch"
	"github.com/muster-hpc/muster/internal/batch/systems"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/pb/pbconnect"
	"github.com/muster-hpc/muster/internal/node/pilot"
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

func nanoseconds(seconds float64) int64 { return int64(math.Round(seconds * float64(time.Second))) }

func (p PoolSpec) encode() (*pb.PoolSpec, batch.System, error) {
	if !areCounts(p.Nodes, p.MinPilots, p.MaxPilots) {
		return nil, nil, invalid(errors.New("a count is negative or too large"))
	}
	pool := &pb.PoolSpec{
		Name: p.Name, System: p.System, Nodes: uint32(cmp.Or(p.Nodes, 1)), Resources: p.Resources.encode(),
		TimeLimit: nanoseconds(p.TimeSeconds), Idle: cmp.Or(nanoseconds(p.IdleSeconds), int64(defaultIdle)),
		MinPilots: uint32(p.MinPilots), MaxPilots: uint32(p.MaxPilots),
		Setup: []byte(p.Setup), Check: []byte(p.Check),
		Attributes: p.Attributes, NativeArguments: text.Bytes(p.NativeArguments), Paused: p.Paused,
	}
	pool.MaxPilots = cmp.Or(pool.MaxPilots, systems.DefaultMaxPilots(pool))
	system, _, err := systems.CheckPool(pool)
	return pool, system, invalid(err)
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

// Pools lists the pools by name. Unlike `muster pools` it masks no password, so a PoolSpec can go back to SetPool.
func (c *Client) Pools(ctx context.Context) ([]Pool, error) {
	list, err := read(ctx, c, pbconnect.ReaderClient.ListPools, &pb.Empty{})
	return convert(list.GetPools(), func(p *pb.Pool) Pool {
		s := p.Spec
		return Pool{
			PoolSpec: PoolSpec{
				Name: s.Name, System: s.System, Nodes: int(s.Nodes), Resources: decodeResources(s.Resources),
				TimeSeconds: time.Duration(s.TimeLimit).Seconds(), IdleSeconds: time.Duration(s.Idle).Seconds(),
				MinPilots: int(s.MinPilots), MaxPilots: int(s.MaxPilots), Setup: string(s.Setup), Check: string(s.Check),
				Attributes: s.Attributes, NativeArguments: text.Strings(s.NativeArguments), Paused: s.Paused,
			},
			PilotsQueued: int(p.PilotsQueued), PilotsRunning: int(p.PilotsRunning), Error: p.Error, RetryAt: instant(p.RetryAt),
		}
	}), err
}

// AddPool adds a pool.
func (c *Client) AddPool(ctx context.Context, pool PoolSpec) error { return c.setPool(ctx, pool, true) }

// SetPool replaces the settings of the pool of the same name. Pilots that it has already submitted stay as they are.
func (c *Client) SetPool(ctx context.Context, pool PoolSpec) error {
	return c.setPool(ctx, pool, false)
}

func (c *Client) setPool(ctx context.Context, pool PoolSpec, create bool) error {
	encoded, _, err := pool.encode()
	if err == nil {
		_, err = change(ctx, c, c.server.SetPool, &pb.SetPoolRequest{Request: remote.NewRequestID(), Spec: encoded, Create: create})
	}
	return err
}

// RemovePool removes a pool. Its pilots take no more tasks, and are given back when theirs have ended.
func (c *Client) RemovePool(ctx context.Context, name string) error {
	_, err := change(ctx, c, c.server.RemovePool, &pb.RemovePoolRequest{Request: remote.NewRequestID(), Name: text.Valid(name)})
	return err
}

// PreviewPool returns, as shell text, how the pool would submit a pilot, with *** for passwords. It needs no server.
func (c *Client) PreviewPool(pool PoolSpec) (string, error) {
	encoded, system, err := pool.encode()
	if err != nil {
		return "", err
	}
	encoded.NativeArguments = text.Bytes(secret.MaskWords(pool.NativeArguments))
	return system.Preview(batch.Launch{Pool: encoded, Tag: "muster-TAG-1", Files: pilot.Files(c.dir, 1, c.dir.Pilots()+"/muster-BUILD")}), nil
}
