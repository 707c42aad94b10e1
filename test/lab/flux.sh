#!/usr/bin/env bash
# A Flux that is set up like a site's system instance: a broker on each host, started from a configuration, with head
# left out of scheduling. labuser owns it. Each node claims two cores and two (fake) GPUs. The queue main is the
# default, and the queue stopped starts no job.
#   LAB_FLUX  the prefix of an installed flux-core, which labuser can read
#   eval "$(LAB_FLUX=/opt/flux flux.sh up)"; "$LAB_ON" head "$LAB_FLUX/bin/flux" run -N3 hostname; flux.sh down
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

DIR=$LAB_DIR/flux
FLUX=${LAB_FLUX:-}/bin/flux

configure() {
	local host
	install -d -o "$LAB_UID" -g "$LAB_UID" "$DIR"
	on head "${AS_USER[@]}" "$FLUX" keygen "$DIR/curve.cert"
	cat >"$DIR/lab.toml" <<-END
		[resource]
		noverify = true
		exclude = "head"
		config = [{ hosts = "head,node[1-3]", cores = "0-1", gpus = "0-1" }]
		[queues.main]
		[queues.stopped]
		[policy.jobspec.defaults.system]
		queue = "main"
		[bootstrap]
		curve_cert = "$DIR/curve.cert"
		default_bind = "tcp://eth0:8050"
		default_connect = "tcp://%h:8050"
	END
	for host in "${HOSTS[@]}"; do
		printf '[[bootstrap.hosts]]\nhost = "%s"\n' "$host"
	done >>"$DIR/lab.toml"
}

ask() { on head "${AS_USER[@]}" "$FLUX" "$@"; }
nodes_ready() { [[ $(ask resource list -s up -no '{nnodes}') == "${#NODES[@]}" ]]; }

up() {
	local host run
	[[ -n ${LAB_FLUX:-} && -x $FLUX ]] || die "set LAB_FLUX to the prefix of an installed Flux"
	hosts_up flux
	[[ -e $DIR/lab.toml ]] || configure
	# With no FLUX_URI, the commands look for a socket here. Each host gets a folder of its own.
	run=$("$FLUX" config builtin rundir)
	for host in "${HOSTS[@]}"; do
		on "$host" mkdir -p "$run"
		on "$host" mountpoint -q "$run" || on "$host" mount -t tmpfs -o "mode=755,uid=$LAB_UID" flux "$run"
		start "flux-$host" "$host" "${AS_USER[@]}" "$FLUX" broker --config-path="$DIR/lab.toml" \
			-Srundir="$run" -Slocal-uri="local://$run/local" -Sbroker.rc2_none=1
	done
	await 120 nodes_ready || die "the nodes did not join; see $LAB_DIR/logs"
	ask queue start --queue=main
	emit LAB_FLUX "$LAB_FLUX"
}

down() {
	local host
	for host in "${HOSTS[@]}"; do stop "flux-$host"; done
	hosts_down flux
	rm -rf "$DIR"
}

main "$@"
