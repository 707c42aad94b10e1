#!/usr/bin/env bash
# Runs the measure "workflows" on the lab's login node, with the given flags of bench's. As root:
#   eval "$(test/lab/software.sh up)"; eval "$(test/lab/slurm_site.sh up)"; bench/workflows.sh -rounds 1
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
: "${LAB_SOFTWARE:?software.sh is not up}" "${LAB_SLURM_SITE:?slurm_site.sh is not up}"

# The lab's account may be unable to read the repository.
built=$(mktemp -d "$LAB_DIR/bench-XXXXXX")
trap 'rm -rf "$built"' EXIT
chmod 755 "$built"
CGO_ENABLED=0 go build -o "$built" ./cmd/muster ./bench
"$LAB_SOFTWARE/workflows/bin/pip" install --quiet --root-user-action=ignore --no-deps --target "$built/python" \
	./python ./python/snakemake

# shellcheck source=/dev/null
source "$LAB_SLURM_SITE/env"
# Snakemake deletes SLURM_CONF inside a job, and only the lab keeps that file out of /etc.
printf '#!/bin/sh\nSLURM_CONF=%q exec %q "$@"\n' "$SLURM_CONF" "$(command -v srun)" | install /dev/stdin "$built/srun"
export PATH=$built:$LAB_SOFTWARE/workflows/bin:$LAB_SOFTWARE/nextflow/bin:$PATH PYTHONPATH=$built/python
cd "$LAB_DIR/home"
"$LAB_ON" head bench -muster "$built/muster" -measure workflows -in "$PWD" "$@"
