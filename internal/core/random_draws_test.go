package core

import (
	"fmt"
	"math/bits"
	"time"

	"pgregory.net/rapid"

	"github.com/muster-hpc/muster/internal/model/pb"
)

const mostArraySize = 12

// draws are even, unlike rapid's own numbers, which favour small ones. They still shrink toward the first choice.
type draws struct{ t *rapid.T }

var coin = rapid.Bool()

func (d draws) below(limit int) int {
	const extraBits = 2
	size := bits.Len(uint(limit-1)) + extraBits
	number := rapid.Custom(func(t *rapid.T) (number int) {
		for range size {
			number <<= 1
			if coin.Draw(t, "bit") {
				number++
			}
		}
		return number * limit >> size
	})
	return number.Draw(d.t, "choice")
}

func (d draws) oneIn(n int) bool { return d.below(n) == n-1 }

func pick[T any](d draws, choices ...T) T { return choices[d.below(len(choices))] }

// limit is mostly 0, which is none.
func (d draws) limit() uint32 { return pick[uint32](d, 0, 0, 0, 0, 0, 1, 2, 3) }

func (d draws) job() *pb.JobSpec {
	job := &pb.JobSpec{MaxRunning: d.limit(), MaxFails: d.limit()}
	job.FinishRunning = job.MaxFails > 0 && d.oneIn(2)
	job.Environment = [][]byte{fmt.Append(nil, "VARIABLE=", d.below(2))}
	if d.oneIn(8) {
		job.OnFinish = []byte("x")
	}
	for number := range 1 + d.below(4) {
		group := d.group()
		group.Name = fmt.Sprint("g", number)
		for _, earlier := range job.Groups {
			hasAllItems := earlier.Array[0].Last >= group.Array[0].Last
			switch way := d.below(6); {
			case way >= 4:
				group.After = append(group.After, earlier.Name)
			case way == 3:
				group.AfterAny = append(group.AfterAny, earlier.Name)
			case way >= 1 && hasAllItems:
				group.AfterEach = append(group.AfterEach, earlier.Name)
			}
		}
		job.Groups = append(job.Groups, group)
	}
	return job
}

func (d draws) group() *pb.Group {
	group := array(int64(1+d.below(mostArraySize)), pick[int64](d, 1, 1, 1, 1, 2, 3, 4))
	group.MaxRunning = d.limit()
	task := group.Template
	task.Priority = pick[int32](d, 0, 0, 0, 0, 1, 2)
	task.Retries = pick[uint32](d, 0, 1)
	task.AtMostOnce = task.Retries == 0 && d.oneIn(5)
	task.Needs.MilliGpus = pick[int64](d, 0, 0, 0, 500, 2000)
	task.MinTime = int64(pick(d, 0, 0, 0, time.Minute))
	task.TimeLimit = int64(pick(d, 0, 0, time.Second, time.Minute))
	if d.oneIn(4) {
		task.Stdout = &pb.Redirect{Path: []byte("out{job}"), Collected: true, Live: d.oneIn(2)}
	}
	if d.oneIn(8) {
		task.Warning = &pb.Warning{Lead: int64(10 * time.Second)}
	}
	switch {
	case d.oneIn(4):
		group.Array[0].Last = int64(d.below(3))
		task.Gang = d.gang()
	case d.below(4) == 0:
		task.Alternatives = []*pb.Resources{cpus(pick[int64](d, 1, 3)).Proto()}
	case d.oneIn(3):
		withMemory(pick(d, "auto", "512M,1G,2G"), 512)(task)
	}
	return group
}

// gang fits ownNodes.
func (d draws) gang() *pb.Gang {
	server := role("ps", pick[uint32](d, 0, 1), 1000)
	server.Service = true
	worker := role("worker", uint32(3+d.below(4)), pick[int64](d, 500, 1000))
	gang := &pb.Gang{Roles: []*pb.Role{server, worker}}
	switch d.below(3) {
	case 1:
		worker.Size = 2
		gang.Nodes = worker.Size + server.Size
	case 2:
		worker.Size = 3
		worker.Template.Needs.MilliGpus = pick[int64](d, 500, 1000)
	}
	return gang
}
