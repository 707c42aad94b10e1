// Package history works on runs that are over: it writes one down, runs it again, and says where its time went.
//
//	record    a workspace's history as a folder of text files: exports it, writes it, and reads it back
//	replay    plans which of a record's tasks run again, submits them, and compares how they end
//	remap     the rules of --map, which replace one site's paths and names by another's
//	simulate  runs a replay's plan through the real core, on virtual nodes and a virtual clock
//	report    a record as one HTML page
//
// It may import base, model, store, core, transport, framework, api, batch, node and server.
package history
