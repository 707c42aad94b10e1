#!/usr/bin/env bash
# A GlusterFS volume with one brick on head, and GlusterFS's default caches.
# Each host mounts it at $LAB_SHARED with a client of its own, and so does this
# machine, for the tests to look through.
#   eval "$(gluster.sh up)"; "$LAB_ON" node1 touch "$LAB_SHARED/file"; gluster.sh down
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

DIR=$LAB_DIR/gluster
SHARED=$LAB_DIR/shared
BRICK_PORT=49152
CLIENT=(glusterfs --no-daemon --log-file=- --log-level=WARNING --volfile-server="$(addr_of head)" --volfile-id=shared)

gluster() { on head gluster --mode=script "$@"; }

start_glusterd() {
	mkdir -p "$DIR"/{state,brick} "$LAB_DIR/logs/gluster" /var/lib/glusterd /var/log/glusterfs
	# Bricks and the command line know only these two folders.
	on head mount --bind "$DIR/state" /var/lib/glusterd
	on head mount --bind "$LAB_DIR/logs/gluster" /var/log/glusterfs
	start glusterd head glusterd --no-daemon \
		--xlator-option="*.base-port=$BRICK_PORT" --xlator-option="*.max-port=$BRICK_PORT"
	await 30 gluster volume list || die "glusterd is not answering; see $LAB_DIR/logs"
}

start_volume() {
	gluster volume create shared "$(addr_of head):$DIR/brick" force
	# With no timeout a silent brick hangs its clients, as with a hard NFS mount.
	gluster volume set shared network.ping-timeout 0
	gluster volume set shared storage.owner-uid "$LAB_UID"
	gluster volume set shared storage.owner-gid "$LAB_UID"
	# By default a brick takes no writes once its disk is 99% full.
	gluster volume set shared storage.reserve 0
	gluster volume start shared
	record_brick
}

# The brick has written its id as head knows it.
record_brick() {
	local inner pid
	inner=$(on head sh -c 'cat /run/gluster/vols/shared/*.pid')
	for pid in $(ps -o pid= --ppid "$(pid_of host-head)"); do
		if grep -qsE "^NSpid:.*\s$inner\$" "/proc/$pid/status"; then
			echo "$pid $(start_time "$pid")" >"$LAB_DIR/pids/gluster-brick"
		fi
	done
	alive gluster-brick || die "the brick did not start; see $LAB_DIR/logs/gluster"
}

mount_everywhere() {
	local host
	mkdir -p "$SHARED"
	for host in "${HOSTS[@]}"; do start "gluster-$host" "$host" "${CLIENT[@]}" "$SHARED"; done
	# This client has head's network, and the machine's mounts.
	alive gluster-machine || launch gluster-machine nsenter -t "$(pid_of host-head)" -n -u -p "${CLIENT[@]}" "$SHARED"
	for host in "${HOSTS[@]}"; do
		await 30 on "$host" "${AS_USER[@]}" test -w "$SHARED" || die "$host has no mount; see $LAB_DIR/logs"
	done
	await 30 mountpoint -q "$SHARED" || die "this machine has no mount; see $LAB_DIR/logs"
}

up() {
	need_apt glusterfs-server nftables
	hosts_up gluster
	if gone glusterd; then
		rm -rf "$DIR"
		start_glusterd
		start_volume
	fi
	mount_everywhere
	emit LAB_SHARED "$SHARED"
}

# A test may have stopped it for a while. The nsenter above it has then stopped too, and would not reap it.
kill_daemon() {
	local pid
	if pid=$(pid_of "$1"); then
		kill -CONT "$pid" $(($(ps -o ppid= -p "$pid")))
	fi
	stop "$1" KILL
}

down() {
	local name host
	for name in machine "${HOSTS[@]}" brick; do kill_daemon "gluster-$name"; done
	stop glusterd KILL
	umount --lazy "$SHARED" 2>/dev/null || true
	for host in "${HOSTS[@]}"; do
		if alive "host-$host"; then on "$host" umount --lazy "$SHARED" 2>/dev/null || true; fi
	done
	if alive host-head; then on head umount --lazy /var/lib/glusterd /var/log/glusterfs 2>/dev/null || true; fi
	hosts_down gluster
	rm -rf "$DIR"
}

main "$@"
