package standin

import "testing"

func TestCobalt(t *testing.T) {
	c := newCluster(t, "cobalt")
	c.write("job", "#!/bin/sh\n#COBALT -n 2\ncat $COBALT_NODEFILE; echo \"$1/$A/$B/$PRIVATE\"; exec sleep 600")
	c.expect("qsub job", `'time' not provided\n\[1]`)
	c.expect("qsub -t 00:04:59 job", `Walltime less than minimum.*\[1]`)
	c.expect("qsub -t 5 -q other job", `non-existent queue 'other'.*\[1]`)
	c.expect("qsub -t 5 -n 3 job", `out of realistic range.*\[1]`)

	c.expect(`qsub -t 1:30 -O out --env 'A=x:y:B=$jobid' job -z`, `^99\n\[0]`)
	c.await("cat out.output", `n01\nn02\n-z/x:y/99/\n`)
	c.expect("STANDIN_MINUTE=100ms qsub -t 5 job", `^100\n`)
	c.await("qstat", `^JobID  User .*\n=+\n 99 .* 01:30:00  2      running  n\[01-02]  \n100 .* queued   None`)
	c.expect("QSTAT_HEADER=State qstat -l --header JobID:JobName 99 7", `^JobID: 99\n    JobName : out\n\n\[0]`)
	c.expect("qdel 99 7", `^      Deleted Jobs\nJobID  User.*\n99 .*\[0]`)
	c.await("qstat 99 100", `^\[1]`)
	c.expect("cat 100.cobaltlog", `maximum execution time exceeded`)
	c.expect("qdel 99", `^\[0]`)
}
