version: "2"
run:
  build-tags: [lab, browser, built]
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
  settings:
    gocyclo:
      min-complexity: 20
    lll:
      line-length: 120
    nolintlint:
      require-explanation: true
      require-specific: true
    forbidigo:
      forbid:
        - pattern: ^time\.(Now|Since|Until|Sleep|After.*|Tick|New.*)$
          msg: the core is told the time
    depguard:
      rules:
        # The layers, lowest first. Each may import itself and those before it. Tests may set up higher ones.
        base:
          files: ["**/internal/base/**", "!$test"]
          list-mode: lax
          deny: &higher-layers [{pkg: github.com/muster-hpc/muster, desc: a layer imports only from lower ones}]
          allow: [&base github.com/muster-hpc/muster/internal/base]
        model:
          files: ["**/internal/model/**", "!$test"]
          list-mode: lax
          deny: *higher-layers
          allow: [*base, &model github.com/muster-hpc/muster/internal/model]
        store:
          files: ["**/internal/store/**", "!$test"]
          list-mode: lax
          deny: *higher-layers
          allow: [*base, *model, &store github.com/muster-hpc/muster/internal/store]
        core:
          files: ["**/internal/core/**", "!$test"]
          list-mode: lax
          deny: *higher-layers
          allow: [*base, *model, *store, &core github.com/muster-hpc/muster/internal/core]
        transport:
          files: ["**/internal/transport/**", "!$test"]
          list-mode: lax
          deny: *higher-layers
          allow: [*base, *model, *store, *core, &transport github.com/muster-hpc/muster/internal/transport]
        framework:
          files: ["**/internal/framework/**", "!$test"]
          list-mode: lax
          deny: *higher-layers
          allow: [*base, *model, *store, *core, *transport, &framework github.com/muster-hpc/muster/internal/framework]
        api:
          files: ["**/internal/api/**", "!$test"]
          list-mode: lax
          deny: *higher-layers
          allow: [*base, *model, *store, *core, *transport, *framework,
            &api github.com/muster-hpc/muster/internal/api]
        batch:
          files: ["**/internal/batch/**", "!$test"]
          list-mode: lax
          deny: *higher-layers
          allow: [*base, *model, *store, *core, *transport, *framework, *api,
            &batch github.com/muster-hpc/muster/internal/batch]
        node:
          files: ["**/internal/node/**", "!$test"]
          list-mode: lax
          deny: *higher-layers
          allow: [*base, *model, *store, *core, *transport, *framework, *api, *batch,
            &node github.com/muster-hpc/muster/internal/node]
        server:
          files: ["**/internal/server/**", "!$test"]
          list-mode: lax
          deny: *higher-layers
          allow: [*base, *model, *store, *core, *transport, *framework, *api, *batch, *node,
            &server github.com/muster-hpc/muster/internal/server]
        history:
          files: ["**/internal/history/**", "!$test"]
          list-mode: lax
          deny: *higher-layers
          allow: [*base, *model, *store, *core, *transport, *framework, *api, *batch, *node, *server,
            &history github.com/muster-hpc/muster/internal/history]
        frontend:
          files: ["**/internal/frontend/**", "!$test"]
          list-mode: lax
          deny: *higher-layers
          allow: [*base, *model, *store, *core, *transport, *framework, *api, *batch, *node, *server, *history,
            &frontend github.com/muster-hpc/muster/internal/frontend]
        cli:
          files: ["**/internal/cli/**", "!$test"]
          list-mode: lax
          deny: *higher-layers
          allow: [*base, *model, *store, *core, *transport, *framework, *api, *batch, *node, *server, *history, *frontend,
            &cli github.com/muster-hpc/muster/internal/cli]
        # The public package is a leaf: no layer above allows it, and it links no agent, server or batch system.
        client:
          files: ["**/client/*.go", "!$test"]
          list-mode: lax
          deny: *higher-layers
          allow: [*base, *model, *framework, *api]

        core-is-pure:
          files: ["**/internal/core/**", "!$test"]
          list-mode: strict
          allow: [bytes, cmp, container/heap, errors, fmt, iter, maps, math$, slices, strconv, strings, time,
            google.golang.org/protobuf/proto, *model, *core,
            github.com/muster-hpc/muster/internal/base/classad,
            github.com/muster-hpc/muster/internal/base/text,
            github.com/muster-hpc/muster/internal/base/units,
            github.com/muster-hpc/muster/internal/store/collect,
            github.com/muster-hpc/muster/internal/store/output]
        only-batch-knows-a-system:
          files: ["!**/internal/batch/**"]
          list-mode: lax
          deny: [{pkg: github.com/muster-hpc/muster/internal/batch/, desc: go through batch/systems}]
          allow: [github.com/muster-hpc/muster/internal/batch/systems]
        only-four-packages-see-state:
          files: ["!**/internal/core/**", "!**/internal/server/**", "!**/internal/api/query/**",
            "!**/internal/history/record/**", "!**/internal/history/simulate/**"]
          deny:
            - {pkg: github.com/muster-hpc/muster/internal/core, desc: ask through the API}
            - {pkg: github.com/muster-hpc/muster/internal/store/journal, desc: ask through the API}
