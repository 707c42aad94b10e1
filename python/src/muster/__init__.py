"""Run commands, functions, actors and clusters on the nodes of a muster workspace."""

from ._actor import ActorFuture, remote_class
from ._client import Client, Job, Planned, Result, Task
from ._clusters import Cluster, dask, spark
from ._errors import Error, InterpreterError, InvalidError, RemoteError, TooLargeError
from ._executor import Executor
from ._tensorflow import TensorFlowCluster, cluster

__all__ = [
    "ActorFuture",
    "Client",
    "Cluster",
    "Error",
    "Executor",
    "InterpreterError",
    "InvalidError",
    "Job",
    "Planned",
    "RemoteError",
    "Result",
    "Task",
    "TensorFlowCluster",
    "TooLargeError",
    "cluster",
    "dask",
    "remote_class",
    "spark",
]
