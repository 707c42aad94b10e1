package pbs

import "testing"

func TestAHostsChunksAreAddedUp(t *testing.T) {
	// OpenPBS 23.06 wraps a line anywhere. The last chunk spans two vnodes.
	job := parse("Job Id: 41.head\n" +
		"    exec_host = node2/0*2+node1/0+node2/2+node3/0*8\n" +
		"    exec_vnode = (node2:ncpus=2)+(node1:ngpus=2:ncpus=1)+(node2:ngpus=1:mem=20\n" +
		"\t48kb:ncpus=1)+(node3[0]:ncpus=4:ngpus=2:vmem=8gb+node3[1]:ncpus=4:ngpus=2)\n")[0]
	for _, want := range []chunk{
		{host: "node1", cpus: 1, gpus: 2},
		{host: "node2.lab", cpus: 3, gpus: 1, memoryMiB: 2},
		{host: "node3", cpus: 8, gpus: 4},
		{host: "node4"},
	} {
		if got := totalOn(want.host, job.chunks()); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}
