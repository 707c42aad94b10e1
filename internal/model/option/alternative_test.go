package option

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/resource"
)

// entryOf takes flags as NAME:VALUE.
func entryOf(flags ...string) (*pb.Group, error) {
	d := NewDraft()
	for _, flag := range flags {
		name, value, _ := strings.Cut(flag, ":")
		if err := d.Set(name, value); err != nil {
			return nil, err
		}
	}
	return d.Finish()
}

var ownNeeds = []string{"cpus:4", "gpus:1", "mem:8G", "resource:licence=2"}

func TestAnAlternativeStartsFromTheNeedsWithoutTheirGPUs(t *testing.T) {
	for value, want := range map[string]string{
		"cpus=16":                "16 CPUs, 8 GiB, licence=2",
		"gpus=0":                 "4 CPUs, 8 GiB, licence=2",
		"gpus=0.5, mem = 1537M":  "4 CPUs, 0.5 GPUs, 1.5 GiB, licence=2",
		"cpus=0.001,mem=0":       "0.001 CPUs, licence=2",
		"licence=0,fpga=1":       "4 CPUs, 8 GiB, fpga=1",
		"licence=1,gpus=1,mem=1": "4 CPUs, 1 GPU, 1 MiB, licence=1",
	} {
		or := []string{"or:" + value}
		for _, flags := range [][]string{slices.Concat(or, ownNeeds), slices.Concat(ownNeeds, or)} {
			entry, err := entryOf(flags...)
			check(t, err)
			if got := resource.From(entry.Template.Alternatives[0]).String(); got != want {
				t.Errorf("%q: got %s, want %s", flags, got, want)
			}
			option, _ := Named(Or)
			written := fmt.Sprint("or:", option.Get(OfEntry(entry, entry.Template))[0])
			again, err := entryOf(append(slices.Clone(ownNeeds), written)...)
			check(t, err)
			if difference := cmp.Diff(entry, again, protocmp.Transform()); difference != "" {
				t.Errorf("%q is written %q: %s", value, written, difference)
			}
		}
	}
}

func TestBadAlternativesAreRefused(t *testing.T) {
	for value, want := range map[string]string{
		"":              "--or: it is empty",
		"16":            "must be written NAME=VALUE",
		"cpus=16,":      "must be written NAME=VALUE",
		"cpus=1 mem=1G": "cpus: \"1 mem=1G\" is not an amount",
		"cpus=0":        "cpus: it must be more than 0",
		"gpus=-1":       "gpus: \"-1\" is not an amount",
		"mem=lots":      "mem: \"lots\" is not a size",
		"time=4h":       "time: what is not cpus, gpus or mem is a named resource",
		"=1":            "cannot name a resource",
		"cpus=2,cpus=2": "has cpus twice",
		"license=0":     `it drops the resource "license", which the task does not ask for; did you mean "licence"?`,
	} {
		_, err := entryOf(append(slices.Clone(ownNeeds), "or:"+value)...)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", value, err, want)
		}
	}
}
