"""Run commands, functions, actors and clusters on the nodes of a muster workspace."""

from ._actor import remote_class
from ._client import Client, Job, Planned, Result, Spec, Task
from ._clusters import Cluster, dask, ray, spark
from ._ends import End, Ends
from ._errors import (
    Error,
    InitializerError,
    InterpreterError,
    InvalidError,
    RefusedError,
    RemoteError,
    StoppedError,
    TimeLimitError,
    TooLargeError,
)
from ._executor import Executor
from ._future import Future
from ._tensorflow import TensorFlowCluster, cluster

__all__ = [
    "Client",
    "Cluster",
    "End",
    "Ends",
    "Error",
    "Executor",
    "Future",
    "InitializerError",
    "InterpreterError",
    "InvalidError",
    "Job",
    "Planned",
    "RefusedError",
    "RemoteError",
    "Result",
    "Spec",
    "StoppedError",
    "Task",
    "TensorFlowCluster",
    "TimeLimitError",
    "TooLargeError",
    "cluster",
    "dask",
    "ray",
    "remote_class",
    "spark",
]
