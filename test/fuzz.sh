#!/usr/bin/env bash
# Runs each fuzz target for a time, by default 30s.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

git grep --only-matching --extended-regexp '^func Fuzz\w+' -- '*_test.go' | while IFS=: read -r file declaration; do
	package=${file%/*}
	target=${declaration#func }
	echo "$package: $target"
	go test "./$package" -run '^$' -fuzz "^$target\$" -fuzztime "${1:-30s}" -fuzzminimizetime 2s | grep -v '^fuzz: '
done
