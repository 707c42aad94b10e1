#!/usr/bin/env bash
# What a script is given: its #SBATCH lines, arguments, variables, folder and files.
# shellcheck source-path=SCRIPTDIR source=common.sh disable=SC2016,SC2154
source "$(dirname "$0")/common.sh"

cat >job.sh <<'END'
#!/bin/bash -e

# A comment, and then a line that is not one.
#SBATCH --job-name="two words" -c2 # the rest is ignored
##SBATCH --nodes=3
# SBATCH --nodes=3
#SBATCH -o %x.%j.out --error %x.%3t.%s.%u.%%.err
#SBATCH	--time 1:02:00 --account=lab --mail-type END -p main
#SBATCH --ntasks-per-node=2 --nodes=1-1
printf '[%s]\n' "$@" "$PWD"
#SBATCH --nodes=3
echo trouble >&2
for name in JOB_ID JOBID JOB_NAME JOB_PARTITION JOB_ACCOUNT JOB_NUM_NODES NNODES JOB_NODELIST NODELIST NTASKS NPROCS \
	NTASKS_PER_NODE TASKS_PER_NODE CPUS_PER_TASK CPUS_ON_NODE JOB_CPUS_PER_NODE MEM_PER_NODE MEM_PER_CPU PROCID LOCALID NODEID \
	SUBMIT_DIR JOB_USER ARRAY_JOB_ID ARRAY_TASK_ID STEP_ID RESTART_COUNT GPUS GPUS_ON_NODE; do
	echo "$name=$(printenv "SLURM_$name" || echo none)"
done
END
submit plain job.sh 'a b' '' '{index}' '$HOME' --flag
echo 'exit 9' >job.sh.new
mkdir elsewhere
SBATCH_JOB_NAME=variable submit variable --chdir elsewhere --gpus 1 --ntasks-per-node 1 job.sh
SBATCH_JOB_NAME=variable submit line --job=line job.sh
mv job.sh.new job.sh

print='echo "${A-none} ${B-none} ${C-none}"'
export A=inherited
submit all --export=ALL,B=set,C='"x,y"' --wrap "$print"
submit some --export=A,C= --wrap "$print"
submit none --export=NONE --wrap "$print"
submit piped -J 17 <<<$'#!/usr/bin/env python3\nprint("python", __name__)'

echo old | tee appended >truncated
echo given >input
submit append -o appended --open-mode=append -i input --wrap cat
submit truncate -o truncated -e truncated --wrap 'echo out; echo err >&2; cat'

ends "$plain" "$variable" "$line" "$all" "$some" "$none" "$piped" "$append" "$truncate"
for file in two* elsewhere/* line* slurm-{"$all","$some","$none","$piped"}.out appended truncated; do show cat "$file"; done
show sacct -P -o JobName,Partition,State,ExitCode,Timelimit,ReqMem,NNodes,AllocCPUS,WorkDir -j "$plain"
show sacct -Xp --format=jobname,state --name 17 -j "$piped"
show sacct --format=JobName%4,state%-12,ExitCode,NodeList -j "$plain"

show sbatch --wait -Q --wrap 'exit 3'
show sbatch -WQ --array 1-3 --wrap 'exit $((SLURM_ARRAY_TASK_ID % 3 * 2))'
echo true >no-interpreter
for wrong in no-interpreter missing '--time=soon job.sh' '--mem=1.5G --wrap true' '-c 99 --wrap true' '--nosuch --wrap true' \
	'--array 3-1 --wrap true' '-d afterok:x --wrap true'; do
	# shellcheck disable=SC2086
	sbatch $wrong 2>/dev/null || echo "refused: $wrong"
done
