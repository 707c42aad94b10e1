version: "2"
run:
  build-tags: [lab, browser]
issues:
  max-same-issues: 0
  max-issues-per-linter: 0
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/muster-hpc/muster]
linters:
  enable: [bodyclose, depguard, errorlint, forbidigo, gocritic, gocyclo, lll, nolintlint, unconvert, unparam, wastedassign]
  exclusions:
    rules:
      - linters: [forbidigo]
        path-except: ^internal/core/
      - linters: [lll]
        path: _test\.go$
  settings:
    gocyclo:
      min-complexity: 24
    lll:
      line-length: 150
    nolintlint:
      require-explanation: true
      require-specific: true
    forbidigo:
      forbid:
        - pattern: ^time\.(Now|Since|Until|Sleep|After.*|Tick|New.*)$
          msg: the core is told the time
    depguard:
      rules:
        core-is-pure:
          files: ["**/internal/core/*.go", "!$test"]
          list-mode: strict
          allow:
            - bytes
            - cmp
            - container/heap
            - errors
            - fmt
            - iter
            - maps
            - math$
            - slices
            - strconv
            - strings
            - time
            - google.golang.org/protobuf/proto
            - github.com/muster-hpc/muster/internal/attribute
            - github.com/muster-hpc/muster/internal/classad
            - github.com/muster-hpc/muster/internal/collect
            - github.com/muster-hpc/muster/internal/gang
            - github.com/muster-hpc/muster/internal/gauge
            - github.com/muster-hpc/muster/internal/output
            - github.com/muster-hpc/muster/internal/pb$
            - github.com/muster-hpc/muster/internal/placeholder
            - github.com/muster-hpc/muster/internal/ranges
            - github.com/muster-hpc/muster/internal/resource
            - github.com/muster-hpc/muster/internal/spec
            - github.com/muster-hpc/muster/internal/text
            - github.com/muster-hpc/muster/internal/units
        only-batch-knows-a-system:
          files: ["!**/internal/batch/**"]
          deny:
            - pkg: github.com/muster-hpc/muster/internal/batch/slurm
              desc: go through batch/systems
            - pkg: github.com/muster-hpc/muster/internal/batch/cobalt
              desc: go through batch/systems
            - pkg: github.com/muster-hpc/muster/internal/batch/pbs
              desc: go through batch/systems
            - pkg: github.com/muster-hpc/muster/internal/batch/gridengine
              desc: go through batch/systems
            - pkg: github.com/muster-hpc/muster/internal/batch/htcondor
              desc: go through batch/systems
            - pkg: github.com/muster-hpc/muster/internal/batch/ssh
              desc: go through batch/systems
            - pkg: github.com/muster-hpc/muster/internal/batch/kubernetes
              desc: go through batch/systems
            - pkg: github.com/muster-hpc/muster/internal/batch/mesos
              desc: go through batch/systems
            - pkg: github.com/muster-hpc/muster/internal/batch/local
              desc: go through batch/systems
        only-the-commands-are-on-top:
          files: ["**/internal/**", "!**/internal/cli/**", "!**/internal/jobinput/**", "!**/internal/compat/**", "!**/internal/web/**", "!**/internal/feed/**",
            "!**/internal/bridge/**", "!**/internal/record/**", "!**/internal/replay/**", "!**/internal/report/**", "!**/internal/simulate/**",
            "!**/internal/inside/**"]
          deny:
            - pkg: github.com/muster-hpc/muster/client
              desc: the client is built on these packages
            - pkg: github.com/muster-hpc/muster/internal/server
              desc: only the commands start a server
        only-four-packages-see-state:
          files: ["!**/internal/server/**", "!**/internal/query/**", "!**/internal/record/**", "!**/internal/simulate/**"]
          deny:
            - pkg: github.com/muster-hpc/muster/internal/core
              desc: ask through the API
            - pkg: github.com/muster-hpc/muster/internal/journal
              desc: ask through the API
