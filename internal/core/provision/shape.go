package provision

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/base/classad"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/core/sched"
	"github.com/muster-hpc/muster/internal/model/attribute"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/resource"
	"github.com/muster-hpc/muster/internal/model/spec"
)

const (
	// startUpTime is the least that a pilot has used of its time limit when its agents join.
	startUpTime = time.Second
	// trustedPilots must agree before their time counts for more than the request: one may join late by chance.
	trustedPilots = 3
	// mostSamples bounds how many of its hosts a pool remembers.
	mostSamples = 32
)

// A Shape is the most that a node of a pool offers. It is a guess until one has joined.
type Shape struct {
	// Offer has units.Largest for what is not known yet.
	Offer  resource.Amount
	isSeen bool
	// samples are the latest of its hosts.
	samples []*pb.Offer
	// timeLimit is what the pool asks for, and longest is the most that was left in any of so many pilots.
	timeLimit, longest time.Duration
	timedPilots        int
}

// ExpectedShape is the guess. A negative amount is one that is not known.
func ExpectedShape(expected *pb.Resources, timeLimit time.Duration) *Shape {
	s := &Shape{Offer: resource.From(expected), timeLimit: math.MaxInt64}
	for _, amount := range []*int64{&s.Offer.MilliCPUs, &s.Offer.MilliGPUs, &s.Offer.MemoryMiB} {
		if *amount < 0 {
			*amount = units.Largest
		}
	}
	if timeLimit > 0 {
		s.timeLimit = timeLimit - startUpTime
	}
	return s
}

// Learn takes in a node that has joined with so long to live.
func (s *Shape) Learn(host *pb.Offer, life time.Duration, isFirstOfPilot bool) {
	if !s.isSeen {
		s.Offer = resource.Amount{}
		s.isSeen = true
	}
	if isFirstOfPilot {
		s.timedPilots++
	}
	s.Offer = s.Offer.Max(resource.From(host.GetResources()))
	s.longest = max(s.longest, life-startUpTime)
	s.samples = slices.DeleteFunc(s.samples, func(sample *pb.Offer) bool { return sample.Host == host.GetHost() })
	s.samples = append(s.samples[max(0, len(s.samples)+1-mostSamples):], host)
}

// TrustRequestedTime makes the pilots so far count for less than the request again.
func (s *Shape) TrustRequestedTime() { s.timedPilots = 0 }

func (s *Shape) timeLeft() time.Duration {
	if s.timedPilots >= trustedPilots {
		return s.longest
	}
	return s.timeLimit
}

// HasTimeFor reports whether its nodes last long enough for a class's tasks.
func (s *Shape) HasTimeFor(class *sched.Class) bool {
	return s.timeLeft() > max(class.MinTime, class.Lead)
}

// Known is the Offer with 0 for what is not known yet.
func (s *Shape) Known() resource.Amount {
	known := s.Offer
	for _, amount := range []*int64{&known.MilliCPUs, &known.MilliGPUs, &known.MemoryMiB} {
		if *amount == units.Largest {
			*amount = 0
		}
	}
	return known
}

// CanHold reports whether the pool's next node could run a class's tasks, or for a gang some of its members.
func (p *Pool) CanHold(class *sched.Class, now int64) bool { return p.canHold(p.Shape, class, now) }

func (p *Pool) canHold(shape *Shape, class *sched.Class, now int64) bool {
	hasRoom := class.Spans() || class.On(shape.Offer) != nil
	return hasRoom && shape.HasTimeFor(class) && p.isOpenTo(shape, class, now)
}

// IsOpenTo reports whether a class's --pool and --require allow the pool's next node.
func (p *Pool) IsOpenTo(class *sched.Class, now int64) bool { return p.isOpenTo(p.Shape, class, now) }

func (p *Pool) isOpenTo(shape *Shape, class *sched.Class, now int64) bool {
	if !class.AllowsPool(p.Spec.Name) {
		return false
	}
	accepts := func(ad classad.Ad) bool { return class.Requirement.Accepts(ad, now) }
	return class.Requirement == nil || slices.ContainsFunc(p.futureAds(shape, now), accepts)
}

// FutureAds describes what the pool's next node may be like: on a host that it lists or knows nothing of, or on one
// that it has had.
func (p *Pool) FutureAds(now int64) []classad.Ad { return p.futureAds(p.Shape, now) }

func (p *Pool) futureAds(shape *Shape, now int64) (ads []classad.Ad) {
	var hosts []*pb.Offer
	for _, entry := range p.Spec.Hosts {
		hosts = append(hosts, listedHost(entry, shape))
	}
	if hosts == nil {
		hosts = []*pb.Offer{{Resources: shape.Offer.Proto()}}
	}
	for _, host := range append(hosts, shape.samples...) {
		ads = append(ads, p.futureAd(shape, host, now))
	}
	return ads
}

func (p *Pool) futureAd(shape *Shape, host *pb.Offer, now int64) classad.Ad {
	future := &pb.Node{
		Offer: &pb.Offer{Name: host.Name, Host: host.Host, Resources: host.Resources, Attributes: p.Spec.Attributes},
		Pool:  p.Spec.Name, System: p.Spec.System, Joined: now,
	}
	if p.Spec.TimeLimit > 0 {
		future.Ends = now + int64(shape.timeLeft())
		future.Retires = future.Ends - int64(spec.DefaultLead(shape.timeLeft()))
	}
	return attribute.Fixed(future)
}

// listedHost reads an entry of a pool's list of hosts, such as ssh://user@host:port.
func listedHost(entry string, shape *Shape) *pb.Offer {
	entry = strings.TrimPrefix(entry, "ssh://")
	host, _, _ := strings.Cut(entry[strings.LastIndexByte(entry, '@')+1:], ":")
	name, _, _ := strings.Cut(host, ".")
	return &pb.Offer{Name: name, Host: host, Resources: shape.Offer.Proto()}
}
