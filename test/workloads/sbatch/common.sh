# shellcheck shell=bash
# Each other script here prints the same on Slurm and under `muster as-slurm`. It runs in a folder of its own, on three
# nodes that have 8 CPUs and 2 GPUs each.

mkdir "$(basename "$0" .sh)" && cd "$_" || exit
: >names.sed
exec 3>&1 >transcript 2>&1
# Ids, nodes, folders and times differ.
trap 'sed -E -f names.sed -e "s|$PWD|HERE|g; s/node[123]/NODE/g; s/20[0-9-]{8}T[0-9:]{8}/TIME/g" transcript >&3' EXIT

# submit NAME OPTION... sets the variable NAME to the job's id, which the transcript has as that name.
submit() {
	local id
	id=$(sbatch --parsable --mem=100 "${@:2}") || return
	printf -v "$1" %s "${id%;*}"
	echo "s/${id%;*}/$1/g" >>names.sed
}

# Slurm's accounts lag behind its queue.
has_state() { [[ $(sacct -XnP -o state -j "$1") =~ $2 ]]; }
has_ended() { has_state "$1" . && ! has_state "$1" 'PENDING|RUNNING|REQUEUED' && [[ -z $(squeue -h -j "$1") ]]; }
await() { until "$@"; do sleep 0.2; done; }
await_ends() { for id; do await has_ended "$id"; done; }

# show COMMAND... prints a heading, the command's output and its exit code.
show() {
	echo "$ $*"
	"$@"
	echo "= $?"
}

# ends ID... prints how jobs have ended. Slurm also says who has cancelled one.
ends() {
	await_ends "$@"
	for id; do sacct -XnP -o jobid,state,exitcode -j "$id" | sed 's/ by [0-9]*//' | sort; done
}

# sorted FILE... is for what several ranks have written.
sorted() { for file; do echo "--- $file" && sort "$file"; done; }
