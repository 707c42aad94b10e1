package host

import (
	"context"
	"errors"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/base/lazy"
)

const nvidiaTimeout = 30 * time.Second

// nvidiaDriver lists UUIDs where it can, since nvidia-smi and CUDA may number the same devices differently.
func (m Machine) nvidiaDriver() driver {
	d := driver{source: "nvidia-smi", idsPerCard: 1}
	usable := 0
	for _, device := range m.glob("dev/nvidia[0-9]*") {
		d.variable = nvidiaVariable
		if d.mayUse(m.access(device)) {
			usable++
		}
	}
	if _, err := exec.LookPath("nvidia-smi"); err != nil {
		if !d.exists() {
			return driver{}
		}
		d.ids = indices(usable)
		d.source = "NVIDIA's device files"
		return d
	}
	// Sites install nvidia-smi on all nodes, so its failure shows no driver.
	if err := d.askNvidia(); err != nil {
		d.source = "nvidia-smi failed: " + err.Error()
	}
	if len(d.cards) > 0 {
		d.variable = nvidiaVariable
	}
	return d
}

var (
	listedCard     = lazy.Regexp(`\(UUID: (GPU-[^)\s]+)\)`)
	listedInstance = lazy.Regexp(`\(UUID: (MIG-[^)\s]+)\)`)
)

// askNvidia offers a card that MIG has divided as its instances: a program cannot use the card itself.
func (d *driver) askNvidia() error {
	ctx, cancel := context.WithTimeout(context.Background(), nvidiaTimeout)
	defer cancel()
	if output, err := outputOf(ctx, LocationQuery...); err == nil {
		d.cards = parseCards(output)
	}
	var listing string
	if len(d.cards) == 0 || slices.ContainsFunc(d.cards, func(c card) bool { return c.partitioned }) {
		var err error
		if listing, err = outputOf(ctx, "nvidia-smi", "-L"); err != nil {
			return err
		}
	}
	// Drivers from before MIG refuse the query.
	if len(d.cards) == 0 {
		for _, match := range listedCard().FindAllStringSubmatch(listing, -1) {
			d.cards = append(d.cards, card{uuid: match[1]})
		}
	}
	for _, c := range d.cards {
		if !c.partitioned {
			d.ids = append(d.ids, c.uuid)
		}
	}
	for _, match := range listedInstance().FindAllStringSubmatch(listing, -1) {
		d.ids = append(d.ids, match[1])
	}
	return nil
}

// outputOf does not wait for a process that is stuck in the driver, which cannot be killed.
func outputOf(ctx context.Context, words ...string) (string, error) {
	var output []byte
	ended := make(chan error, 1)
	go func() {
		var err error
		output, err = exec.CommandContext(ctx, words[0], words[1:]...).Output()
		ended <- err
	}()
	select {
	case err := <-ended:
		return string(output), err
	case <-ctx.Done():
		return "", errors.New("it does not answer")
	}
}

// HostWideIDs returns ids that mean the same outside this process's cgroup, where indices count other devices. An id
// stays as it is if the driver cannot tell.
func (s Share) HostWideIDs(ids []string) []string {
	if s.GPUVariable != nvidiaVariable {
		return ids
	}
	cards := s.gpuList.driver.cards
	byIndex := indicesFit(cards, s.GPUs)
	wide := slices.Clone(ids)
	for i, id := range ids {
		_, err := strconv.Atoi(id)
		namesCard := strings.HasPrefix(id, "GPU-") || err == nil && byIndex
		if meant := cardsMeantBy(id, cards, byIndex); namesCard && len(meant) == 1 {
			wide[i] = meant[0].uuid
		}
	}
	return wide
}
