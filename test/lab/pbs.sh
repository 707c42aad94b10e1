#!/usr/bin/env bash
# An OpenPBS complex: server, scheduler and database on head, a MoM with 8 CPUs,
# 8gb and 2 ngpus on each node, and the queues workq and stopped.
#   eval "$(LAB_PBS=PREFIX pbs.sh up)"; "$LAB_ON" head "$LAB_PBS_BIN/qstat"; pbs.sh down
# PREFIX holds an installed OpenPBS, whose pbs_iff is setuid root as its makers ask.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

DIR=$LAB_DIR/pbs
# PBS refuses a home below a folder that anyone can write to, such as /tmp. So each host sees its own here.
PBS_HOME=/run/pbs
export PBS_CONF_FILE=$DIR/pbs.conf

# With "sameconf", the installer touches nothing outside the host's PBS_HOME.
# shellcheck disable=SC2016
create_home() {
	on "$1" "$LAB_PBS/libexec/pbs_postinstall" server "" "$LAB_PBS" "$PBS_HOME" postgres sameconf
	echo "PBS_CONF_FILE=$PBS_CONF_FILE" >>"$DIR/$1/pbs_environment"
	printf '%s\n' '$usecp *:/ /' '$tmpdir /dev/shm' >"$DIR/$1/mom_priv/config"
}

# admin COMMAND... runs one of PBS's programs as root on head, with none of the caller's variables.
admin() { on head env -i "PATH=$CLEAN_PATH" "PBS_CONF_FILE=$PBS_CONF_FILE" "$LAB_PBS/$1" "${@:2}" 3>&- 9>&-; }

daemon() { start "$1-$2" "$2" env "PBS_CONF_FILE=$PBS_CONF_FILE" "$LAB_PBS/sbin/$1" -N; }

configure() {
	local host
	cat >"$PBS_CONF_FILE" <<-END
		PBS_SERVER=head
		PBS_EXEC=$LAB_PBS
		PBS_HOME=$PBS_HOME
		PBS_START_SERVER=1
		PBS_START_MOM=0
		PBS_TMPDIR=/dev/shm
	END
	for host in "${HOSTS[@]}"; do create_home "$host"; done
	sed -i 's/^resources: "/&ngpus, /' "$DIR/head/sched_priv/sched_config"
	on head install -d -o postgres /run/postgresql
	# This makes the database, and the queue workq.
	admin libexec/pbs_habitat
}

create_nodes() {
	local node
	admin bin/qmgr <<-END
		create resource ngpus type=long, flag=nh
		create queue stopped queue_type=execution, enabled=true, started=false
		set server job_history_enable=true, scheduler_iteration=2
	END
	for node in "${NODES[@]}"; do
		admin bin/qmgr -c "create node $node"
		admin bin/qmgr -c "set node $node resources_available.ncpus=8, resources_available.mem=8gb"
		admin bin/qmgr -c "set node $node resources_available.ngpus=2"
	done
}

nodes_ready() { [[ $(admin bin/pbsnodes -a | grep -cE 'state = (free|job-)') == "${#NODES[@]}" ]]; }
queue_empty() { [[ -z $(admin bin/qselect) ]]; }

up() {
	local host node
	[[ -u ${LAB_PBS:-}/sbin/pbs_iff ]] || die "set LAB_PBS to the prefix of an installed OpenPBS, with pbs_iff setuid"
	need_apt postgresql
	hosts_up pbs
	for host in "${HOSTS[@]}"; do
		on "$host" mountpoint -q "$PBS_HOME" && continue
		mkdir -p "$DIR/$host"
		on "$host" mount --bind --mkdir "$DIR/$host" "$PBS_HOME"
	done
	[[ -e $PBS_CONF_FILE ]] || configure &>"$LAB_DIR/logs/pbs-install.log"
	daemon pbs_comm head
	daemon pbs_sched head
	daemon pbs_server head
	await 60 admin bin/qstat -B || die "the server is not answering; see $DIR/head/server_logs"
	for node in "${NODES[@]}"; do daemon pbs_mom "$node"; done
	admin bin/pbsnodes node1 &>/dev/null || create_nodes
	await 60 nodes_ready || die "the nodes did not register; see $DIR/node1/mom_logs"
	emit PBS_CONF_FILE "$PBS_CONF_FILE"
	emit LAB_PBS_BIN "$LAB_PBS/bin"
}

down() {
	local host node jobs
	if alive pbs_server-head; then
		LAB_PBS=$(sed -n 's/^PBS_EXEC=//p' "$PBS_CONF_FILE")
		mapfile -t jobs < <(admin bin/qselect)
		((${#jobs[@]} == 0)) || admin bin/qdel "${jobs[@]}" || true
		await 15 queue_empty || true
	fi
	for node in "${NODES[@]}"; do stop "pbs_mom-$node"; done
	stop pbs_sched-head
	# The server stops its database.
	stop pbs_server-head
	stop pbs_comm-head
	for host in "${HOSTS[@]}"; do
		if alive "host-$host"; then on "$host" umount --quiet --lazy "$PBS_HOME" || true; fi
	done
	hosts_down pbs
	rm -rf "$DIR"
	# qstat notes when each user last called it.
	rm -f /var/tmp/.pbs_last_query_{0,"$LAB_UID"}
}

main "$@"
