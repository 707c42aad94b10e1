package host

import (
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/node/runqueue"
)

// LocationQuery is the command whose output LocateGPUs reads.
//
// The driver's files under /proc also have the bus ids, but for all of the machine's GPUs. Like CUDA, nvidia-smi counts
// only those that a device cgroup lets it open, and that is how Slurm numbers a job's.
var LocationQuery = []string{
	"nvidia-smi", "--query-gpu=uuid,pci.bus_id,mig.mode.current,name", "--format=csv,noheader",
}

// unknownDomain is the place of a GPU that is next to none of the node's CPUs, as far as anyone can be sure.
const unknownDomain = -1

// A card is one line of the query's output.
type card struct {
	uuid, busID, model string
	// partitioned is set if MIG is on.
	partitioned bool
	domain      int
}

// HasNvidiaGPUs reports whether LocationQuery can say anything about the share's GPUs.
func (s Share) HasNvidiaGPUs() bool { return len(s.GPUs) > 0 && s.GPUVariable == nvidiaVariable }

// LocateGPUs adds the GPUs with the given ids to their domains. It leaves out those whose place is not sure.
func LocateGPUs(root fs.FS, topology *runqueue.Topology, output string, ids []string) {
	cards := parseCards(output)
	if len(cards) == 0 {
		return
	}
	for i := range cards {
		cards[i].domain = domainOfDevice(root, topology, cards[i].busID)
	}
	byIndex := indicesAreSure(cards, ids)
	for position, id := range ids {
		domain := commonDomain(cardsMeantBy(id, cards, byIndex))
		if domain != unknownDomain {
			topology.Domains[domain].GPUs = append(topology.Domains[domain].GPUs, position)
		}
	}
}

// parseCards returns none if a line is not a card's, since that may stand for a card that has failed.
func parseCards(output string) (cards []card) {
	for line := range strings.Lines(output) {
		fields := strings.SplitN(strings.TrimSpace(line), ", ", 4)
		if len(fields) < 4 {
			return nil
		}
		uuid, busID, migMode, model := fields[0], fields[1], fields[2], fields[3]
		cards = append(cards, card{uuid: uuid, busID: busID, model: model, partitioned: migMode == "Enabled"})
	}
	return cards
}

func domainOfDevice(root fs.FS, topology *runqueue.Topology, busID string) int {
	// nvidia-smi writes 00000000:3B:00.0 for the kernel's 0000:3b:00.0.
	prefix, rest, _ := strings.Cut(strings.ToLower(busID), ":")
	pciDomain, err := strconv.ParseUint(prefix, 16, 32)
	if err != nil {
		return unknownDomain
	}
	// Where the firmware does not say, this is -1, which names no NUMA node.
	node := readLine(root, fmt.Sprintf("sys/bus/pci/devices/%04x:%s/numa_node", pciDomain, rest))
	near := readCPUList(root, fmt.Sprintf(nodeCPUsFile, node))
	for i, domain := range topology.Domains {
		if near.has(domain.Cores[0][0]) {
			return i
		}
	}
	return unknownDomain
}

// indicesAreSure reports whether an index means the same card to a task as to nvidia-smi. CUDA puts the fastest cards
// first, or goes by bus id if the task's own CUDA_DEVICE_ORDER says so. The two agree only on cards of one model.
func indicesAreSure(cards []card, ids []string) bool {
	for i, c := range cards {
		inBusOrder := i == 0 || cards[i-1].busID < c.busID
		if c.partitioned || c.model != cards[0].model || !inBusOrder {
			return false
		}
	}
	return indicesFit(cards, ids)
}

// indicesFit is false if an index lies beyond the list, which shows that whoever wrote the ids has counted other cards.
func indicesFit(cards []card, ids []string) bool {
	return !slices.ContainsFunc(ids, func(id string) bool {
		index, err := strconv.Atoi(id)
		return err == nil && (index < 0 || index >= len(cards))
	})
}

// cardsMeantBy returns all the cards that an id may stand for.
func cardsMeantBy(id string, cards []card, byIndex bool) []card {
	only := func(matches func(card) bool) []card {
		return slices.DeleteFunc(slices.Clone(cards), func(c card) bool { return !matches(c) })
	}
	index, err := strconv.Atoi(id)
	switch {
	case err == nil && byIndex:
		return cards[index : index+1]
	case err == nil:
		return cards
	case strings.HasPrefix(id, "GPU-"), strings.HasPrefix(id, "MIG-GPU-"):
		// The start of a UUID will do. MIG's older names are MIG-GPU-UUID/INSTANCE/INSTANCE.
		start, _, _ := strings.Cut(strings.TrimPrefix(id, "MIG-"), "/")
		return only(func(c card) bool { return strings.HasPrefix(c.uuid, start) })
	case strings.HasPrefix(id, "MIG-"):
		// Its newer names do not tell the card.
		return only(func(c card) bool { return c.partitioned })
	}
	return nil
}

func commonDomain(cards []card) int {
	if len(cards) == 0 || slices.ContainsFunc(cards, func(c card) bool { return c.domain != cards[0].domain }) {
		return unknownDomain
	}
	return cards[0].domain
}
