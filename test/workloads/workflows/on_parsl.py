"""Run apps on a block of two whole nodes, and end while one of them still runs."""

import os
import socket
import time

import parsl
import steps
from parsl.executors import HighThroughputExecutor
from parsl.launchers import SrunLauncher
from parsl.providers import SlurmProvider

provider = SlurmProvider(nodes_per_block=2, launcher=SrunLauncher(), walltime="00:05:00", cmd_timeout=60)
address = socket.gethostbyname(socket.gethostname())
executor = HighThroughputExecutor(provider=provider, address=address, max_workers_per_node=1)
with parsl.load(parsl.Config(executors=[executor], usage_tracking=0, exit_mode="cleanup")):
    print("primes", sum(part.result() for part in map(parsl.python_app(steps.count_primes), range(3))))
    print("failure", parsl.python_app(steps.fail)().exception())
    # Each node has one worker, so these need both.
    stalling = [parsl.python_app(steps.stall)() for _ in range(2)]
    while not os.path.exists("stalled") or os.path.getsize("stalled") < 2:
        time.sleep(0.1)
    print("nodes", len(executor.connected_managers()))
    print("block", *(status.state.name for status in provider.status(list(provider.resources))))
