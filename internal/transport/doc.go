// Package transport is the layer that carries bytes between muster's processes. It has both ends of each connection,
// and knows nothing of who may ask for what: the server and the agent decide that.
//
//   - wire: the workspace's keys, TLS, dialling, and messages with their length in front.
//   - stage: carries a file or a folder, puts it in place whole or not at all, and keeps a node's shared inputs.
//   - channel: a stream of bytes between a task and its client that outlives its connections.
//
// It may import from base, model, store and core.
package transport
