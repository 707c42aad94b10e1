package mesos

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"

	"github.com/muster-hpc/muster/internal/batch"
)

// A record is a file beside a pilot's log: its framework's id, then each update that was acknowledged. Mesos forgets a
// task once its end is acknowledged, so without this a later server could not tell it from one still to be launched.
// It is "" for a pilot that no later server will see.
type record string

func recordOf(files batch.Files, tag string) record {
	if files.Log == "" {
		return ""
	}
	return record(filepath.Join(filepath.Dir(files.Log), tag+".mesos"))
}

func (r record) start(framework string) error { return r.write(os.O_CREATE|os.O_TRUNC, id{framework}) }

func (r record) add(update status) error { return r.write(os.O_APPEND, update) }

func (r record) write(flags int, entry any) error {
	if r == "" {
		return nil
	}
	file, err := os.OpenFile(string(r), os.O_WRONLY|flags, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(file).Encode(entry), file.Close())
}

// read returns "" if there is no record.
func (r record) read() (framework string, updates []status) {
	data, _ := os.ReadFile(string(r))
	first, rest, _ := bytes.Cut(data, []byte("\n"))
	var head id
	_ = json.Unmarshal(first, &head)
	for line := range bytes.Lines(rest) {
		var update status
		if err := json.Unmarshal(line, &update); err == nil {
			updates = append(updates, update)
		}
	}
	return head.Value, updates
}

func (r record) remove() { _ = os.Remove(string(r)) }
