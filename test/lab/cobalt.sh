#!/usr/bin/env bash
# A Cobalt cluster: its components on head, and the queues default and stopped over
# the three nodes. It needs sshd.sh, as Cobalt starts a job's script through ssh.
#   eval "$(LAB_COBALT=PREFIX cobalt.sh up)"; "$LAB_ON" head "$LAB_COBALT_BIN/qstat"; cobalt.sh down
# PREFIX holds a Python 2.7 with Cobalt installed in it.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

DIR=$LAB_DIR/cobalt
# The others find each other through the first.
COMPONENTS=(slp system_script_forker user_script_forker cluster_system cqm bgsched)

configure() {
	mkdir -p "$DIR"/{bin,logs,state,nodefiles}
	printf '%s\n' "${NODES[@]}" >"$DIR/hosts"
	touch "$DIR/utility"
	# Clients show the same key as the components.
	openssl req -x509 -newkey rsa:2048 -nodes -days 30 -subj /CN=head -keyout "$DIR/key" -out "$DIR/cert" 2>/dev/null
	chgrp "$LAB_UID" "$DIR/key"
	chmod 640 "$DIR/key"
	cat >"$DIR/cobalt.conf" <<-END
		[components]
		service-location = https://head:8256
		sleeptime = 0.2
		[communication]
		key = $DIR/key
		cert = $DIR/cert
		ca = $DIR/cert
		password = lab
		[statefiles]
		location = $DIR/state
		[logger]
		to_syslog = false
		[system]
		size = ${#NODES[@]}
		[forker]
		wait_interval = 1
		[bgsched]
		utility_file = $DIR/utility
		log_dir = $DIR/logs
		schedule_jobs_interval = 1
		[cqm]
		log_dir = $DIR/logs
		progress_interval = 1
		poll_process_groups_interval = 1
		compute_utility_interval = 1
		resource_prescripts = $DIR/prologue
		[cluster_system]
		hostfile = $DIR/hosts
		log_dir = $DIR/logs
		nodefile_dir = $DIR/nodefiles
		launcher = $LAB_COBALT/bin/cobalt-launcher.py
		epilogue = $DIR/epilogue
	END
	add_site_scripts
	add_commands
}

add_site_scripts() {
	# Cobalt's own prologue_helper.py would copy the node file onto itself, as the hosts share a disk.
	install -m 755 /dev/stdin "$DIR/prologue" <<-END
		#!/bin/bash
		for pair; do
			case \$pair in jobid=* | location=*) declare "\$pair" ;; esac
		done
		tr : '\\n' <<<"\$location" >"$DIR/nodefiles/cobalt.\$jobid"
	END
	# Cobalt signals only its own ssh. What runs on the nodes is left to the site's epilogue.
	install -m 755 /dev/stdin "$DIR/epilogue" <<-'END'
		#!/bin/bash
		for process in /proc/[0-9]*; do
			if grep -qszx "COBALT_JOBID=$1" "$process/environ"; then kill -KILL "${process#/proc/}"; fi
		done
		exit 0
	END
}

add_commands() {
	local name
	for name in qsub qstat qdel cqadm nodeadm nodelist slpstat; do
		install -m 755 /dev/stdin "$DIR/bin/$name" <<-END
			#!/bin/sh
			COBALT_CONFIG_FILES=$DIR/cobalt.conf exec $LAB_COBALT/bin/$name.py "\$@"
		END
	done
}

client() { on head "$DIR/bin/$1" "${@:2}"; }
registered() { (($(client slpstat | grep -c https://) >= $1)); }

create_queues() {
	client cqadm --addq default stopped
	client cqadm --start default
	client cqadm --stop stopped
	client nodeadm --queue default:stopped "${NODES[@]}"
}

up() {
	local i name
	[[ -x ${LAB_COBALT:-}/bin/cqm.py ]] || die "set LAB_COBALT to the prefix of an installed Cobalt"
	alive sshd-node1 || die "run sshd.sh up first"
	need_apt openssl
	hosts_up cobalt
	[[ -d $DIR ]] || configure
	# Root runs the epilogue through ssh, and the nodes admit only labuser.
	on head mountpoint -q /etc/ssh/ssh_config || on head mount --bind "$LAB_DIR/sshd/ssh_config" /etc/ssh/ssh_config
	for i in "${!COMPONENTS[@]}"; do
		name=${COMPONENTS[i]}
		start "cobalt-$name" head env "COBALT_CONFIG_FILES=$DIR/cobalt.conf" "$LAB_COBALT/bin/$name.py"
		await 60 registered "$i" || die "$name did not register; see $LAB_DIR/logs/cobalt-$name.log"
	done
	client qstat -Q default &>/dev/null || create_queues
	emit LAB_COBALT_BIN "$DIR/bin"
}

down() {
	local name
	for name in "${COMPONENTS[@]}"; do stop "cobalt-$name" KILL; done
	if alive host-head && on head mountpoint -q /etc/ssh/ssh_config; then on head umount /etc/ssh/ssh_config; fi
	hosts_down cobalt
	rm -rf "$DIR"
}

main "$@"
