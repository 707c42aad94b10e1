package agent

import (
	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
	"github.com/muster-hpc/muster/internal/node/taskenv"
)

// jobContext is what all of a job's tasks share on this node.
type jobContext struct {
	id        uint32
	env       *taskenv.Base
	directory string
	// lacksFolder gives each task a sandbox, as the node does not have the job's folder.
	lacksFolder bool
	umask       int
	// limitsFailures is set if a failure may end the job. After one, its queued tasks go back to the server.
	limitsFailures bool
	programs       *programCache
}

func (a *agent) newJobContext(sent *pb.JobContext) *jobContext {
	if !sent.SameEnvironment {
		a.lastEnvironment = a.site.Base(text.Strings(sent.Environment))
	}
	return a.jobContextWith(sent, a.lastEnvironment)
}

func (a *agent) jobContextWith(sent *pb.JobContext, env *taskenv.Base) *jobContext {
	job := &jobContext{
		id:             sent.Job,
		env:            env,
		directory:      string(sent.Directory),
		umask:          a.umask,
		limitsFailures: sent.LimitsFailures,
		programs:       newProgramCache(),
	}
	if a.config.InPool {
		job.env = env.SubmittedFrom(job.directory)
	}
	if sent.Umask != nil {
		job.umask = int(*sent.Umask)
	}
	if a.lacksFolder(job.directory) {
		job.directory = a.config.Sandbox
		job.lacksFolder = true
	}
	return job
}

// lacksFolder is also true of a folder that an image only happens to have, such as /tmp, and that goes with the pilot.
func (a *agent) lacksFolder(folder string) bool {
	if !a.config.Apart && !a.config.InImage {
		return false
	}
	var own, root unix.Stat_t
	if checkFolder(folder) != nil || unix.Stat(folder, &own) != nil {
		return true
	}
	isPartOfRoot := unix.Stat("/", &root) == nil && own.Dev == root.Dev
	return a.config.Apart && a.config.InImage && isPartOfRoot
}

func (j *jobContext) needsSandbox(task *pb.Template) bool {
	return j.lacksFolder || spec.HasSandbox(task)
}
