package stage

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/base/disk"
	"github.com/muster-hpc/muster/internal/model/pb"
)

const treeName = "tree"

// A Draft is a tree that is being written near its place, under a hidden name.
type Draft struct {
	// Size is errorAt what it takes on disk.
	Size int64
	// Umask is for the folders above its place, on top of this process's own.
	Umask fs.FileMode
	// holder is the hidden folder. The tree is in it under treeName.
	holder  string
	root    *os.Root
	durable bool
	// entry is the last one that was added, and file is open while that is a file.
	entry *pb.Entry
	file  *os.File
	// folders get their permissions last, as those may forbid writing.
	folders []*pb.Entry
	files   []string
	// merged has the folders that were at its place already.
	merged map[string]bool
}

// NewDraft makes one that can be renamed to a path. A durable one survives a crash of the host once it is published.
func NewDraft(near string, durable bool) (*Draft, error) {
	folder := filepath.Clean(near)
	for !isFolder(folder) && folder != filepath.Dir(folder) {
		folder = filepath.Dir(folder)
	}
	holder, err := os.MkdirTemp(folder, draftPrefix)
	if err != nil {
		return nil, fmt.Errorf("cannot write in %s: %w", folder, errorAt(".", err))
	}
	d := &Draft{holder: holder, durable: durable}
	if d.root, err = os.OpenRoot(holder); err != nil {
		return nil, errors.Join(err, os.Remove(holder))
	}
	return d, nil
}

// Discard removes what has not been published.
func (d *Draft) Discard() {
	if d.file != nil {
		_ = d.file.Close()
	}
	_ = d.root.Close()
	Remove(d.holder)
}

// path returns where an entry of the draft lies.
func (d *Draft) path(name string) string { return filepath.Join(d.holder, treeName, name) }

func (d *Draft) add(entry *pb.Entry) error {
	const blockBytes = 4 << 10
	if err := d.closeFile(); err != nil {
		return err
	}
	d.entry = entry
	d.Size += blockBytes
	return errorAt(string(entry.Path), d.create(entry))
}

func (d *Draft) create(entry *pb.Entry) (err error) {
	name := string(entry.Path)
	link := string(entry.Link)
	linksOut := link != "" && !staysInside(name, link)
	if !filepath.IsLocal(name) || linksOut {
		return errors.New("it leads out of its folder")
	}
	if name != "." && !d.isOwnFolder(filepath.Dir(name)) {
		return errors.New("it does not follow its folder")
	}
	inHolder := filepath.Join(treeName, name)
	if entry.Folder {
		d.folders = append(d.folders, entry)
		return d.root.Mkdir(inHolder, 0o700)
	}
	d.files = append(d.files, name)
	if link != "" {
		return d.root.Symlink(link, inHolder)
	}
	d.file, err = d.root.OpenFile(inHolder, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	return err
}

// isOwnFolder keeps an entry from being made through a link, where it would not lie as deep as its name says.
func (d *Draft) isOwnFolder(name string) bool {
	for _, folder := range slices.Backward(d.folders) {
		if string(folder.Path) == name {
			return true
		}
	}
	return false
}

func (d *Draft) write(data []byte) error {
	if d.file == nil {
		return errors.New("data has come with no file")
	}
	d.Size += int64(len(data))
	_, err := d.file.Write(data)
	return errorAt(string(d.entry.Path), err)
}

func (d *Draft) closeFile() error {
	file := d.file
	if file == nil {
		return nil
	}
	d.file = nil
	name := string(d.entry.Path)
	if err := d.finishFile(file); err != nil {
		_ = file.Close()
		return errorAt(name, err)
	}
	return errorAt(name, file.Close())
}

func (d *Draft) finishFile(file *os.File) error {
	if err := setAttributes(d.path(string(d.entry.Path)), d.entry); err != nil {
		return err
	}
	if d.durable {
		return file.Sync()
	}
	return nil
}

func setAttributes(path string, entry *pb.Entry) error {
	if err := os.Chtimes(path, time.Time{}, time.Unix(0, entry.Modified)); err != nil {
		return err
	}
	permissions := fs.FileMode(entry.Permissions).Perm()
	if entry.Folder {
		return disk.Chmod(path, permissions)
	}
	return os.Chmod(path, permissions)
}

// Copy fills the draft from a tree on this host.
func (d *Draft) Copy(t Tree) error {
	err := t.walk(func(entry *pb.Entry, path string, _ fs.FileInfo) error {
		if err := d.add(entry); err != nil {
			return err
		}
		if d.file == nil {
			return nil
		}
		return errorAt(string(entry.Path), copyFile(d.file, path))
	})
	if err != nil {
		return err
	}
	return d.closeFile()
}

func copyFile(to *os.File, path string) error {
	source, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }()
	_, err = io.Copy(to, source)
	return err
}
