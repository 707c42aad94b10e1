"""Compute on two workers, lose one's job, and close the cluster while the other still works.

That is once the file "enough" exists.
"""

import os
import signal
import time

import steps
from dask_jobqueue import SLURMCluster
from distributed import Client


def kill_job():
    os.killpg(0, signal.SIGKILL)


cluster = SLURMCluster(
    n_workers=2, cores=1, memory="500MB", walltime="00:05:00", nanny=False, scheduler_options={"dashboard": False}
)
with cluster, Client(cluster) as client:
    client.wait_for_workers(2)
    first, second = client.nthreads()
    parts = client.map(steps.count_primes, range(3), workers=first, allow_other_workers=True)
    print("failure", client.submit(steps.fail).exception())
    client.run(kill_job, workers=[first], on_error="ignore")
    print("primes", client.submit(sum, parts).result())
    stalling = client.submit(steps.stall)
    while not os.path.exists("enough"):
        time.sleep(0.1)
