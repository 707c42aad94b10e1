// Package framework is the layer that knows what TensorFlow, PyTorch, MPI, Spark, Dask and Ray need from a launcher. It
// says which command to start with which variables and files, and leaves the starting to a node.
//
//   - framework, this package: the variables of a training gang (training.go), what mpiexec needs (mpi.go and
//     mpi_command.go), and the head, workers and clients of each Cluster (spark.go, dask.go, ray.go).
//   - cluster: makes the job that keeps a framework up, and leads clients to it.
//
// To add a cluster framework, write one file that implements Cluster and calls register, as dask.go does.
//
// It may import from base, model, store, core and transport.
package framework
