#!/usr/bin/env bash
# Starts the lab, runs its tests with the given `go test` flags, and stops it.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"

# The site's daemons have mounts of their own, which would lose the lab's account if a package added one after them.
systems=(gluster gridengine k8s htcondor sshd slurm slurm_site)
down() { for system in "${systems[@]}"; do "./$system.sh" down; done; }
# A lab that was killed leaves its queue on disk, and may leave a mount that hangs.
down
trap down EXIT
for part in software "${systems[@]}"; do
	settings=$("./$part.sh" up)
	eval "$settings"
done
go test -count=1 -tags=lab -timeout=75m "$@" . ../../internal/batch/mesos
