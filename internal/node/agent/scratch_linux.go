package agent

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"github.com/muster-hpc/muster/internal/transport/stage"
)

// scratch is the agent's private folder on the node. It is made when first needed, and its path goes into a note, so
// that the guardian can clear it away if the agent cannot.
type scratch struct {
	note *os.File

	// mutex is for launches.
	mutex  sync.Mutex
	root   string
	serial int
}

// newPath returns a name in the folder that has not been used.
func (s *scratch) newPath() (string, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	// Sites delete old files from their temporary folders, so the root may have to be made again.
	if _, err := os.Stat(s.root); err != nil {
		if err := s.makeRoot(); err != nil {
			return "", fmt.Errorf("cannot make a temporary folder on the node: %w", err)
		}
	}
	s.serial++
	return filepath.Join(s.root, strconv.Itoa(s.serial)), nil
}

func (s *scratch) makeRoot() error {
	root, err := os.MkdirTemp("", "muster-")
	if err != nil {
		return err
	}
	s.root, err = filepath.Abs(root)
	if err != nil {
		return err
	}
	_, _ = s.note.WriteAt([]byte(s.root+"\x00"), 0)
	return nil
}

func (s *scratch) newFolder() (string, error) {
	path, err := s.newPath()
	if err != nil {
		return "", err
	}
	return path, os.Mkdir(path, 0o700)
}

// clearScratch removes the containers and the folder that a note leads to. No supervisor may be running.
func clearScratch(note *os.File) {
	written, _ := io.ReadAll(io.NewSectionReader(note, 0, 1<<16))
	root, _, complete := strings.Cut(string(written), "\x00")
	if !complete {
		return
	}
	entries, _ := os.ReadDir(root)
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == removalSuffix {
			runStoredRemoval(filepath.Join(root, entry.Name()))
		}
	}
	stage.Remove(root)
}
