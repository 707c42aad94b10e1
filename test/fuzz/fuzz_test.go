// Package fuzz has the targets for parsers that have none beside them. test/fuzz.sh runs every target in the module.
package fuzz

import (
	"bytes"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/muster-hpc/muster/internal/api/jobinput"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/batch"
	"github.com/muster-hpc/muster/internal/batch/systems"
	"github.com/muster-hpc/muster/internal/frontend/compat/glideinoff"
	"github.com/muster-hpc/muster/internal/frontend/compat/smcluster"
	"github.com/muster-hpc/muster/internal/frontend/compat/tfrun"
	"github.com/muster-hpc/muster/internal/history/remap"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/placeholder"
	"github.com/muster-hpc/muster/internal/model/spec"
	"github.com/muster-hpc/muster/internal/store/output"
)

func addSeeds(f *testing.F, seeds ...string) {
	for _, seed := range seeds {
		f.Add(seed)
	}
}

// No amount that is accepted is negative.
func FuzzAmounts(f *testing.F) {
	addSeeds(f, "90m", "1h30m", "1-00:00:00", "2-12", "4GiB", "512mb", "0.5", "USR1@5m")
	f.Fuzz(func(t *testing.T, s string) {
		if duration, err := units.ParseTime(s); err == nil && duration < 0 {
			t.Fatal("the time is", duration)
		}
		if size, err := units.ParseSize(s); err == nil && size < 0 {
			t.Fatal("the size is", size)
		}
		if amount, err := units.ParseAmount(s); err == nil && (amount < 0 || math.IsNaN(amount)) {
			t.Fatal("the amount is", amount)
		}
		if warning, err := spec.ParseWarning(s); err == nil && warning.Lead < 0 {
			t.Fatal("the warning is", warning)
		}
	})
}

func FuzzArray(f *testing.F) {
	size := func(array []*pb.IndexRange) uint32 {
		return spec.NewLayout(&pb.JobSpec{Groups: []*pb.Group{{Array: array}}}).Size()
	}
	addSeeds(f, "1-1000", "0-1000:10,5000%8", "3,1-9:2")
	f.Fuzz(func(t *testing.T, s string) {
		array, _, err := spec.ParseArray(s)
		if err != nil {
			return
		}
		again, _, err := spec.ParseArray(spec.FormatArray(array))
		if err != nil || size(again) != size(array) {
			t.Fatal(array, again, err)
		}
	})
}

func FuzzTransfer(f *testing.F) {
	addSeeds(f, "a", `a\:b:c/`)
	f.Fuzz(func(t *testing.T, s string) {
		transfer, err := spec.ParseTransfer(s)
		if err != nil {
			return
		}
		again, err := spec.ParseTransfer(spec.FormatTransfer(transfer))
		if err != nil || !proto.Equal(again, transfer) {
			t.Fatal(transfer, again, err)
		}
	})
}

func FuzzScript(f *testing.F) {
	addSeeds(f, `echo {} "{name}" '{index}' $(({job} + 1)) \{name}`, "cat <<E\n{name}\nE\n`{}`")
	f.Fuzz(func(t *testing.T, s string) {
		var rules remap.Rules
		if err := rules.Add("/old=/new"); err != nil {
			t.Fatal(err)
		}
		if !strings.Contains(s, "/old") && rules.Shell(s) != s {
			t.Fatal("a rule that does not match has changed it to", rules.Shell(s))
		}
		placeholder.Program(s)
		names := placeholder.NewNames(true, []string{"name"}, nil)
		use := &placeholder.Use{Names: names, IsSet: func(string) bool { return false }}
		_ = use.AddScript(s)
		_ = use.AddWords(strings.Fields(s))
		if pattern, err := names.Parse(s); err == nil {
			pattern.Fill(placeholder.Values{Row: [][]byte{[]byte("item"), []byte("cell")}})
			_, _ = pattern.Script()
		}
	})
}

func FuzzJobFile(f *testing.F) {
	examples, _ := filepath.Glob("../../examples/*.toml")
	for _, example := range examples {
		content, _ := os.ReadFile(example)
		f.Add(string(content))
	}
	f.Fuzz(func(t *testing.T, s string) {
		input := jobinput.Input{File: "job.toml", Files: map[string][]byte{"job.toml": []byte(s)}}
		input.ReadItems = func(_ string, entry *pb.Group) error {
			entry.Items = &pb.Items{Rows: [][]byte{spec.PackRow("item", nil)}}
			return nil
		}
		if job, err := input.Job(); err == nil {
			if _, err := proto.Marshal(job); err != nil {
				t.Fatal("what was read cannot be submitted:", err)
			}
		}
	})
}

// Words are separated by |. These must only not panic or hang.
func FuzzCommandLines(f *testing.F) {
	addSeeds(f,
		"-w|2|-s|1|-Cw|0.5|--|train|{ps_hosts}",
		"-g|gpu|-peaceful|-const|a == 1",
		"startup|dir",
		"--master|zk://a:1/m|--volume=/a:/b:ro",
		"-i|key|me@host",
		"--image=x|--namespace|n",
		"-l|select=1:ncpus=4")
	f.Fuzz(func(_ *testing.T, s string) {
		words := strings.Split(s, "|")
		_, _ = tfrun.Parse(words)
		_, _ = glideinoff.Parse(words)
		_, _ = smcluster.Parse(words)
		for _, name := range systems.Names() {
			pool := &pb.PoolSpec{
				Name: "p", System: name, Nodes: 1, MaxPilots: 1, TimeLimit: 1e12, Idle: 1e9,
				Resources: &pb.Resources{MilliCpus: 1000}, NativeArguments: text.Bytes(words),
			}
			if system, _, err := systems.CheckPool(pool); err == nil {
				system.Preview(batch.Launch{Pool: pool})
			}
		}
	})
}

func FuzzOutputLog(f *testing.F) {
	var log output.Buffer
	log.Position = output.Start
	first := log.Append(output.Block{Job: 1, Data: []byte("one")})
	log.Append(output.Block{Job: 1, Previous: first, Data: []byte("two")})
	f.Add(string(log.Data))
	f.Fuzz(func(t *testing.T, s string) {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, "0000000000000001-000001.out"), []byte(s), 0o600); err != nil {
			t.Fatal(err)
		}
		reader := output.NewReader(dir, output.Start+int64(len(s)))
		defer reader.Close()
		blocks, _, _ := reader.Scan(output.Start, func(output.Block) bool { return true })
		for _, block := range blocks {
			if !bytes.Contains([]byte(s), block.Data) {
				t.Fatal(block)
			}
		}
	})
}
