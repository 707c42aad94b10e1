version: v2
clean: true
plugins:
  - local: [go, tool, protoc-gen-go]
    out: internal/model/pb
    opt: module=github.com/muster-hpc/muster/internal/model/pb
  - local: [go, tool, protoc-gen-connect-go]
    out: internal/model/pb
    opt: [module=github.com/muster-hpc/muster/internal/model/pb, simple]
