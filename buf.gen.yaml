version: v2
clean: true
plugins:
  - local: [go, tool, protoc-gen-go]
    out: internal/pb
    opt: module=github.com/muster-hpc/muster/internal/pb
  - local: [go, tool, protoc-gen-connect-go]
    out: internal/pb
    opt: [module=github.com/muster-hpc/muster/internal/pb, simple]
