package pbs

import (
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/base/lazy"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/batch"
)

// A chunk is something that a job has been given on one host.
type chunk struct {
	host                  string
	cpus, gpus, memoryMiB int64
}

// hosts has the host of each chunk. The first runs the job's script, and is "" if it is not known.
func (d description) hosts() (hosts []string) {
	for place := range strings.SplitSeq(d["exec_host"], "+") {
		host, _, _ := strings.Cut(place, "/")
		hosts = append(hosts, host)
	}
	return hosts
}

var chunkAmount = lazy.Regexp(`:(ncpus|ngpus|mem)=(\d+)([kmgt]?b)?`)

// chunks pairs exec_host with exec_vnode, which lists them in the same order. A chunk may span vnodes.
func (d description) chunks() (chunks []chunk) {
	hosts := d.hosts()
	vnodes := strings.Split(strings.ToLower(d["exec_vnode"]), ")+(")
	for i := range min(len(hosts), len(vnodes)) {
		c := chunk{host: hosts[i]}
		for _, match := range chunkAmount().FindAllStringSubmatch(vnodes[i], -1) {
			c.add(match[1], match[2], match[3])
		}
		chunks = append(chunks, c)
	}
	return chunks
}

func (c *chunk) add(resource, number, unit string) {
	count, _ := strconv.ParseInt(number, 10, 32)
	switch {
	case resource == "ncpus":
		c.cpus += count
	case resource == "ngpus":
		c.gpus += count
	case unit != "":
		mib, _ := units.ParseSize(number + unit)
		c.memoryMiB += mib
	}
}

// totalOn adds up a host's chunks.
func totalOn(host string, chunks []chunk) chunk {
	total := chunk{host: host}
	for _, c := range chunks {
		if batch.SameHost(c.host, host) {
			total.cpus += c.cpus
			total.gpus += c.gpus
			total.memoryMiB += c.memoryMiB
		}
	}
	return total
}
