package batch

// limitPhrases are in the refusal of a job from a user who has as many as the site allows.
var limitPhrases = []string{
	// Slurm
	"MaxSubmitJob", "GrpSubmitJobsLimit",
	// PBS
	"would exceed", "Maximum number of jobs",
	// Grid Engine
	"jobs are allowed per",
	// LSF
	"Pending job threshold reached",
	// HTCondor
	"MAX_JOBS_PER_OWNER", "MAX_JOBS_SUBMITTED",
}

// IsAtLimit reports whether a Submit has failed only because of the user's other jobs.
func IsAtLimit(err error) bool { return FailedWith(err, limitPhrases...) }
