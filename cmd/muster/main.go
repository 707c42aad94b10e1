// Command muster turns an allocation, or one machine, into your own cluster.
package main

import (
	"os"

	"github.com/muster-hpc/muster/internal/cli"
	"github.com/muster-hpc/muster/internal/secret"
)

func main() {
	secret.HideArguments()
	os.Exit(cli.Main(os.Args))
}
