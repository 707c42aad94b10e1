#!/usr/bin/env bash
# Arrays, dependencies, and the queue as it shows them.
# shellcheck source-path=SCRIPTDIR source=common.sh disable=SC2016,SC2154
source "$(dirname "$0")/common.sh"

wait_for_gate='until test -e gate; do sleep 0.1; done'
submit array -J sweep --array 1-9:2,20%2 -t 90 -o 'out.%A_%2a' --wrap "$wait_for_gate"'
	echo $SLURM_ARRAY_JOB_ID $SLURM_ARRAY_TASK_ID $SLURM_ARRAY_TASK_COUNT $SLURM_ARRAY_TASK_MIN $SLURM_ARRAY_TASK_MAX
	echo $SLURM_JOB_ID >>ids
	test $SLURM_ARRAY_TASK_ID != 3 || exit 4'
submit good -J good -t 1-3 -c 2 --wrap "$wait_for_gate"
after() { submit "$1" -J "$1" --kill-on-invalid-dep=yes --dependency "$2" "${@:3}" --wrap true; }
after ok "afterok:$good"
after not_ok "afterok:$good:$array"
after any "afterany:$array,afterok:$good"
after rescue "afternotok:$array"
after no_rescue "afternotok:$good"
after each "aftercorr:$array" --array 1,3,5
submit second -J good -d singleton --wrap 'test -e gate'

runs() { [[ $(squeue -h -t R -j "$1" | wc -l) == "$2" ]]; }
await runs "$array,$good" 3
show squeue -j "$good" -o '%10j|%.10j|%t|%T|%l|%D|%C|%m|%u|%R|%K|%Z'
show squeue -h -j "$array" -S t,i -o '%i %F %K %t %l %j'
squeue -hr -j "$array" -t pending -o '%i %T' | sort
show squeue --noheader --job "${array}_1,$ok" --sort=t --format='%i %t %r'
show squeue -n good,ok -S j,t -O 'Name:8,State:.9,StateCompact:|,NumNodes'
show squeue -j "$good" -u nobody -h
squeue -j "$good" | head -1
scontrol show job "$good" | grep -oE '\b(JobName|JobState|TimeLimit|NumNodes|NumCPUs|Requeue|Restarts|StdIn|WorkDir)=.[^ ]*'
show scancel "${array}_[7,9]"
show scancel "${array}_20"

touch gate
await_ends "$array"
sacct -XnP -o jobid,state,exitcode -j "${array}_1,${array}_3,${array}_5" | sort
ends "$good" "$ok" "$not_ok" "$any" "$rescue" "$no_rescue" "$second"
await has_state "${each}_1" COMPLETED
await has_state "${each}_5" COMPLETED
show test -e "slurm-${each}_3.out"
scancel "$each"
for file in out.*; do show cat "$file"; done
sort -u ids | wc -l
show squeue -h -j "$good"
show squeue -h -t all -j "$good,$not_ok" -S j -o '%i %t'
squeue -j 66000000 2>&1 | grep -o 'Invalid job id specified'
show scancel "$good"
show scontrol show hostnames 'a[08-10],b'
