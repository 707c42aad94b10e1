package record

import (
	"time"
)

// manifest is record.toml. A field of type any holds text, which tomlfile writes as a table if it is not UTF-8.
// A *float64 holds seconds since Began.
type manifest struct {
	Format    int          `toml:"format"`
	Began     time.Time    `toml:"began"`
	Until     *float64     `toml:"until"`
	Attempts  int          `toml:"attempts"`
	Forgotten int          `toml:"forgotten,omitempty"`
	Jobs      []jobEntry   `toml:"job,omitempty"`
	Pools     []poolEntry  `toml:"pool,omitempty"`
	Pilots    []pilotEntry `toml:"pilot,omitempty"`
	Nodes     []nodeEntry  `toml:"node,omitempty"`
}

type jobEntry struct {
	ID          int           `toml:"id"`
	File        string        `toml:"file,omitempty"`
	Folder      any           `toml:"folder,inline"`
	After       string        `toml:"after,omitempty"`
	AfterEach   string        `toml:"after-each,omitempty"`
	AfterAny    string        `toml:"after-any,omitempty"`
	Follows     string        `toml:"follows,omitempty"`
	SubmittedBy int           `toml:"submitted-by,omitempty"`
	ReplacedBy  int           `toml:"replaced-by,omitempty"`
	ReplayOf    string        `toml:"replay-of,omitempty"`
	AddsTo      []any         `toml:"adds-to,inline,omitempty"`
	Cancelled   bool          `toml:"cancelled,omitempty"`
	Interactive bool          `toml:"interactive,omitempty"`
	Submitted   *float64      `toml:"submitted"`
	Finished    *float64      `toml:"finished"`
	Tasks       *countsEntry  `toml:"tasks,inline"`
	Cluster     *clusterEntry `toml:"cluster"`
	Retries     []retryEntry  `toml:"retry,omitempty"`
}

type countsEntry struct {
	Waiting   uint32 `toml:"waiting,omitempty"`
	Running   uint32 `toml:"running,omitempty"`
	Succeeded uint32 `toml:"succeeded,omitempty"`
	Failed    uint32 `toml:"failed,omitempty"`
	Cancelled uint32 `toml:"cancelled,omitempty"`
}

type clusterEntry struct {
	Framework  string `toml:"framework"`
	Name       string `toml:"name"`
	Command    []any  `toml:"command,omitempty,inline"`
	Workers    int    `toml:"workers,omitempty"`
	MinWorkers int    `toml:"min-workers,omitempty"`
	amount
	Pool    string `toml:"pool,omitempty"`
	Time    string `toml:"time,omitempty"`
	Timeout string `toml:"timeout,omitempty"`
	NoAuth  bool   `toml:"no-auth,omitempty"`
}

// amount is the resources of a worker, a pool, a pilot or a node. Each may be written as a number or as text.
type amount struct {
	CPUs     any              `toml:"cpus"`
	GPUs     any              `toml:"gpus"`
	Mem      any              `toml:"mem"`
	Resource map[string]int64 `toml:"resource,omitempty,inline"`
}

type poolEntry struct {
	Name  string `toml:"name"`
	On    string `toml:"on"`
	Nodes uint32 `toml:"nodes"`
	amount
	Time      string            `toml:"time,omitempty"`
	Idle      string            `toml:"idle,omitempty"`
	MinPilots uint32            `toml:"min-pilots,omitempty"`
	MaxPilots uint32            `toml:"max-pilots"`
	Setup     any               `toml:"setup,inline"`
	Check     any               `toml:"check,inline"`
	Attr      map[string]string `toml:"attr,omitempty,inline"`
	Arguments []any             `toml:"arguments,omitempty,inline"`
}

type pilotEntry struct {
	ID    int    `toml:"id"`
	Pool  string `toml:"pool,omitempty"`
	On    string `toml:"on"`
	Nodes int    `toml:"nodes"`
	amount
	Submitted *float64 `toml:"submitted"`
	Started   *float64 `toml:"started"`
	Ended     *float64 `toml:"ended"`
}

type nodeEntry struct {
	ID    int    `toml:"id"`
	Name  string `toml:"name"`
	Pilot int    `toml:"pilot,omitempty"`
	amount
	Attr   map[string]string `toml:"attr,omitempty,inline"`
	Time   string            `toml:"time,omitempty"`
	Joined *float64          `toml:"joined"`
	Left   *float64          `toml:"left"`
}
