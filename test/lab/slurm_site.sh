#!/usr/bin/env bash
# Slurm 24.11 as sites have it: accounting, cgroups, threads, several partitions and Lmod.
# The cluster "site" has the three nodes, each with 4 cores of 2 threads, 8 GiB and
# two (fake) GPUs. The cluster "annex" has node3 once more. The account "small" may have
# two jobs at a time.
#   eval "$(slurm_site.sh up)"; source "$LAB_SLURM_SITE/env"; sinfo; slurm_site.sh down
#
# It is unpacked from Debian 13, and runs beside slurm.sh's. Each node's cgroups lie
# beneath those of this script, and need version 1. Without that, they are left out.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

DIR=$LAB_DIR/slurm-site
ROOT=$LAB_DIR/pkg/slurm
CONTROLLERS=(freezer memory devices cpuset)
export SLURM_CONF=$DIR/site/slurm.conf
PATH=$ROOT/bin:$PATH

plugins() { echo "$ROOT"/usr/lib/*-linux-gnu/slurm-wlm; }
has_cgroups() { [[ -w /sys/fs/cgroup/memory/tasks && -w /sys/fs/cgroup/freezer/tasks ]]; }
cgroup_of() { echo "/sys/fs/cgroup/$1$(sed -n "s/^[0-9]*:$1://p" /proc/self/cgroup)/$BRIDGE-$2"; }

unpack() {
	local daemon programs=("$ROOT"/usr/bin/s{acct,acctmgr,alloc,batch,cancel,control,info,queue,run})
	unpack_trixie "$ROOT" slurmctld slurmd slurmdbd slurm-client
	# The daemons go by their names.
	for daemon in slurmctld slurmd slurmstepd; do mv "$ROOT/usr/sbin/$daemon"{-wlm,}; done
	relink "$ROOT" "$(plugins)" "${programs[@]}" "$ROOT"/usr/sbin/slurm*
	# The plugins' own paths would hide those of the programs.
	patchelf --remove-rpath "$(plugins)"/*.so
	ln -s "${programs[@]}" "$ROOT/bin"
	touch "$ROOT/.complete"
}

# configure_cluster NAME PORT NODE...
configure_cluster() {
	local dir=$DIR/$1 node
	mkdir -p "$dir/state" "${NODES[@]/#/$dir/spool/}"
	echo "Name=gpu File=$DIR/dev/nvidia[0-1] Flags=nvidia_gpu_env" >"$dir/gres.conf"
	cat >"$dir/slurm.conf" <<-END
		ClusterName=$1
		SlurmctldHost=head($(addr_of head))
		SlurmctldPort=$2
		SlurmdPort=$(($2 + 1))
		SlurmUser=root
		PluginDir=$(plugins)
		AuthInfo=socket=$DIR/munge/socket
		StateSaveLocation=$dir/state
		SlurmdSpoolDir=$dir/spool/%n
		SlurmctldPidFile=/run/slurmctld-$1.pid
		SlurmdPidFile=/run/slurmd-$1.pid
		SlurmdLogFile=$LAB_DIR/logs/slurmstepd-$1-%n.log
		SlurmdParameters=config_overrides
		MpiDefault=none
		MailProg=/bin/true
		SelectType=select/cons_tres
		SelectTypeParameters=CR_Core_Memory
		DefMemPerCPU=1024
		GresTypes=gpu,scratch
		SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=1
		ReturnToService=2
		KillWait=5
		FirstJobId=7000000
		AccountingStorageType=accounting_storage/slurmdbd
		AccountingStorageHost=$(addr_of head)
		AccountingStoragePass=$DIR/munge/socket
		AccountingStorageEnforce=associations,limits,qos
		PartitionName=main Nodes=ALL Default=YES MaxTime=2-0
		PartitionName=short Nodes=ALL MaxTime=10 PriorityTier=2
	END
	if [[ $1 == site ]] && has_cgroups; then
		printf '%s\n' CgroupPlugin=cgroup/v1 Constrain{RAMSpace,SwapSpace,Devices}=yes >"$dir/cgroup.conf"
		printf '%s\n' ProctrackType=proctrack/cgroup TaskPlugin=task/cgroup TaskPluginParam=OOMKillStep
	else
		echo CgroupPlugin=disabled >"$dir/cgroup.conf"
		printf '%s\n' ProctrackType=proctrack/linuxproc TaskPlugin=task/none
	fi >>"$dir/slurm.conf"
	for node in "${@:3}"; do
		echo "NodeName=$node NodeAddr=$(addr_of "$node") Sockets=1 CoresPerSocket=4 ThreadsPerCore=2" \
			"RealMemory=8192 Gres=gpu:2,scratch:10"
	done >>"$dir/slurm.conf"
}

configure() {
	mkdir -p "$DIR"/{munge,dev,modules/tool}
	(umask 077; head -c 128 /dev/urandom >"$DIR/munge/key")
	# The cgroups deny these to other jobs, so they must be devices that nothing else needs.
	mknod -m 666 "$DIR/dev/nvidia0" c 195 0
	mknod -m 666 "$DIR/dev/nvidia1" c 195 1
	configure_cluster site 7817 "${NODES[@]}"
	configure_cluster annex 7827 node3
	install -m 600 /dev/stdin "$DIR/site/slurmdbd.conf" <<-END
		DbdHost=head
		SlurmUser=root
		PluginDir=$(plugins)
		AuthInfo=socket=$DIR/munge/socket
		PidFile=/run/slurmdbd.pid
		StorageType=accounting_storage/mysql
		StorageHost=127.0.0.1
		StorageUser=root
	END
	printf '%s\n' 'setenv("TOOL", "1.0")' 'prepend_path("PATH", "/opt/tool/bin")' >"$DIR/modules/tool/1.0.lua"
	# shellcheck disable=SC2016
	printf 'export SLURM_CONF=%q PATH=%q:"$PATH"\n' "$SLURM_CONF" "$ROOT/bin" >"$DIR/env"
	mariadb-install-db --no-defaults --datadir="$DIR/database" --skip-test-db --innodb-flush-method=nosync >/dev/null
}

start_accounting() {
	start site-mariadb head mariadbd --no-defaults --user=root --datadir="$DIR/database" --socket=/run/mariadb.sock \
		--bind-address=127.0.0.1 --skip-grant-tables --innodb-flush-method=nosync
	await 60 on head mariadb-admin --no-defaults --socket=/run/mariadb.sock ping || die "no database; see $LAB_DIR/logs"
	start site-slurmdbd head env "SLURM_CONF=$SLURM_CONF" "$ROOT/usr/sbin/slurmdbd" -D
	await 60 sacctmgr list cluster || die "slurmdbd is not answering; see $LAB_DIR/logs"
	[[ -z $(sacctmgr -n list user "$LAB_USER") ]] || return 0
	sacctmgr -iQ add cluster site annex
	sacctmgr -iQ add account lab,small
	on head sacctmgr -iQ add user "$LAB_USER" account=lab,small defaultaccount=lab
	on head sacctmgr -iQ modify user "$LAB_USER" where account=small set maxsubmitjobs=2
}

# start_slurmd CLUSTER NODE gives the daemon cgroups of its own, since the nodes share a kernel.
start_slurmd() {
	local controller group enter=: mounts="mount -t tmpfs cgroup /sys/fs/cgroup"
	local slurmd=(env "SLURM_CONF=$DIR/$1/slurm.conf" "$ROOT/usr/sbin/slurmd" -D -d "$ROOT/usr/sbin/slurmstepd")
	if [[ $1 != site ]] || ! has_cgroups; then
		start "$1-slurmd-$2" "$2" "${slurmd[@]}"
		return
	fi
	for controller in "${CONTROLLERS[@]}"; do
		group=$(cgroup_of "$controller" "$2")
		mkdir -p "$group"
		echo "$group" >>"$DIR/cgroups"
		[[ $controller != cpuset ]] || cp "$group"/../cpuset.{cpus,mems} "$group"
		enter+="; echo 0 >$group/cgroup.procs"
		mounts+="; mkdir /sys/fs/cgroup/$controller; mount -t cgroup -o $controller cgroup /sys/fs/cgroup/$controller"
	done
	start "$1-slurmd-$2" "$2" sh -ec "$enter; exec \"\$@\"" sh \
		unshare --cgroup --mount --propagation slave sh -ec "$mounts; exec \"\$@\"" sh "${slurmd[@]}"
}

# has_nodes CLUSTER COUNT
has_nodes() { [[ $(SLURM_CONF=$DIR/$1/slurm.conf sinfo -h -r -p main -t idle,mix,alloc -N -o %N | wc -l) == "$2" ]]; }
queue_empty() { [[ -z $(squeue -h -o %i) ]]; }

up() {
	local cluster node
	need_apt munge lmod mariadb-server-core mariadb-client
	[[ -e $ROOT/.complete ]] || unpack
	hosts_up slurm-site
	[[ -e $DIR/env ]] || { rm -rf "$DIR"; configure; }
	start site-munged head munged --foreground --force --key-file="$DIR/munge/key" \
		--socket="$DIR/munge/socket" --pid-file=/run/munged-site.pid --seed-file="$DIR/munge/seed"
	await 10 munge -n -S "$DIR/munge/socket" || die "munged is not answering; see $LAB_DIR/logs"
	start_accounting
	for cluster in site annex; do
		start "$cluster-slurmctld" head env "SLURM_CONF=$DIR/$cluster/slurm.conf" "$ROOT/usr/sbin/slurmctld" -D
	done
	await 30 sinfo -M site,annex || die "slurmctld is not answering; see $LAB_DIR/logs"
	for node in "${NODES[@]}"; do start_slurmd site "$node"; done
	start_slurmd annex node3
	await 60 has_nodes site "${#NODES[@]}" || die "the nodes did not register; see $LAB_DIR/logs"
	await 60 has_nodes annex 1 || die "the annex did not register; see $LAB_DIR/logs"
	emit LAB_SLURM_SITE "$DIR"
}

down() {
	local daemon group
	if alive site-slurmctld && alive site-munged; then
		squeue -h -o %F | xargs -r scancel || true
		await 10 queue_empty || true
	fi
	for daemon in "${NODES[@]/#/site-slurmd-}" annex-slurm{d-node3,ctld} site-{slurmctld,slurmdbd,mariadb,munged}; do
		stop "$daemon"
	done
	hosts_down slurm-site
	if [[ -e $DIR/cgroups ]]; then
		while read -r group; do find "$group" -depth -type d -delete 2>/dev/null || true; done <"$DIR/cgroups"
	fi
	# A test that was killed leaves the profile that points at this Slurm.
	rm -rf "$DIR" "$LAB_DIR/home/.profile"
}

main "$@"
