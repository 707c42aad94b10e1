#!/usr/bin/env bash
# Fills dist/ with an archive and a wheel for each architecture, the Snakemake plugin's wheel, and their checksums.
# It needs bin/muster, Go and pip.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

read -r _ version < <(bin/muster version | tr -d "()")
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
rm -rf dist
share=$stage/muster/share
mkdir -p dist "$stage/muster/bin" "$share"/{man/man1,doc/muster}
mkdir -p "$share"/{bash-completion/completions,zsh/site-functions,fish/vendor_completions.d}

go run ./packaging/manpages "$share/man/man1"
bin/muster completion bash >"$share/bash-completion/completions/muster"
bin/muster completion zsh >"$share/zsh/site-functions/_muster"
bin/muster completion fish >"$share/fish/vendor_completions.d/muster.fish"
cp -r README.md LICENSE docs examples "$share/doc/muster"
for tool in tfrun sm_cluster glidein_off radical-pilot-run-session; do
	ln -s muster "$stage/muster/bin/$tool"
done

for architecture in amd64 arm64; do
	export GOOS=linux GOARCH=$architecture
	CGO_ENABLED=0 go build -trimpath -ldflags='-s -w' -o "$stage/muster/bin/muster" ./cmd/muster
	archive=dist/muster-$version-linux-$architecture.tar.gz
	tar --create --gzip --owner=0 --group=0 --sort=name --file "$archive" --directory "$stage" muster
	"${PYTHON:-python3}" -m pip wheel --quiet --disable-pip-version-check --no-deps --wheel-dir dist ./python
done
"${PYTHON:-python3}" -m pip wheel --quiet --disable-pip-version-check --no-deps --wheel-dir dist ./python/snakemake
cd dist
sha256sum muster-* snakemake_* >SHA256SUMS
