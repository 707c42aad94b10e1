// Package proc starts, measures and ends process trees.
//
// A Supervisor starts processes, reads their output and reaps them, all from one epoll loop. If a start blocks, the
// loop moves to another thread. A process counts as ended only when its descendants are gone too, and a periodic sweep
// of /proc finds those.
//
// Identity and NotifyEnd serve the server and the commands too, on any system. The rest needs Linux.
package proc
