package replay

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-hpc/muster/internal/base/disk"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/store/workspace"
)

// A Bookmark lets the same command take up a replay that was interrupted. It lies in the home folder, as JSON, until
// the replay ends.
type Bookmark struct {
	// Name starts the ids of its requests, by which the workspace knows the jobs that it has already.
	Name      string
	Workspace []byte
	// Cancelled has the jobs that the interruption has cancelled.
	Cancelled []int
	// Server is the process that the replay has started for its pools, if any.
	Server int
	// Work is the digest of what it runs.
	Work []byte

	path string
}

// Describe writes the work, without the environment, which may differ when it is taken up again.
func (p *Plan) Describe(out io.Writer) {
	for _, b := range p.Batches {
		job := &pb.JobSpec{Name: b.Spec.Name, Directory: b.Spec.Directory, Groups: b.Spec.Groups}
		work, _ := proto.MarshalOptions{Deterministic: true}.Marshal(job)
		_, _ = fmt.Fprintln(out, b.Recorded.ID, b.Recorded.After, b.Recorded.Follows, len(work))
		_, _ = out.Write(work)
	}
}

// FindBookmark returns the command's bookmark, or else a new one, which has no Workspace. describe writes the work.
// If the interrupted replay had other work, the bookmark is new, and outdated is the workspace of the old one.
func FindBookmark(command string, describe func(io.Writer), restart bool) (_ *Bookmark, outdated string) {
	digest := sha256.New()
	describe(digest)
	fresh := &Bookmark{
		Name: "replay-" + time.Now().Format("20060102-150405-") + strings.ToLower(rand.Text()[:6]),
		Work: digest.Sum(nil),
	}
	if folder, err := workspace.UnderHome("replays"); err == nil {
		fresh.path = filepath.Join(folder, fmt.Sprintf("%.12x.json", sha256.Sum256([]byte(command))))
	}
	if restart {
		return fresh, ""
	}
	stored, err := readBookmark(fresh.path)
	if err != nil || !workspace.Dir(stored.Workspace).Exists() {
		return fresh, ""
	}
	if !bytes.Equal(stored.Work, fresh.Work) {
		return fresh, string(stored.Workspace)
	}
	return stored, ""
}

func readBookmark(path string) (*Bookmark, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	b := &Bookmark{path: path}
	return b, json.Unmarshal(data, b)
}

// Save stores it.
func (b *Bookmark) Save() error {
	data, err := json.Marshal(b)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(b.path), 0o700); err != nil {
		return err
	}
	return disk.Replace(b.path, bytes.NewReader(data), 0o600)
}

// Remove makes the same command start anew.
func (b *Bookmark) Remove() { _ = os.Remove(b.path) }
