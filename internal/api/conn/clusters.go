package conn

import (
	"context"
	"os"
	"strconv"

	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/framework/cluster"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// Clusters lists all clusters, oldest first.
func (c *Client) Clusters(ctx context.Context) ([]view.Cluster, error) {
	list, err := read(ctx, c, reader.ListClusters, &pb.Empty{})
	return view.All(list.GetClusters(), view.ClusterOf), err
}

// Cluster returns the newest cluster of a name, or that of a job's number.
func (c *Client) Cluster(ctx context.Context, name string) (view.Cluster, error) {
	found, err := read(ctx, c, reader.GetCluster, named(name))
	if err != nil {
		return view.Cluster{}, err
	}
	return view.ClusterOf(found), nil
}

// ReadyCluster returns one with its secret, or says why it cannot be used.
func (c *Client) ReadyCluster(ctx context.Context, name string) (*pb.ClusterView, error) {
	found, err := read(ctx, c, reader.GetCluster, named(name))
	switch {
	case err != nil:
		return nil, err
	case view.ClusterOf(found).Over():
		return nil, Invalidf("the cluster %s is over: %s", name, found.Reason)
	case found.State != "ready":
		return nil, Invalidf("the cluster %s is not ready yet: `muster why %d` says what it waits for", name, found.Job.Id)
	}
	return found, nil
}

// ClusterEnv returns, as NAME=VALUE, the variables that lead a program on this host to a cluster that is ready.
func (c *Client) ClusterEnv(ctx context.Context, name string) ([]string, error) {
	found, err := c.ReadyCluster(ctx, name)
	if err != nil {
		return nil, err
	}
	return cluster.ClientEnv(found, c.Dir.ClusterFiles(found.Job.Id), true)
}

// ScaleCluster sets the number of workers, and returns at once.
func (c *Client) ScaleCluster(ctx context.Context, name string, workers int) (warnings []string, err error) {
	if !view.AreCounts(workers) {
		return nil, Invalidf("the number of workers is negative or too large")
	}
	request := &pb.ScaleClusterRequest{Request: NewRequestID(), Name: text.Valid(name), Workers: uint32(workers)}
	response, err := change(ctx, c, c.Server.ScaleCluster, request)
	return response.GetWarnings(), err
}

// StopCluster returns when a cluster's processes are gone, and removes the files that ClusterEnv has made for it.
func (c *Client) StopCluster(ctx context.Context, found view.Cluster) error {
	job := strconv.Itoa(found.Job)
	if !found.Over() {
		if _, err := c.Cancel(ctx, job); err != nil {
			return err
		}
	}
	if _, err := c.Wait(ctx, job); err != nil {
		return err
	}
	return os.RemoveAll(c.Dir.ClusterFiles(uint32(found.Job)))
}
