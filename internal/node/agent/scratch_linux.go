package agent

import (
	"bytes"
	"context"
	"encoding/gob"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/muster-hpc/muster/internal/transport/stage"
)

const (
	removalSuffix = ".removal"
	// removalTime bounds a container runtime's command to remove a container.
	removalTime = 20 * time.Second
)

// scratch is the agent's private folder on the node. It is made when first needed, and its path goes into a note, so
// that the guardian can clear it away if the agent cannot.
type scratch struct {
	note   *os.File
	root   string
	serial int
}

// path returns a name that has not been used.
func (s *scratch) path() (string, error) {
	// Sites delete old files from their temporary folders.
	if _, err := os.Stat(s.root); err != nil {
		root, err := os.MkdirTemp("", "muster-")
		if err == nil {
			s.root, err = filepath.Abs(root)
		}
		if err != nil {
			return "", fmt.Errorf("cannot make a temporary folder on the node: %w", err)
		}
		_, _ = s.note.WriteAt([]byte(s.root+"\x00"), 0)
	}
	s.serial++
	return filepath.Join(s.root, fmt.Sprint(s.serial)), nil
}

func (s *scratch) folder() (string, error) {
	path, err := s.path()
	if err == nil {
		err = os.Mkdir(path, 0o700)
	}
	return path, err
}

// A removal is the command that ends a container.
type removal struct {
	Args, Env []string
	file      string
}

func store(path string, value any) error {
	var data bytes.Buffer
	if err := gob.NewEncoder(&data).Encode(value); err != nil {
		return err
	}
	if err := os.WriteFile(path+".new", data.Bytes(), 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

func load(path string, value any) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return gob.NewDecoder(bytes.NewReader(data)).Decode(value)
}

// clearScratch removes the containers and the folder that a note leads to. No supervisor may be running.
func clearScratch(note *os.File) {
	written, _ := io.ReadAll(io.NewSectionReader(note, 0, 1<<16))
	root, _, whole := bytes.Cut(written, []byte{0})
	if !whole {
		return
	}
	entries, _ := os.ReadDir(string(root))
	for _, entry := range entries {
		var r removal
		if filepath.Ext(entry.Name()) == removalSuffix && load(filepath.Join(string(root), entry.Name()), &r) == nil {
			ctx, cancel := context.WithTimeout(context.Background(), removalTime)
			command := exec.CommandContext(ctx, r.Args[0], r.Args[1:]...)
			command.Env = r.Env
			_ = command.Run()
			cancel()
		}
	}
	stage.Remove(string(root))
}
