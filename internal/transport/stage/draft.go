package stage

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/base/disk"
	"github.com/muster-hpc/muster/internal/model/pb"
)

const treeName = "tree"

// A Draft is a tree that is being written near its place, under a hidden name.
type Draft struct {
	// Size is about what it takes on disk.
	Size int64
	// Umask is for the folders above its place, on top of this process's own.
	Umask   fs.FileMode
	holder  string
	root    *os.Root
	durable bool
	file    *os.File
	entry   *pb.Entry
	// folders get their permissions last, as those may forbid writing.
	folders []*pb.Entry
	files   []string
	// kept has the folders that were at its place already.
	kept map[string]bool
}

// NewDraft makes one that can be renamed to a path. A durable one survives a crash of the host once it is published.
func NewDraft(near string, durable bool) (*Draft, error) {
	folder := filepath.Clean(near)
	for !isFolder(folder) && folder != filepath.Dir(folder) {
		folder = filepath.Dir(folder)
	}
	holder, err := os.MkdirTemp(folder, draftPrefix)
	if err != nil {
		return nil, fmt.Errorf("cannot write in %s: %w", folder, about(".", err))
	}
	d := &Draft{holder: holder, durable: durable}
	if d.root, err = os.OpenRoot(holder); err != nil {
		return nil, errors.Join(err, os.Remove(holder))
	}
	return d, nil
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// Discard removes what has not been published.
func (d *Draft) Discard() {
	if d.file != nil {
		_ = d.file.Close()
	}
	_ = d.root.Close()
	Remove(d.holder)
}

func (d *Draft) add(entry *pb.Entry) (err error) {
	const block = 4 << 10
	if err := d.closeFile(); err != nil {
		return err
	}
	name := string(entry.Path)
	inTree := filepath.Join(treeName, name)
	switch d.entry, d.Size = entry, d.Size+block; {
	case !filepath.IsLocal(name) || len(entry.Link) > 0 && !staysInside(name, string(entry.Link)):
		err = errors.New("it leads out of its folder")
	case name != "." && !d.isOwnFolder(filepath.Dir(name)):
		err = errors.New("it does not follow its folder")
	case entry.Folder:
		err, d.folders = d.root.Mkdir(inTree, 0o700), append(d.folders, entry)
	case len(entry.Link) > 0:
		err, d.files = d.root.Symlink(string(entry.Link), inTree), append(d.files, name)
	default:
		d.files = append(d.files, name)
		d.file, err = d.root.OpenFile(inTree, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	}
	return about(name, err)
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
	return about(string(d.entry.Path), err)
}

func (d *Draft) closeFile() (err error) {
	file := d.file
	if file == nil {
		return nil
	}
	d.file, err = nil, describeAs(filepath.Join(d.holder, treeName, string(d.entry.Path)), d.entry)
	if d.durable {
		err = cmp.Or(err, file.Sync())
	}
	return about(string(d.entry.Path), cmp.Or(err, file.Close()))
}

func describeAs(path string, entry *pb.Entry) error {
	return cmp.Or(os.Chtimes(path, time.Time{}, time.Unix(0, entry.Modified)), os.Chmod(path, fs.FileMode(entry.Permissions).Perm()))
}

// Copy fills the draft from a tree on this host.
func (d *Draft) Copy(t Tree) error {
	err := t.walk(func(entry *pb.Entry, path string, _ fs.FileInfo) error {
		if err := d.add(entry); err != nil || d.file == nil {
			return err
		}
		source, err := os.Open(path)
		if err == nil {
			_, err = io.Copy(d.file, source)
			_ = source.Close()
		}
		return about(string(entry.Path), err)
	})
	return cmp.Or(err, d.closeFile())
}

// Place returns where the draft goes. As with cp, a file that is sent to a folder goes into it, by its own name.
func (d *Draft) Place(target, name string) (string, error) {
	if len(d.folders) == 0 && isFolder(target) {
		target = filepath.Join(target, name)
	}
	return target, obstacle(filepath.Join(d.holder, treeName), target)
}

// obstacle finds a file in a folder's way, or a folder in a file's.
func obstacle(draft, target string) error {
	info, err := os.Lstat(draft)
	if _, missing := os.Lstat(target); err != nil || errors.Is(missing, fs.ErrNotExist) {
		return err
	} else if missing != nil {
		return missing
	}
	switch {
	case info.IsDir() && !isFolder(target):
		return fmt.Errorf("the file %s is in a folder's way", target)
	case !info.IsDir() && isFolder(target) && info.Mode().IsRegular():
		return fmt.Errorf("the folder %s is in a file's way", target)
	case !info.IsDir():
		return nil
	}
	children, err := os.ReadDir(draft)
	for _, child := range children {
		err = cmp.Or(err, obstacle(filepath.Join(draft, child.Name()), filepath.Join(target, child.Name())))
	}
	return err
}

// Publish renames the draft to its Place. If that is a folder already, it gets the draft's entries and keeps its others.
func (d *Draft) Publish(place string) error {
	if err := d.Move(place); err != nil {
		return err
	}
	return d.Settle(place)
}

// Move is the first step of Publish, after which the files are there.
func (d *Draft) Move(place string) error {
	if err := os.MkdirAll(filepath.Dir(place), 0o777&^d.Umask); err != nil {
		return err
	}
	d.kept = map[string]bool{}
	return d.move(".", place)
}

// Settle is the second, which sees to the folders.
func (d *Draft) Settle(place string) (err error) {
	for _, folder := range slices.Backward(d.folders) {
		path := filepath.Join(place, string(folder.Path))
		if d.durable {
			err = cmp.Or(err, disk.Sync(path))
		}
		if err == nil && !d.kept[string(folder.Path)] {
			err = describeAs(path, folder)
		}
	}
	if d.durable {
		err = cmp.Or(err, disk.Sync(filepath.Dir(place)))
	}
	return err
}

func (d *Draft) move(name, target string) error {
	draft := filepath.Join(d.holder, treeName, name)
	err := os.Rename(draft, target)
	// Trying first, and looking after, suits tasks that bring the same folder at once.
	if err == nil || !isFolder(target) {
		return err
	}
	children, err := os.ReadDir(draft)
	d.kept[name] = true
	for _, child := range children {
		err = cmp.Or(err, d.move(filepath.Join(name, child.Name()), filepath.Join(target, child.Name())))
	}
	return err
}

// Remove removes a tree, even if its folders forbid writing.
func Remove(path string) {
	if os.RemoveAll(path) == nil {
		return
	}
	_ = filepath.WalkDir(path, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	_ = os.RemoveAll(path)
}

// Under puts a relative path below a folder. It does not clean the result: ".." after a symbolic link must mean what
// it means to the kernel.
func Under(folder, path string) string {
	if strings.HasPrefix(path, "/") {
		return path
	}
	return folder + "/" + path
}
