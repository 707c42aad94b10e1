// Package batch is the layer that gets machines. This package has the interfaces that a batch system implements, and
// the helpers that several share. Each system has a folder, which nothing outside this layer imports:
//
//   - systems: lists the systems, and answers what concerns all of them. Other layers go through it.
//   - slurm, flux, lsf, pbs, cobalt, gridengine, htcondor: submit pilots, and read the allocation that muster runs in.
//   - kubernetes: runs each pilot as a pod, through kubectl.
//   - mesos: runs each pilot as a framework, through the scheduler's HTTP API.
//   - ssh: runs a pilot on each of a list of hosts.
//   - local: runs pilots as processes on the server's host.
//
// It may import from base, model, store, core, transport, framework and api.
//
// # Adding a batch system
//
// Read local first, which is the smallest, and then slurm, which is a complete example.
//
// 1. Make a folder here with an empty struct, System, that implements [System]:
//
//   - Name is what users give to --on. It is stored in workspaces, so it can never change.
//   - Expect refuses a pool that cannot work ([Rule.Check], [CheckNative]), and says what a node will offer
//     ([Requested], [RequestedOrDefault], [WholeMachine]).
//   - NodeSettings passes on what an agent cannot find out on its node.
//   - Submit starts a job that runs [Files.Command] with its output in Files.Log. [Launch.Script] is a script that
//     does that, and [Call.Submit] runs the submit command. If nodes do not see the workspace, use [Files.Send].
//   - Preview shows the same for --dry-run ([HereDocument]).
//   - Query and Cancel must find a job by its tag too ([Listing]), because the server may die before it has stored
//     the id, and because ids are reused. Give the job Launch.Tag as its name for that.
//
// 2. Implement those of the optional interfaces that apply. They are found by type assertion, so add a line such as
// `var _ batch.Commanded = System{}` for each, or a mistyped method goes unnoticed.
//
//   - [Commanded], if it is used through commands. `pool add` and `doctor` then check that they are installed.
//   - [Probed], if its command may be installed where it cannot be used. It must be Commanded too.
//   - [Charged], if jobs name a queue and a project. It must be Commanded too.
//   - [Prompt], if asking is cheap and a pilot's messages arrive only that way ([Files.KeepLog]).
//   - [Listed], if a pool names its hosts.
//   - [Contained], if a pilot may run in an image.
//   - [Allocator], if a job may have several nodes, or users start muster inside their own jobs. It must be Commanded
//     too. Without it, a pilot serves the one host that it starts on.
//   - [VariableSetter], if it sets variables that users set too, such as OMP_NUM_THREADS.
//
// 3. For an Allocator, Current returns an [Allocation], which starts an agent on each node (Spread) and tells each what
// it was given (Here, or [Part.Wrap]). That too has optional interfaces:
//
//   - [Marked], if the job's end may not reach a detached process.
//   - [Repeating], if its launcher may start muster itself once on each node.
//   - [WithoutStdio], if its launcher does not carry standard input and output.
//
// 4. Add the system to the list named all in systems/systems.go. The first Allocator there that finds its variables
// wins. Describe it in docs/systems.md.
//
// 5. Run the conformance suite on it, which starts, idles, removes and fails real pilots, and crashes their server.
// Write a test that calls conformance.Run with a conformance.System, which says what arguments work and how to count
// and remove jobs. Where the real system can be installed, add a script that starts it to test/lab and to run.sh there,
// and the test to test/lab/conformance_test.go. Otherwise write a stand-in in test/standin, and add the test to
// test/conformance_test.go. These are the commands for Slurm, which needs root, and for PBS:
//
//	test/lab/run.sh -run TestSlurmConforms
//	go test ./test -run TestPBSConforms
//
// A system that has no package gets both: a stand-in, and lab tests with the build tag built, as Flux has.
//
// 6. Add its arguments after -- to systems/preview_test.go, and its commands' answers to test/fuzz/systems_test.go.
package batch
