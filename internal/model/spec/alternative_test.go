package spec

import (
	"fmt"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/model/pb"
)

func TestAlternativesAreCheckedLikeNeeds(t *testing.T) {
	type list = []*pb.Resources
	cpus := func(count int) (all list) {
		for i := range count {
			all = append(all, &pb.Resources{MilliCpus: int64(2+i) * 1000})
		}
		return all
	}
	named := func(name string, count int64) list {
		return list{{MilliCpus: 1000, Named: map[string]int64{name: count}}}
	}
	task := func(alternatives list) *pb.Template {
		needs := &pb.Resources{MilliCpus: 1000, MilliGpus: 1000, Named: map[string]int64{"unused": 0}}
		return &pb.Template{Command: [][]byte{[]byte("true")}, Needs: needs, Alternatives: alternatives}
	}
	gang := func(ofTask, ofRole list) *pb.Template {
		whole := task(ofTask)
		whole.Gang = &pb.Gang{Roles: []*pb.Role{{Name: "worker", Size: 2, Template: task(ofRole)}}}
		return whole
	}
	for _, c := range []struct {
		task    *pb.Template
		cluster *pb.Cluster
		want    string
	}{
		{task: task(cpus(16)), want: "<nil>"},
		{task: task(cpus(17)), want: "at most 16 alternatives, not 17"},
		{task: task(list{nil}), want: "alternative 1: a task needs more than 0 CPUs"},
		{task: task(list{{MilliCpus: -1}}), want: "negative or too large"},
		{task: task(list{{MilliCpus: 1, MilliGpus: 1500}}), want: "alternative 1: 1.5 GPUs"},
		{task: task(named("a", -1)), want: "resource a is negative"},
		{task: task(named("a b", 1)), want: "cannot name a resource"},
		{task: task(named("cpu", 16)), want: `did you mean "cpus"?`},
		{task: task(list{{MilliCpus: 1000, MilliGpus: 1000}}), want: "the same as the task's own needs (1 CPU, 1 GPU)"},
		{task: task(append(cpus(2), cpus(1)...)), want: "alternative 3: it is the same as alternative 1 (2 CPUs)"},
		{task: gang(cpus(1), nil), want: "a gang cannot have alternatives"},
		{task: gang(nil, cpus(1)), want: "a gang cannot have alternatives"},
		{task: gang(nil, cpus(1)), cluster: &pb.Cluster{}, want: "a cluster cannot have alternatives"},
	} {
		job := &pb.JobSpec{Directory: []byte("/"), Groups: []*pb.Group{{Template: c.task}}, Cluster: c.cluster}
		if got := fmt.Sprint(Check(job)); !strings.Contains(got, c.want) {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}
