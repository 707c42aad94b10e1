"""Run an array, a job of four tasks on two nodes, one that times out, one that fails and one that is cancelled."""

import os
import socket
import time

import steps
import submitit


class Resumable(submitit.helpers.Checkpointable):
    """It ends only once it has been saved and started again."""

    starts = 0

    def __call__(self):
        self.starts += 1
        if self.starts == 1:
            time.sleep(999)
        return self.starts


def place():
    job = submitit.JobEnvironment()
    return job.global_rank, job.local_rank, job.num_tasks, job.hostnames[job.node] == socket.gethostname(), job.node


def executor(**parameters):
    made = submitit.AutoExecutor(folder="logs/%j")
    made.update_parameters(**{"timeout_min": 5, "slurm_mem": 300, **parameters})
    return made


ranks = executor(nodes=2, tasks_per_node=2).submit(place)
resumable = executor(timeout_min=1).submit(Resumable())
parts = executor(slurm_array_parallelism=2).map_array(steps.count_primes, range(3))
failing = executor().submit(steps.fail)
stalling = executor().submit(steps.stall)

while not os.path.exists("stalled"):
    time.sleep(0.1)
stalling.cancel()
print("ranks", *ranks.results())
print("primes", sum(part.result() for part in parts))
print("failure", "no report today" in str(failing.exception()))
print("starts", resumable.result())
print("stalled", stalling.watcher.get_state(stalling.job_id, mode="force"))
