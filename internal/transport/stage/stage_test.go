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

func entryPiece(entry *pb.Entry) *pb.Piece {
	entry.Permissions = 0o755
	return &pb.Piece{Kind: &pb.Piece_Entry{Entry: entry}}
}

func filePiece(path string) *pb.Piece { return entryPiece(&pb.Entry{Path: []byte(path)}) }

func linkPiece(path, target string) *pb.Piece {
	return entryPiece(&pb.Entry{Path: []byte(path), Link: []byte(target)})
}

func TestABadStreamLeavesNothing(t *testing.T) {
	root := entryPiece(&pb.Entry{Path: []byte("."), Folder: true})
	data := &pb.Piece{Kind: &pb.Piece_Data{Data: []byte("x")}}
	for name, c := range map[string]struct {
		pieces []*pb.Piece
		want   string
	}{
		"wrong sum":      {[]*pb.Piece{filePiece("."), data, {Kind: &pb.Piece_End{End: []byte("sum")}}}, "checksum"},
		"cut short":      {[]*pb.Piece{filePiece("."), data}, ErrBroken.Error()},
		"parent":         {[]*pb.Piece{root, filePiece("../x")}, "leads out"},
		"absolute":       {[]*pb.Piece{root, filePiece("/x")}, "leads out"},
		"link out":       {[]*pb.Piece{root, linkPiece("x", "../y")}, "leads out"},
		"root link":      {[]*pb.Piece{linkPiece(".", "y")}, "leads out"},
		"link via link":  {[]*pb.Piece{root, linkPiece("a", "."), linkPiece("b", "a/..")}, "leads out"},
		"through a link": {[]*pb.Piece{root, linkPiece("a", "."), linkPiece("a/up", "..")}, "does not follow its folder"},
		"stray data":     {[]*pb.Piece{root, data}, "no file"},
	} {
		t.Run(name, func(t *testing.T) {
			folder := t.TempDir()
			near, far := net.Pipe()
			receiver, sender := NewConn(near), NewConn(far)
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

func TestTheCacheDropsWhatIsUsedLeastAndFetchesWhatHasVanished(t *testing.T) {
	cache := &Cache{Folder: t.TempDir()}
	fetches := 0
	hold := func(version string) *CacheEntry {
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
	if fetches != 3 {
		t.Errorf("three versions took %d fetches", fetches)
	}
	if dropped := cache.dropOverBudget(800); len(dropped) != 1 || dropped[0].version != "once" {
		t.Errorf("with little room it dropped %v", dropped)
	}
	if dropped := cache.dropOverBudget(0); len(dropped) != 1 || dropped[0].version != "shared" {
		t.Errorf("with no room it dropped %v", dropped)
	}
	check(t, os.Remove(held.Path))
	hold("held")
	if _, err := os.Stat(held.Path); errors.Is(err, os.ErrNotExist) || fetches != 4 {
		t.Errorf("%v after %d fetches", err, fetches)
	}
}
