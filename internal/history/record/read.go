package record

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/tomlfile"
)

// IsIn reports whether a folder holds a record of muster's, or what is left of one.
func IsIn(dir string) bool {
	return slices.ContainsFunc([]string{ManifestFile, attemptsFile}, func(name string) bool {
		_, err := os.Lstat(filepath.Join(dir, name))
		return err == nil
	})
}

// A reader fills a Record from its files.
type reader struct {
	*Record
	files fs.FS
	// dir is only for messages.
	dir      string
	manifest tomlfile.File
	// environment is shared by all jobs that inherit it.
	environment [][]byte
	format      int
	// lastJob is the highest id of a job.
	lastJob int
}

// Read reads a record. A fault in it is a *text.LineError.
func Read(dir string) (*Record, error) { return readFrom(os.DirFS(dir), dir) }

func readFrom(files fs.FS, dir string) (*Record, error) {
	r := &reader{Record: &Record{}, files: files, dir: dir, environment: text.Bytes(os.Environ())}
	m, err := r.readManifest()
	if err != nil {
		return nil, err
	}
	if err := r.addEntries(m); err != nil {
		return nil, err
	}
	if err := r.checkOrder(); err != nil {
		return nil, err
	}
	if err := r.readAttemptsFile(m.Attempts); err != nil {
		return nil, err
	}
	return r.Record, nil
}

// readAttemptsFile refuses a file with fewer rows than the manifest has promised.
func (r *reader) readAttemptsFile(promised int) error {
	name, data, err := r.read(attemptsFile)
	// A record that was written by hand has no outcomes.
	if errors.Is(err, fs.ErrNotExist) && promised == 0 {
		return nil
	}
	if err != nil {
		return err
	}
	rows, err := r.readAttempts(name, data)
	if err != nil {
		return err
	}
	if rows < promised {
		err := fmt.Errorf("%s has %s, not %s: it is cut short, or else correct this number",
			name, text.Count(rows, "attempt"), text.Number(promised))
		return r.manifest.ErrorAt("", 0, "attempts", err)
	}
	return nil
}

func (r *reader) checkOrder() error {
	ordered := r.InOrder()
	if len(ordered) == len(r.Jobs) {
		return nil
	}
	stuck := slices.IndexFunc(r.Jobs, func(job *Job) bool { return !slices.Contains(ordered, job) })
	err := errors.New("after: the job would wait for itself, or for jobs that wait for each other")
	return r.manifest.ErrorAt("job", stuck, "after", err)
}

// read returns a file of the record, and the name that messages show for it.
func (r *reader) read(name string) (shown string, data []byte, err error) {
	shown = filepath.Join(r.dir, name)
	data, err = fs.ReadFile(r.files, path.Clean(name))
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathError.Err
		if !filepath.IsLocal(name) {
			err = errors.New("it lies outside the record")
		}
	}
	if err != nil {
		return shown, nil, &text.LineError{File: shown, Err: err}
	}
	return shown, data, nil
}
