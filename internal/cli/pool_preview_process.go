package cli

import (
	"context"
	"io"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// poolPreviewProcessCommand serves the Go client, which links no batch system. It reads a pb.PoolSpec.
func (a *app) poolPreviewProcessCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "pool-preview-process",
		Hidden: true,
		Args:   noArguments,
		RunE: a.withClient(func(_ context.Context, c *conn.Client, _ []string) error {
			input, err := io.ReadAll(a.stdin)
			if err != nil {
				return err
			}
			pool := &pb.PoolSpec{}
			if err := proto.Unmarshal(input, pool); err != nil {
				return err
			}
			return a.previewPool(c.Dir, pool)
		}),
	}
}
