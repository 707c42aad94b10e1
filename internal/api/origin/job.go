package origin

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/muster-hpc/muster/internal/base/disk"
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// Complete gives a job this process's folder and umask, and its variables unless the job has its own. It then checks
// the job's form.
func Complete(job *pb.JobSpec) error {
	folder, err := os.Getwd()
	if err != nil {
		return fmt.Errorf("tasks run in the current folder, which cannot be read: %w", err)
	}
	job.Directory = []byte(filepath.Clean(folder))
	job.Umask = new(uint32(disk.Umask()))
	if job.Environment == nil {
		job.Environment = text.Bytes(os.Environ())
	}
	return spec.Check(job)
}

// EnclosingJob returns the job of the task that this process is part of, or 0.
func EnclosingJob() uint32 {
	number, _ := strconv.ParseUint(os.Getenv("MUSTER_JOB"), 10, 32)
	return uint32(number)
}
