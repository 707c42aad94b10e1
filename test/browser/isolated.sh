#!/usr/bin/env bash
# Runs a command in a network namespace that has only loopback. As root on Debian, it first installs Chromium.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=../lab/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../lab/common.sh"

if ((EUID == 0)); then
	need_apt chromium fonts-dejavu-core iproute2 >&2
	privileges=()
else
	privileges=(--map-root-user)
fi
# Go fetches what it needs to build while there is still a network.
go -C "$HERE/../.." list -deps -test -tags=browser ./... >/dev/null
exec unshare "${privileges[@]}" --net sh -c 'ip link set lo up && exec "$@"' sh "$@"
