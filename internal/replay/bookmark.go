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

	"github.com/muster-hpc/muster/internal/disk"
	"github.com/muster-hpc/muster/internal/pb"
	"github.com/muster-hpc/muster/internal/workspace"
)

// A Bookmark lets the same command take up a replay that was interrupted. It lies in the home folder until the replay ends.
type Bookmark struct {
	// Name starts the ids of its requests, by which the workspace knows the jobs that it has already.
	Name      string
	Workspace []byte
	// Cancelled has the jobs that the interruption has cancelled.
	Cancelled []int

	path string
}

// Describe writes the work, without the environment, which may differ when it is taken up again.
func (p *Plan) Describe(out io.Writer) {
	for _, b := range p.Batches {
		work, _ := proto.MarshalOptions{Deterministic: true}.Marshal(&pb.JobSpec{Name: b.Spec.Name, Directory: b.Spec.Directory, Groups: b.Spec.Groups})
		_, _ = fmt.Fprintln(out, b.Recorded.ID, b.Recorded.After, b.Recorded.Follows, len(work))
		_, _ = out.Write(work)
	}
}

// FindBookmark returns that of the replay that describe writes, or else a new one, which has no Workspace.
func FindBookmark(describe func(io.Writer), restart bool) *Bookmark {
	sum := sha256.New()
	describe(sum)
	b := &Bookmark{}
	if folder, err := workspace.UnderHome("replays"); err == nil {
		b.path = filepath.Join(folder, fmt.Sprintf("%.12x.json", sum.Sum(nil)))
	}
	if data, err := os.ReadFile(b.path); restart || err != nil || json.Unmarshal(data, b) != nil || !workspace.Dir(b.Workspace).Exists() {
		b = &Bookmark{Name: "replay-" + time.Now().Format("20060102-150405-") + strings.ToLower(rand.Text()[:6]), path: b.path}
	}
	return b
}

// Save stores it.
func (b *Bookmark) Save() error {
	data, err := json.Marshal(b)
	if err == nil {
		err = os.MkdirAll(filepath.Dir(b.path), 0o700)
	}
	if err != nil {
		return err
	}
	return disk.Replace(b.path, bytes.NewReader(data), 0o600)
}

// Remove makes the same command start anew.
func (b *Bookmark) Remove() { _ = os.Remove(b.path) }
