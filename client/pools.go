package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// Pools lists the pools by name. Unlike `muster pools` it masks no password, so a PoolSpec can go back to SetPool.
func (c *Client) Pools(ctx context.Context) ([]Pool, error) { return c.conn.Pools(ctx) }

// AddPool adds a pool.
func (c *Client) AddPool(ctx context.Context, pool PoolSpec) error {
	encoded, err := view.EncodePool(pool)
	if err != nil {
		return conn.Invalid(err)
	}
	return c.conn.AddPool(ctx, encoded)
}

// SetPool replaces the settings of the pool of the same name. Pilots that it has already submitted stay as they are.
func (c *Client) SetPool(ctx context.Context, pool PoolSpec) error {
	encoded, err := view.EncodePool(pool)
	if err != nil {
		return conn.Invalid(err)
	}
	return c.conn.SetPool(ctx, encoded)
}

// RemovePool removes a pool. Its pilots take no more tasks, and are given back when theirs have ended.
func (c *Client) RemovePool(ctx context.Context, name string) error {
	return c.conn.RemovePool(ctx, name)
}

// PreviewPool returns, as shell text, how the pool would submit a pilot, with *** for passwords. With no server up, it
// asks the muster on the PATH.
func (c *Client) PreviewPool(pool PoolSpec) (string, error) {
	encoded, err := view.EncodePool(pool)
	if err != nil {
		return "", conn.Invalid(err)
	}
	preview, err := c.conn.PreviewPool(context.Background(), encoded)
	if errors.Is(err, ErrNoServer) {
		return c.previewByCommand(encoded)
	}
	return preview, err
}

func (c *Client) previewByCommand(pool *pb.PoolSpec) (string, error) {
	const exitUsage = 2
	input, err := proto.Marshal(pool)
	if err != nil {
		return "", conn.Invalid(err)
	}
	command := exec.Command("muster", "pool-preview-process", "--workspace", c.Workspace())
	command.Stdin = bytes.NewReader(input)
	preview, err := command.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == exitUsage {
		return "", conn.Invalidf("%s", strings.TrimPrefix(strings.TrimSpace(string(exit.Stderr)), "muster: "))
	}
	if err != nil {
		return "", fmt.Errorf("%w, and muster cannot be asked either: %w", ErrNoServer, err)
	}
	return string(preview), nil
}
