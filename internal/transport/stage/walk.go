// Package stage carries a file or a folder over a connection, and puts it in place whole or not at all.
package stage

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/model/pb"
)

// draftPrefix starts the name of what has yet to be put in place.
const draftPrefix = ".muster-staging-"

// A Tree is a file or a folder. Links that lead to another place in it stay links, and others are followed.
type Tree struct {
	Path string
	// Fence, if set, is a folder that no link may lead out of.
	Fence string
}

// A visitor gets each entry, parents first, with the path to read it at.
type visitor func(entry *pb.Entry, path string, info fs.FileInfo) error

type walker struct {
	fence string
	visit visitor
	// open are the folders that lead to the present entry.
	open []fs.FileInfo
}

func (t Tree) walk(visit visitor) (err error) {
	w := walker{visit: visit}
	if t.Fence != "" {
		if w.fence, err = filepath.EvalSymlinks(t.Fence); err != nil {
			return err
		}
	}
	return w.follow(t.Path, ".")
}

func (w *walker) follow(path, name string) error {
	resolved, err := filepath.EvalSymlinks(path)
	if err != nil {
		return errorAt(name, err)
	}
	inside, _ := filepath.Rel(w.fence, resolved)
	if w.fence != "" && !filepath.IsLocal(inside) {
		return errorAt(name, fmt.Errorf("a link leads out of the sandbox, to %s", resolved))
	}
	return w.enter(resolved, name, ".")
}

// enter takes an entry's name in the tree, and its name below the last link that was followed.
func (w *walker) enter(path, name, below string) error {
	info, err := os.Lstat(path)
	if err != nil {
		return errorAt(name, err)
	}
	entry := &pb.Entry{
		Path:        []byte(name),
		Permissions: uint32(info.Mode().Perm()),
		Folder:      info.IsDir(),
		Modified:    info.ModTime().UnixNano(),
	}
	switch {
	case info.Mode()&fs.ModeSymlink != 0:
		link, _ := os.Readlink(path)
		if !staysInside(below, link) {
			return w.follow(path, name)
		}
		entry.Link = []byte(link)
	case info.IsDir():
		return w.descend(entry, path, below, info)
	case !info.Mode().IsRegular():
		return errorAt(name, errors.New("it is neither a file nor a folder"))
	}
	return w.visit(entry, path, info)
}

func (w *walker) descend(entry *pb.Entry, path, below string, info fs.FileInfo) error {
	name := string(entry.Path)
	if slices.ContainsFunc(w.open, func(parent fs.FileInfo) bool { return os.SameFile(parent, info) }) {
		return errorAt(name, errors.New("a link leads back to a folder that holds it"))
	}
	children, err := os.ReadDir(path)
	if err != nil {
		return errorAt(name, err)
	}
	w.open = append(w.open, info)
	defer func() { w.open = w.open[:len(w.open)-1] }()
	if err := w.visit(entry, path, info); err != nil {
		return err
	}
	for _, child := range children {
		own := child.Name()
		if strings.HasPrefix(own, draftPrefix) {
			continue
		}
		if err := w.enter(filepath.Join(path, own), filepath.Join(name, own), filepath.Join(below, own)); err != nil {
			return err
		}
	}
	return nil
}

// staysInside reports whether the link of that name leads to a place in its tree. It wants a clean link, since ".."
// after a name could pass through another link.
func staysInside(name, link string) bool {
	if name == "." || filepath.IsAbs(link) {
		return false
	}
	clean := filepath.Clean(link)
	isClean := link == clean || link == "./"+clean || link == clean+"/"
	return isClean && filepath.IsLocal(filepath.Join(filepath.Dir(name), link))
}

// errorAt words an error by the entry's name in its tree. The caller names the tree.
func errorAt(name string, err error) error {
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathError.Err
	}
	if err == nil || name == "." {
		return err
	}
	return fmt.Errorf("%s: %w", name, err)
}

// Version changes when the tree does. It reads no file.
func (t Tree) Version() ([]byte, error) {
	sum := sha256.New()
	err := t.walk(func(entry *pb.Entry, path string, info fs.FileInfo) error {
		_, _ = fmt.Fprintf(sum, "%q %q %o\n", entry.Path, path, entry.Permissions)
		if !entry.Folder {
			inode, changed := identity(info)
			_, _ = fmt.Fprintln(sum, info.Size(), entry.Modified, inode, changed)
		}
		return nil
	})
	return sum.Sum(nil), err
}
