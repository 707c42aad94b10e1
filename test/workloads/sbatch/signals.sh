#!/usr/bin/env bash
# Limits, signals, cancelling and requeueing.
# shellcheck source-path=SCRIPTDIR source=common.sh disable=SC2016,SC2154
source "$(dirname "$0")/common.sh"

cat >listen.sh <<'END'
#!/bin/bash
# listen.sh NAME [COMMAND...] notes the signals that it gets, beside the command.
trap 'echo "$1 USR1" >>"$SLURM_JOB_NAME.got"' USR1
trap 'echo "$1 USR2" >>"$SLURM_JOB_NAME.got"; ended=1' USR2
(($# == 1)) || "${@:2}" &
echo "$1" >>"$SLURM_JOB_NAME.up"
until [[ $ended ]]; do sleep 0.1; done 2>/dev/null
wait
END
chmod +x listen.sh
has_lines() { [[ -e $1 && $(wc -l <"$1") -ge $2 ]]; }

submit late -t 1 --wrap 'sleep 300'
submit warned -J warned -t 2 --signal B:USR2@110 listen.sh script
submit ranks_warned -J ranks_warned -t 2 -N2 --signal USR2@110 --wrap 'srun ./listen.sh rank'
submit hungry --wrap 'exec python3 -c "import time; x = bytearray(1 << 30); time.sleep(20)"'
submit killed --wrap 'kill -KILL $$'
submit again --open-mode=append -o again.out --wrap '
	echo "run ${SLURM_RESTART_COUNT:-0}"
	test -n "$SLURM_RESTART_COUNT" || { scontrol requeue $SLURM_JOB_ID; sleep 300; }'

submit told -J told -N2 listen.sh script srun ./listen.sh rank
await has_lines told.up 3
scancel --batch --signal USR1 "$told"
await has_lines told.got 1
scancel --signal=USR2 "$told"
await has_lines told.got 3
scancel -b -s 12 "$told"

submit stopped --no-requeue --wrap 'trap "echo TERM >>stopped.got; exit 0" TERM; echo >stopped.up; sleep 300 & wait'
submit never -J never -d "afterok:$stopped" --wrap true
await has_lines stopped.up 1
scontrol requeue "$stopped" 2>/dev/null || echo 'it cannot be requeued'
scancel --name never --state pending
scancel "$stopped"

# Slurm keeps a requeued job waiting for two minutes.
await has_state "$again" 'PENDING|COMPLETED'
scontrol update "jobid=$again" starttime=now 2>/dev/null
ends "$late" "$warned" "$ranks_warned" "$hungry" "$killed" "$told" "$stopped" "$never" "$again"
sorted ./*.got
grep ^run again.out
grep -o 'CANCELLED AT .*' "slurm-$late.out"
show squeue -h -t all -j "$late,$stopped" -S t -o '%t %T'
