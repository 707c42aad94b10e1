#!/usr/bin/env bash
# Installs the Python package in a new virtual environment outside the checkout, and runs its tests there.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

environment=$(mktemp -d)
trap 'rm -rf "$environment"' EXIT
"${PYTHON:-python3}" -m venv "$environment"
"$environment/bin/pip" install --quiet --disable-pip-version-check ./python pytest pytest-timeout pytest-xdist
PYTHONDONTWRITEBYTECODE=1 "$environment/bin/pytest" --quiet -p no:cacheprovider --numprocesses 2 --timeout 300 \
	python/tests "$@"
