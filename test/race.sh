#!/usr/bin/env bash
# Runs the Go tests, and the binary that they start, with the race detector. It needs a C compiler.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

reports=$(mktemp -d)
trap 'rm -rf "$reports"' EXIT

# These have no goroutines, and their property tests would take ten times as long.
pure='/internal/(core|model|history/record)'
mapfile -t packages < <(go list ./... | grep -E "$pure")
go test "$@" "${packages[@]}"

mapfile -t packages < <(go list ./... | grep -vE "$pure")
status=0
CGO_ENABLED=1 MUSTER_TEST_RACE=$reports/race go test -race "$@" "${packages[@]}" || status=$?

# Servers and agents run in the background, where no test would see what the detector prints.
if [[ -n $(ls -A "$reports") ]]; then
	cat "$reports"/*
	exit 1
fi
exit "$status"
