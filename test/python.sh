#!/usr/bin/env bash
# Installs the Python packages in a new virtual environment outside the checkout, and runs their tests there.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

environment=$(mktemp -d)
trap 'rm -rf "$environment"' EXIT
"${PYTHON:-python3}" -m venv "$environment"
packages=(./python pytest pytest-timeout pytest-xdist numpy joblib dask)
tests=(python/tests)
if "$environment/bin/python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
	packages+=(./python/snakemake 'snakemake>=9,<10')
else
	echo "Snakemake needs Python 3.11, so its plugin is not tested" >&2
	tests+=(--ignore python/tests/test_snakemake.py)
fi
"$environment/bin/pip" install --quiet --disable-pip-version-check "${packages[@]}"
PYTHONDONTWRITEBYTECODE=1 "$environment/bin/pytest" --quiet -p no:cacheprovider --numprocesses 2 --timeout 300 \
	"${tests[@]}" "$@"
