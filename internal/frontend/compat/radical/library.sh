# What the scripts of a replayed RADICAL-Pilot session share. They lie in RESOURCE/SESSION/pilot.0000/scripts.
# shellcheck shell=bash

rp_scripts=$(cd "${BASH_SOURCE%/*}" && pwd) || exit 1
export RP_PILOT_SANDBOX=${rp_scripts%/*}
export RP_SESSION_SANDBOX=${RP_PILOT_SANDBOX%/*}
export RP_RESOURCE_SANDBOX=${RP_SESSION_SANDBOX%/*} RP_PILOT_STAGING=$RP_PILOT_SANDBOX/staging_area
export RP_SESSION_ID=${RP_SESSION_SANDBOX##*/} RP_PILOT_ID=${RP_PILOT_SANDBOX##*/} RP_TMP=${TMPDIR:-/tmp}

rp_fail() {
	printf '%s\n' "$1" >&2
	exit 1
}

rp_enter() {
	{ mkdir -p -- "$RP_TASK_SANDBOX" && cd -- "$RP_TASK_SANDBOX"; } || exit 1
	export RP_RANK=0
}

# rp_launch STDOUT STDERR COMMAND... repeats the end of a failure's messages, for `muster why`.
rp_launch() {
	local out=$1 err=$2
	shift 2
	mkdir -p -- "${out%/*}" "${err%/*}" && : >"$out" && : >"$err" || exit 1
	"$@" >>"$out" 2>>"$err"
	RP_RET=$?
	((RP_RET == 0)) || tail -c 2000 -- "$err" >&2
}

# A rank starts with all the GPUs that the task has on its node, and keeps only its share of them.
rp_become_rank() {
	rp_enter
	((${RP_RANKS:?} > 1)) || return 0
	RP_RANK=${OMPI_COMM_WORLD_RANK:-${PMI_RANK:-${PMIX_RANK:-0}}}
	local place=${OMPI_COMM_WORLD_LOCAL_RANK:-${MPI_LOCALRANKID:-0}}
	local ranks=${OMPI_COMM_WORLD_LOCAL_SIZE:-${MPI_LOCALNRANKS:-1}}
	local name devices
	for name in CUDA_VISIBLE_DEVICES ROCR_VISIBLE_DEVICES; do
		IFS=, read -ra devices <<<"${!name-}"
		if ((${#devices[@]} > 0)); then
			devices=("${devices[@]:place*${#devices[@]}/ranks:(${#devices[@]}+ranks-1)/ranks}")
			export "$name=$(IFS=, && echo "${devices[*]}")"
		fi
	done
}

# Each rank leaves a file in a shared folder, and waits until all have.
rp_await_ranks() {
	local folder=$rp_scripts/$RP_TASK_ID.$MUSTER_JOB.$MUSTER_ATTEMPT.ready ready
	mkdir -p -- "$folder" && : >"$folder/$RP_RANK" || exit 1
	until ready=("$folder"/*) && ((${#ready[@]} >= RP_RANKS)); do
		sleep 0.2
	done
}

# rp_stage copy|link|move TARGET SOURCE...
rp_stage() {
	local action=$1 target=$2 source place
	shift 2
	for source; do
		place=$target
		if [[ $target == */ || -d $target && ! -d $source ]]; then
			place=${target%/}/$(basename -- "$source")
		fi
		# An earlier attempt may have moved it.
		if [[ $action == move && ! -e $source && -e $place && ${MUSTER_ATTEMPT:-1} != 1 ]]; then
			continue
		fi
		if [[ ! -e $source ]]; then
			printf 'cannot stage %s: there is no such file\n' "$source" >&2
			return 1
		fi
		[[ -d ${place%/*}/ ]] || mkdir -p -- "${place%/*}" || return 1
		# The file is in place already, unless that is only a link and a real file is wanted.
		if [[ $source -ef $place && ($action == link || ! -L $place) ]]; then
			continue
		fi
		"rp_$action" "$source" "$place" || return 1
	done
}

rp_link() { ln -sfnT -- "$1" "$2"; }

rp_move() { mv -fT -- "$1" "$2"; }

# A copy appears whole, unless it adds to a folder that is there.
rp_copy() {
	if [[ -d $2 ]]; then
		cp -RLT --preserve=mode -- "$1" "$2"
	else
		rp_publish "$2" cp -RLT --preserve=mode -- "$1"
	fi
}

# rp_download URL TARGET
rp_download() {
	mkdir -p -- "${2%/*}" && rp_publish "$2" curl --fail --silent --show-error --location --url "$1" --output
}

# rp_publish TARGET COMMAND... has the command write a draft, whose name is its last argument.
rp_publish() {
	local draft=${1%/*}/.muster-staging-$HOSTNAME-$$
	"${@:2}" "$draft" && mv -fT -- "$draft" "$1" && return
	rm -rf -- "$draft"
	return 1
}
