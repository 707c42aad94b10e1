package stage

import (
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/model/pb"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func entry(path string, folder bool, link string) *pb.Piece {
	return &pb.Piece{Kind: &pb.Piece_Entry{Entry: &pb.Entry{Path: []byte(path), Folder: folder, Link: []byte(link), Permissions: 0o755}}}
}

func TestABadStreamLeavesNothing(t *testing.T) {
	root, data := entry(".", true, ""), &pb.Piece{Kind: &pb.Piece_Data{Data: []byte("x")}}
	for name, c := range map[string]struct {
		pieces []*pb.Piece
		want   string
	}{
		"wrong sum":      {[]*pb.Piece{entry(".", false, ""), data, {Kind: &pb.Piece_End{End: []byte("sum")}}}, "checksum"},
		"cut short":      {[]*pb.Piece{entry(".", false, ""), data}, ErrBroken.Error()},
		"parent":         {[]*pb.Piece{root, entry("../x", false, "")}, "leads out"},
		"absolute":       {[]*pb.Piece{root, entry("/x", false, "")}, "leads out"},
		"link out":       {[]*pb.Piece{root, entry("x", false, "../y")}, "leads out"},
		"root link":      {[]*pb.Piece{entry(".", false, "y")}, "leads out"},
		"link via link":  {[]*pb.Piece{root, entry("a", false, "."), entry("b", false, "a/..")}, "leads out"},
		"through a link": {[]*pb.Piece{root, entry("a", false, "."), entry("a/up", false, "..")}, "does not follow its folder"},
		"stray data":     {[]*pb.Piece{root, data}, "no file"},
	} {
		t.Run(name, func(t *testing.T) {
			folder := t.TempDir()
			near, far := net.Pipe()
			receiver, sender := NewLine(near), NewLine(far)
			defer receiver.Close()
			go func() {
				defer sender.Close()
				for _, piece := range c.pieces {
					_ = sender.send(piece)
				}
			}()
			draft, err := NewDraft(filepath.Join(folder, "deep", "target"), true)
			check(t, err)
			if err := receiver.Receive(draft); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want %q", err, c.want)
			}
			draft.Discard()
			if left, _ := os.ReadDir(folder); len(left) > 0 {
				t.Errorf("%v is left", left)
			}
		})
	}
}

func TestALoopOfLinksIsRefused(t *testing.T) {
	folder := t.TempDir()
	check(t, os.Symlink(folder, filepath.Join(folder, "again")))
	if _, err := (Tree{Path: folder}).Version(); err == nil || !strings.Contains(err.Error(), "again: a link leads back") {
		t.Errorf("got %v", err)
	}
}

func TestTheCacheShedsWhatIsUsedLeastAndFetchesWhatHasVanished(t *testing.T) {
	cache, fetches := &Cache{Folder: t.TempDir()}, 0
	hold := func(version string) *Kept {
		k := cache.Hold([]byte(version))
		check(t, cache.Fill(t.Context(), k, func(path string) (int64, error) {
			fetches++
			return 100, os.WriteFile(path, nil, 0o600)
		}))
		return k
	}
	held := hold("held")
	for _, version := range []string{"shared", "shared", "once"} {
		cache.Release(hold(version))
	}
	if shed := cache.shed(800); len(shed) != 1 || shed[0].version != "once" || fetches != 3 {
		t.Errorf("shed %v after %d fetches", shed, fetches)
	}
	if shed := cache.shed(0); len(shed) != 1 || shed[0].version != "shared" {
		t.Errorf("shed %v", shed)
	}
	check(t, os.Remove(held.Path))
	hold("held")
	if _, err := os.Stat(held.Path); errors.Is(err, os.ErrNotExist) || fetches != 4 {
		t.Errorf("%v after %d fetches", err, fetches)
	}
}
