// Command muster turns an allocation, or one machine, into your own cluster.
package main

import (
	"os"

	"github.com/muster-hpc/muster/internal/base/secret"
	"github.com/muster-hpc/muster/internal/cli"
)

func main() {
	secret.HideArguments()
	os.Exit(cli.Main(os.Args))
}
