#!/usr/bin/env bash
# Runs the main job outside the checkout: from what `make dist` has built, and from a clone.
set -euo pipefail
checkout=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
outside=$(mktemp -d)
trap 'rm -rf "$outside"' EXIT

as_newcomer() { env -i HOME="$outside" PATH=/usr/bin:/bin "$@"; }
main_job() { diff <(as_newcomer "$1" run --array 1-1000 --keep-order -- echo task '{index}') <(seq -f 'task %g' 1000); }

(cd "$checkout/dist" && sha256sum --quiet --check SHA256SUMS && test "$(wc -l <SHA256SUMS)" = 5)
cd "$outside"
tar -xf "$checkout"/dist/muster-*-linux-"$(go env GOARCH)".tar.gz
main_job muster/bin/muster
test "$(as_newcomer muster/bin/tfrun -w 1 -s 0 -- echo hello)" != ""
grep -q -e '--array' muster/share/man/man1/muster-run.1
bash -c '. muster/share/bash-completion/completions/muster && complete -p muster' >/dev/null
for architecture in amd64 arm64; do
	tar -xOf "$checkout"/dist/muster-*-linux-$architecture.tar.gz muster/bin/muster >binary
	test "$(go version -m binary | grep -c -e "GOARCH=$architecture" -e CGO_ENABLED=0)" = 2
done

"${PYTHON:-python3}" -m venv environment
environment/bin/pip install --quiet --disable-pip-version-check "$checkout"/dist/muster-*"$(uname -m)".whl
as_newcomer environment/bin/python -c 'import muster; assert muster.Executor().submit(pow, 2, 5).result() == 32'

git clone --quiet "file://$checkout" clone
make --silent -C clone build
main_job clone/bin/muster
