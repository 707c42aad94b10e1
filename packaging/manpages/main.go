// Command manpages writes a manual page for each of muster's commands into a folder.
package main

import (
	"log"
	"os"

	"github.com/spf13/cobra/doc"

	"github.com/muster-hpc/muster/internal/cli"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("name the folder")
	}
	root := cli.Commands()
	root.DisableAutoGenTag = true
	if err := doc.GenManTree(root, &doc.GenManHeader{Section: "1", Source: "muster"}, os.Args[1]); err != nil {
		log.Fatal(err)
	}
}
