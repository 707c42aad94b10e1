package client

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/muster-hpc/muster/internal/api/remote"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/framework/cluster"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/pb/pbconnect"
)

// ClusterSpec makes a job a cluster. Its fields mean what the flags of `muster cluster run` do, and take their
// defaults at zero. The job's name is the cluster's, and cancelling the job stops it.
type ClusterSpec struct {
	Framework           string
	Workers, MinWorkers int
	// Worker is what each one gets.
	Worker        Resources
	Pool          string
	Time, Timeout time.Duration
	NoAuth        bool
	// Command, if any, runs when the cluster is ready, and the cluster ends with it.
	Command []string

	extras cluster.Extras
}

func (s *ClusterSpec) fill(job *pb.JobSpec) error {
	switch {
	case len(job.Groups) > 0:
		return errors.New("a cluster cannot have other tasks")
	case !areCounts(s.Workers, s.MinWorkers) || s.Timeout < 0:
		return errors.New("a count or a time is negative or too large")
	case s.Workers > 0 && s.MinWorkers > s.Workers:
		return fmt.Errorf("it cannot wait for %d of %s", s.MinWorkers, text.Count(s.Workers, "worker"))
	}
	return cluster.Request{
		Framework: s.Framework, Pool: s.Pool, Workers: s.Workers, MinWorkers: s.MinWorkers, Worker: s.Worker.encode(),
		Time: s.Time, Timeout: s.Timeout, NoAuth: s.NoAuth, Driver: s.Command, Extras: s.extras,
	}.Fill(job)
}

// Cluster is a framework that a job keeps up.
type Cluster struct {
	Name      string `json:"name"`
	Job       int    `json:"job"`
	Framework string `json:"framework"`
	// State is waiting, starting, ready, ended or failed.
	State string `json:"state"`
	// Workers is how many the framework reports, and Wanted how many it is to have.
	Workers   int    `json:"workers"`
	Wanted    int    `json:"wanted"`
	Address   string `json:"address"`
	Dashboard string `json:"dashboard"`
	// Node is the head's.
	Node     string     `json:"node"`
	Reason   string     `json:"reason"`
	Started  *time.Time `json:"started"`
	Ready    *time.Time `json:"ready"`
	Finished *time.Time `json:"finished"`
}

// Over reports whether the cluster has ended or failed.
func (c Cluster) Over() bool { return c.State == "ended" || c.State == "failed" }

func decodeCluster(v *pb.ClusterView) Cluster {
	c := Cluster{
		Name: v.Job.Name, Job: int(v.Job.Id), Framework: v.Framework, State: v.State, Wanted: int(v.Wanted), Node: v.Node, Reason: v.Reason,
		Address: v.Notice.GetAddress(), Dashboard: v.Notice.GetDashboard(),
		Ready: instant(v.Ready), Started: instant(v.Job.Started), Finished: instant(v.Job.Finished),
	}
	if !c.Over() {
		c.Workers = int(v.Notice.GetWorkers())
	}
	return c
}

// Clusters lists all clusters, oldest first.
func (c *Client) Clusters(ctx context.Context) ([]Cluster, error) {
	list, err := read(ctx, c, pbconnect.ReaderClient.ListClusters, &pb.Empty{})
	return convert(list.GetClusters(), decodeCluster), err
}

// Cluster returns the newest cluster of a name, or that of a job's number.
func (c *Client) Cluster(ctx context.Context, name string) (Cluster, error) {
	view, err := read(ctx, c, pbconnect.ReaderClient.GetCluster, &pb.Target{Target: text.Valid(name)})
	if err != nil {
		return Cluster{}, err
	}
	return decodeCluster(view), nil
}

// ClusterEnv returns, as NAME=VALUE, the variables that lead a program on this host to a cluster that is ready.
func (c *Client) ClusterEnv(ctx context.Context, name string) ([]string, error) {
	view, err := c.readyCluster(ctx, name)
	if err != nil {
		return nil, err
	}
	return cluster.ClientEnv(view, c.dir.ClusterFiles(view.Job.Id), true)
}

func (c *Client) readyCluster(ctx context.Context, name string) (*pb.ClusterView, error) {
	view, err := read(ctx, c, pbconnect.ReaderClient.GetCluster, &pb.Target{Target: text.Valid(name)})
	switch {
	case err != nil:
		return nil, err
	case decodeCluster(view).Over():
		return nil, invalid(fmt.Errorf("the cluster %s is over: %s", name, view.Reason))
	case view.State != "ready":
		return nil, invalid(fmt.Errorf("the cluster %s is not ready yet: `muster why %d` says what it waits for", name, view.Job.Id))
	}
	return view, nil
}

// ScaleCluster sets the number of workers, and returns at once. A warning says why some cannot run as things stand.
func (c *Client) ScaleCluster(ctx context.Context, name string, workers int) (warnings []string, err error) {
	if !areCounts(workers) {
		return nil, invalid(errors.New("the number of workers is negative or too large"))
	}
	request := &pb.ScaleClusterRequest{Request: remote.NewRequestID(), Name: text.Valid(name), Workers: uint32(workers)}
	response, err := change(ctx, c, c.server.ScaleCluster, request)
	return response.GetWarnings(), err
}
