"""Run commands, functions, actors and clusters on the nodes of a muster workspace."""

from ._actor import ActorFuture, remote_class
from ._client import Client, Job, Planned, Result, Spec, Task
from ._clusters import Cluster, dask, ray, spark
from ._ends import End, Ends
from ._errors import Error, InterpreterError, InvalidError, RefusedError, RemoteError, TooLargeError
from ._executor import Executor
from ._tensorflow import TensorFlowCluster, cluster

__all__ = [
    "ActorFuture",
    "Client",
    "Cluster",
    "End",
    "Ends",
    "Error",
    "Executor",
    "InterpreterError",
    "InvalidError",
    "Job",
    "Planned",
    "RefusedError",
    "RemoteError",
    "Result",
    "Spec",
    "Task",
    "TensorFlowCluster",
    "TooLargeError",
    "cluster",
    "dask",
    "ray",
    "remote_class",
    "spark",
]
