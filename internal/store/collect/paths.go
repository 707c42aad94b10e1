package collect

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// A resolver finds the files of a job's attempts, and gives one name to a file that has several through links.
type resolver struct {
	files     *spec.CollectedFiles
	realPaths map[string]string
}

func newResolver(id uint32, job *pb.JobSpec) *resolver {
	return &resolver{files: spec.NewCollectedFiles(id, job), realPaths: map[string]string{}}
}

func (r *resolver) filesOf(attempt Attempt) []spec.CollectedFile {
	files := r.files.Of(attempt.Slot, attempt.Number, attempt.Parts)
	for i, file := range files {
		if r.realPaths[file.Path] == "" {
			r.realPaths[file.Path] = realPath(file.Path)
		}
		files[i].Path = r.realPaths[file.Path]
	}
	return files
}

// realPath follows the links in as much of a path as exists.
func realPath(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	parent := filepath.Dir(path)
	if parent == path {
		return path
	}
	return filepath.Join(realPath(parent), filepath.Base(path))
}

// CheckPlaces refuses a job whose first collected files cannot be written, before any task has spent its time.
func CheckPlaces(job *pb.JobSpec) error {
	for _, path := range spec.FirstFiles(0, job, (*pb.Redirect).GetCollected) {
		if err := checkWritable(path); err != nil {
			return fmt.Errorf("the server writes %s, which tasks share, and cannot: %w", path, err)
		}
	}
	return nil
}

// checkWritable looks at the file or, if there is none, at the nearest folder above it that exists.
func checkWritable(path string) error {
	nearest := path
	info, err := os.Stat(nearest)
	for errors.Is(err, fs.ErrNotExist) {
		nearest = filepath.Dir(nearest)
		info, err = os.Stat(nearest)
	}
	if err != nil {
		return err
	}
	if nearest == path && !info.Mode().IsRegular() {
		return errors.New("it is not a plain file")
	}
	return unix.Access(nearest, unix.W_OK)
}
