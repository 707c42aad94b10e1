# Linters and buf come from conda-forge, through micromamba. Building and `make test` need only Go, and for the Python package, Python and pip.
TOOLS := .tools
TOOL_VERSIONS := golangci-lint=2.12.2 buf=1.66.0 ruff=0.16.9 shellcheck=0.11.0 mypy=2.3.0

# Every target compiles as the release does, so that each package is compiled once.
export CGO_ENABLED := 0
export GOFLAGS := $(shell go env GOFLAGS) -trimpath

.PHONY: build dist test test-planted test-browser test-lab bench lint generate

build:
	go build -o bin/muster ./cmd/muster

dist: build
	packaging/dist.sh

# The linter runs vet, so the run with the race detector leaves it out.
# The end-to-end tests build the binary themselves, so Go's test cache cannot tell when they are stale.
test:
ifdef RACE
	test/race.sh -vet=off -count=1 -parallel=6 -timeout=40m
else
	go test -count=1 -parallel=6 -timeout=40m ./...
endif
	test/python.sh

test-planted:
	go test ./internal/core -timeout=40m -run Planted -planted

# Needs Chromium, which it installs if run as root on Debian.
test-browser:
	test/browser/isolated.sh go test -count=1 -parallel=2 -tags=browser ./test/browser

# As root, on Debian: installs and starts real batch systems, and stops them afterwards.
test-lab:
	test/lab/run.sh

bench: build
	go run ./bench $(ARGS)

lint: $(TOOLS)/bin/buf
	$(TOOLS)/bin/golangci-lint run
	$(TOOLS)/bin/ruff check --no-cache
	cd python && ../$(TOOLS)/bin/mypy --cache-dir=/dev/null
	$(TOOLS)/bin/shellcheck --external-sources .ci/run packaging/*.sh test/*.sh test/*/*.sh test/workloads/*/*.sh bench/*.sh internal/frontend/compat/radical/*.sh
	$(TOOLS)/bin/buf lint

generate: $(TOOLS)/bin/buf
	$(TOOLS)/bin/buf generate

$(TOOLS)/bin/buf: Makefile
	rm -rf $(TOOLS)
	micromamba create --yes --quiet --prefix $(abspath $(TOOLS)) --channel conda-forge $(TOOL_VERSIONS)
	touch $@
