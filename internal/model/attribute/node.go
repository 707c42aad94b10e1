package attribute

import (
	"cmp"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/base/classad"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/model/gauge"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// frontend is what glideinWMS would call muster.
const frontend = "muster"

// usualAttributes is about how many a node has.
const usualAttributes = 48

// A builder adds a value under several names. Unlike Set, its methods do not look for a name that is there already.
type builder struct{ classad.Ad }

func (b *builder) text(value string, names ...string) {
	for _, name := range names {
		b.Add(name, classad.String(value))
	}
}

func (b *builder) amount(milli int64, names ...string) {
	for _, name := range names {
		b.Add(name, number(units.FromMilli(milli)))
	}
}

// instant adds a time in seconds. It leaves one that has not come undefined.
func (b *builder) instant(nanoseconds int64, names ...string) {
	if nanoseconds == 0 {
		return
	}
	for _, name := range names {
		b.Add(name, classad.Int(nanoseconds/int64(time.Second)))
	}
}

func number(x float64) classad.Value {
	if x == float64(int64(x)) {
		return classad.Int(int64(x))
	}
	return classad.Real(x)
}

// Fixed returns the attributes that stay as they are for a node's whole life.
func Fixed(n *pb.Node) classad.Ad { return fixed(n, classad.NewAd(usualAttributes)).withOwn(n).Ad }

func fixed(n *pb.Node, empty classad.Ad) *builder {
	b := &builder{empty}
	offer := n.Offer.GetResources()
	b.text(n.Offer.GetName(), "name")
	b.text(n.Offer.GetHost(), "host", "Machine")
	b.text(n.Pool, "pool")
	b.text(n.System, "system")
	b.amount(offer.GetMilliCpus(), "cpus", "TotalCpus")
	b.amount(offer.GetMilliGpus(), "gpus", "TotalGPUs", "DetectedGPUs")
	b.amount(offer.GetMemoryMib()*units.Milli, "memory_mib", "Memory", "TotalMemory")
	b.instant(n.Joined, "joined", "DaemonStartTime")
	b.instant(n.Ends, "ends", "GLIDEIN_ToDie")
	b.instant(n.Retires, "retires", "GLIDEIN_ToRetire")
	if n.Pilot != 0 {
		b.Set("pilot", classad.Int(int64(n.Pilot)))
	}
	if n.Pool != "" {
		b.text(n.Pool, "GLIDEIN_Site", "GLIDEIN_Entry_Name", "GLIDECLIENT_Group")
		b.text(frontend+"."+n.Pool, "GLIDECLIENT_Name")
	}
	if n.Handle != "" {
		b.text(n.Handle, "handle", "MyAddress")
		b.text("glidein_"+strings.Trim(n.Handle, "<>")+"@"+n.Offer.GetHost(), "GLIDEIN_MASTER_NAME")
	}
	b.text("LINUX", "OpSys")
	b.text("Partitionable", "SlotType")
	b.Set("PartitionableSlot", classad.Bool(true))
	return b
}

// withOwn adds the resources and attributes that the user has named. It comes last, so that those win.
func (b *builder) withOwn(n *pb.Node) *builder {
	for name, count := range n.Offer.GetResources().GetNamed() {
		b.Set(name, classad.Int(count))
	}
	for name, value := range n.Offer.GetAttributes() {
		b.Set(name, classad.Literal(value))
	}
	return b
}

// Node returns all of a node's attributes, as the filter means them. They hold until the next call, which takes over
// their memory.
func (f *Filter) Node(n *pb.Node) classad.Ad {
	b := fixed(n, f.lastNode.Emptied())
	state, activity := condorWords(n)
	if f.condorStates {
		b.text(state, "State")
	} else {
		b.text(n.State, "state")
	}
	b.text(activity, "Activity")
	b.text(n.Reason, "reason")
	b.instant(cmp.Or(n.Since, n.Joined), "since", "EnteredCurrentActivity")
	b.instant(n.Left, "left")
	b.Add("silent_seconds", classad.Int(n.Silence/int64(time.Second)))
	if reading := n.GpuReading; reading != nil {
		b.Add("gpu_busy", number(gauge.Rounded(reading.GpuBusy)))
		b.Add("gpu_memory_mib", classad.Int(int64(reading.GpuMemoryMib)))
		b.Add("gpu_memory_used_mib", classad.Int(int64(reading.GpuMemoryUsedMib)))
	}
	b.Set("connected", classad.Bool(n.Connected))
	b.Set("running", classad.Int(int64(n.Running)))
	b.amount(n.Used.GetMilliCpus(), "used_cpus")
	b.amount(n.Used.GetMilliGpus(), "used_gpus")
	b.Set("used_memory_mib", classad.Int(n.Used.GetMemoryMib()))
	f.lastNode = b.withOwn(n).Ad
	return f.lastNode
}

// AnyNode has every attribute that muster itself may give a node. Its values mean nothing.
func (f *Filter) AnyNode() classad.Ad {
	return f.Node(&pb.Node{
		Pilot: 1, Pool: "any", Handle: "any", Joined: 1, Retires: 1, Ends: 1, Left: 1, GpuReading: &pb.Gauges{},
	})
}

func condorWords(n *pb.Node) (state, activity string) {
	if n.State == "ending" && n.Running > 0 {
		return "Claimed", "Retiring"
	}
	switch n.State {
	case "idle":
		return "Unclaimed", "Idle"
	case "busy":
		return "Claimed", "Busy"
	case "draining":
		return "Claimed", "Retiring"
	}
	return "Drained", "Idle"
}

// OfQueuedPilot returns what is known of the nodes of a pilot that is queued. The rest is undefined.
func OfQueuedPilot(pool *pb.PoolSpec, pilot uint32) classad.Ad {
	offer := &pb.Offer{Resources: pool.Resources, Attributes: pool.Attributes}
	n := &pb.Node{Offer: offer, Pool: pool.Name, System: pool.System, Pilot: pilot}
	b := fixed(n, classad.NewAd(usualAttributes))
	unknown := []string{"name", "host", "Machine"}
	if pool.Resources.GetMilliCpus() == 0 {
		unknown = append(unknown, "cpus", "TotalCpus")
	}
	if pool.Resources.GetMemoryMib() == 0 {
		unknown = append(unknown, "memory_mib", "Memory", "TotalMemory")
	}
	for _, name := range unknown {
		b.Set(name, classad.Value{})
	}
	return b.withOwn(n).Ad
}
