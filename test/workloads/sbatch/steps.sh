#!/usr/bin/env bash
# srun, inside a job of several nodes and outside any.
# shellcheck source-path=SCRIPTDIR source=common.sh disable=SC2016,SC2154
source "$(dirname "$0")/common.sh"

cat >job.sh <<'END'
#!/bin/bash
#SBATCH -N2 --ntasks-per-node=2 -c2 --gres=gpu:2
step() {
	echo "$ srun $*"
	srun "$@" 2>errors | sort
	echo "= ${PIPESTATUS[0]}"
	grep -E 'Exited with|^err' errors | sed 's/node[0-9]/NODE/' | sort
}
who='echo $SLURM_PROCID of $SLURM_NTASKS: $SLURM_LOCALID on $SLURM_NODEID of $SLURM_STEP_NUM_NODES, $SLURM_STEP_TASKS_PER_NODE'
echo "$SLURM_NTASKS $SLURM_TASKS_PER_NODE $SLURM_JOB_CPUS_PER_NODE ${RANK-no rank}"
mapfile -t hosts < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
[[ ${hosts[0]} == "$(hostname)" ]] && echo "the first of ${#hosts[@]}"
step sh -c "$who"
step -n3 sh -c "$who"
step -N1 -n2 -l sh -c "$who"
step -m cyclic sh -c "$who"
step --ntasks-per-node=1 -n2 sh -c 'echo step $SLURM_STEP_ID'
[[ $(srun -N1 -n1 -w "${hosts[1]}" hostname) == "${hosts[1]}" ]] && echo 'on the second'
srun hostname | sort | uniq -c
step -n2 sh -c 'echo err $SLURM_PROCID >&2; printf unfinished; exit $((SLURM_PROCID + 2))'
step -n2 -l printf 'one\ntwo'
srun -n2 no-such-program 2>/dev/null || echo 'not found'
srun -n2 -K sh -c 'test $SLURM_PROCID = 0 || exit 5; sleep 300' 2>/dev/null || echo stopped
srun -N3 true 2>/dev/null || echo 'too many nodes'
seq 100000 | step -n2 cksum
seq 3 | step -n2 -l --input 1 cat
LATE=late step -n2 --chdir /usr sh -c 'echo $LATE $PWD'
LATE=late step -n2 --export=ONLY=this /bin/sh -c 'echo ${LATE-none} $ONLY'
srun -n2 -o 'rank.%j.%t' -e 'error.%n' sh -c 'echo out $SLURM_PROCID; echo err >&2'
tail rank.* error.*
step -n2 sh -c 'echo $CUDA_VISIBLE_DEVICES'
step --gpus-per-task=1 sh -c 'echo $CUDA_VISIBLE_DEVICES | tr , " " | wc -w'
srun seq 30000 | sort | uniq -c | awk '{print $1}' | uniq -c

# Four of these fit at a time.
for i in 1 2 3 4 5 6; do
	srun -N1 -n1 -c2 --exact --mem=20 --gres=none sh -c "echo \$(hostname) >started.$i; until test -e gate; do sleep 0.1; done" 2>/dev/null &
done
until (($(cat started.* 2>/dev/null | wc -l) >= 4)); do sleep 0.1; done
sleep 1
cat started.* | sort | uniq -c
touch gate
wait
cat started.* | wc -l
END
submit job --mem=400 job.sh
ends "$job"
cat "slurm-$job.out"

show srun -Q --mem=100 -N2 -l sh -c 'test $SLURM_PROCID = 0 || echo alone' </dev/null
srun -Q --mem=100 sh -c 'exit 6' 2>/dev/null </dev/null
echo "= $?"
submit wide -n 12 --wrap 'srun echo rank | wc -l'
submit whole --exclusive --wrap 'echo $SLURM_CPUS_ON_NODE'
ends "$wide" "$whole"
cat "slurm-$wide.out" "slurm-$whole.out"
