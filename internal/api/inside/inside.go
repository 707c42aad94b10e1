// Package inside reaches the parts of the client package that are no part of its public interface.
package inside

import (
	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/internal/api/remote"
	"github.com/muster-hpc/muster/internal/framework/cluster"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// Of returns a client's parts.
func Of(c *client.Client) remote.Internals { return remote.InternalsOf(c) }

// Encode checks a job, and returns it as it is sent.
func Encode(job client.JobSpec) (*pb.JobSpec, error) { return Of(&client.Client{}).Encode(job) }

// Task returns a task as a client has it.
func Task(task *pb.Task) client.Task { return Of(&client.Client{}).Task(task).(client.Task) }

// Extras returns those of a cluster, to be read or changed.
func Extras(spec *client.ClusterSpec) *cluster.Extras { return cluster.ExtrasOf(spec) }
