// Package store is the layer of what a workspace keeps on disk. It decides nothing: the server tells it what to write.
// docs/workspace.md describes the formats.
//
//   - workspace: where each file lies, which workspace a command means, the reserve, pilots' tickets, and spent runs.
//   - journal: the facts, in one segment for each server, and the claim that makes a server the only writer.
//   - output: all tasks' output, as one log of blocks that the journal points into.
//   - collect: the --stdout and --stderr files that tasks share, written from the output log.
//
// It may import from base and model.
package store
