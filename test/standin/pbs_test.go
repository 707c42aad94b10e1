package standin

import "testing"

func TestPBS(t *testing.T) {
	c := newCluster(t, "pbs")
	c.expect("echo | qsub -q other", `^qsub: Unknown queue\n\[170]`)
	c.expect("echo | qsub -N a/b", `illegal -N value.*\[2]`)
	c.expect("echo | qsub -l select=1:mem=1.5gb", `Illegal attribute.*\[166]`)
	c.expect("echo | qsub -l select=1 -l ncpus=2", `cannot be used with "select"`)

	c.write("job", `#!/bin/sh
#PBS -l select=2:ncpus=4:mpiprocs=2,place=scatter -j oe
cat $PBS_NODEFILE; echo "$A/$PRIVATE/$NCPUS"
B=lost pbsdsh -n 6 -- sh -c 'echo node $PBS_NODENUM$B$PBS_NODEFILE; exit 3' >said
echo pbsdsh $?; exit 7`)
	c.expect(`qsub -v "A='x,y'" -W block=true job`, `^1\.pbs.*\[7]`)
	c.expect("cat job.o1 said", `n01\nn01\nn02\nn02\nx,y//4\nnode 1\npbsdsh 0\npbsdsh: task 0x00000000 exit status 3\n`)
	c.expect("qstat -xf 1", `job_state = F.*exec_host = n01/0\*4\+n02/0\*4.*,\n\tPBS_O_.*Exit_status = 7`)

	c.expect(`echo 'pbsdsh -n 0 -- sh -c "echo \$\$ >pid; exec sleep 600"' | qsub -N a-name-that-is-too-long`, `^2\.`)
	c.await("cat pid", `^\d+\n`)
	c.expect("qstat 1 9 2", `has finished.*Unknown Job Id 9.*\n2.pbs-headnode-01 a-name-that-is-\* .* R main.*\[153]`)
	c.expect("qstat -f -u $(id -un)", `\n2.pbs-headnode\* `)
	c.expect("qdel $(qselect -N a-name-that-is-too-long)", `^\[0]`)
	c.await("qstat 2", `\[35]`)
	c.expect("grep -s sleep /proc/$(cat pid)/cmdline", `^\[[12]]`)

	c.expect("echo sleep 600 | qsub -l walltime=1 -e late -W block=true; cat late",
		`job killed: walltime \d+ exceeded limit 1\n`)
	c.expect("echo | qsub -q stopped; qstat; qdel 4 4", ` Q stopped.*qdel: Job has finished 4.*\[35]`)
}
