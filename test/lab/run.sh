#!/usr/bin/env bash
# Starts the lab, runs its tests with the given `go test` flags, and stops it.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"

# A lab that was killed leaves its queue on disk.
down() { ./sshd.sh down && ./slurm.sh down; }
down
trap down EXIT
settings=$(./software.sh up && ./sshd.sh up && ./slurm.sh up)
eval "$settings"
go test -count=1 -tags=lab -timeout=60m "$@" .
