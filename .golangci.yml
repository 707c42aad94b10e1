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
            - github.com/muster-hpc/muster/internal/model/attribute
            - github.com/muster-hpc/muster/internal/base/classad
            - github.com/muster-hpc/muster/internal/store/collect
            - github.com/muster-hpc/muster/internal/model/gang
            - github.com/muster-hpc/muster/internal/model/gauge
            - github.com/muster-hpc/muster/internal/store/output
            - github.com/muster-hpc/muster/internal/model/pb$
            - github.com/muster-hpc/muster/internal/model/placeholder
            - github.com/muster-hpc/muster/internal/model/ranges
            - github.com/muster-hpc/muster/internal/model/resource
            - github.com/muster-hpc/muster/internal/model/spec
            - github.com/muster-hpc/muster/internal/base/text
            - github.com/muster-hpc/muster/internal/base/units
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
          files: ["**/internal/**", "!**/internal/cli/**", "!**/internal/api/jobinput/**", "!**/internal/frontend/compat/**", "!**/internal/frontend/monitor/**", "!**/internal/frontend/monitor/feed/**",
            "!**/internal/frontend/bridge/**", "!**/internal/history/record/**", "!**/internal/history/replay/**", "!**/internal/history/report/**", "!**/internal/history/simulate/**",
            "!**/internal/api/inside/**"]
          deny:
            - pkg: github.com/muster-hpc/muster/client
              desc: the client is built on these packages
            - pkg: github.com/muster-hpc/muster/internal/server
              desc: only the commands start a server
        only-four-packages-see-state:
          files: ["!**/internal/server/**", "!**/internal/api/query/**", "!**/internal/history/record/**", "!**/internal/history/simulate/**"]
          deny:
            - pkg: github.com/muster-hpc/muster/internal/core
              desc: ask through the API
            - pkg: github.com/muster-hpc/muster/internal/store/journal
              desc: ask through the API
