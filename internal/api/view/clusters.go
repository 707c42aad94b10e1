package view

import (
	"time"

	"github.com/muster-hpc/muster/internal/model/pb"
)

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

// ClusterOf decodes one.
func ClusterOf(v *pb.ClusterView) Cluster {
	c := Cluster{
		Name: v.Job.Name, Job: int(v.Job.Id), Framework: v.Framework,
		State: v.State, Wanted: int(v.Wanted), Node: v.Node, Reason: v.Reason,
		Address: v.Notice.GetAddress(), Dashboard: v.Notice.GetDashboard(),
		Ready: instant(v.Ready), Started: instant(v.Job.Started), Finished: instant(v.Job.Finished),
	}
	if !c.Over() {
		c.Workers = int(v.Notice.GetWorkers())
	}
	return c
}
