// Package server runs the core. It feeds the core requests, reports and ticks, stores the facts that come out, and only
// then sends orders and answers. It serves clients, agents, staged files and channels on one port.
//
// The layer is this one package. Its files are:
//
//   - server.go: Options, and a server's start and end.
//   - access.go: the ways to use the core, and how each waits for its commit.
//   - commit.go: the loop that stores facts and then acts on them.
//   - hold.go: what happens when a commit cannot be stored.
//   - claim.go, repair.go: taking over a workspace, and mending a damaged journal.
//   - listen.go, http.go: the port, and who may speak which protocol on it.
//   - unproven.go, file_budget.go: the bounds on connections.
//   - api.go, insight.go, forget.go: the clients' calls.
//   - session.go: an agent's connection.
//   - stage.go, publish.go: a connection that carries staged files.
//   - channel.go: the relay between a task and its client.
//   - pilots.go: submitting, polling and cancelling pilots.
//   - collect.go: the loop that writes the --stdout files that tasks share.
//
// It may import from base, model, store, core, transport, framework, api, batch and node.
package server
