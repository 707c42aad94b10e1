"""Write a record with the real radical.pilot's descriptions, as its recorder did.

Usage: radical_record.py DIR
"""

import json
import sys
from pathlib import Path

import radical.pilot as rp

PILOT = {"resource": "lab.cluster", "nodes": 2, "runtime": 10}
RANKS = {
    "executable": "./mpi_allreduce",
    "arguments": ["4"],
    "ranks": 4,
    "ranks_per_node": 2,
    "pre_exec": ["echo $RP_RANK/$RP_RANKS $(hostname) > rank.$RP_RANK"],
    "pre_exec_sync": True,
    "post_launch": ["cat rank.* >> sum"],
    "stdout": "sum",
    "input_staging": ["mpi_allreduce"],
    "output_staging": [{"source": "sum", "target": "pilot:///sum", "action": rp.COPY}],
}
OLD_NAMES = {
    "executable": "/bin/sh",
    "arguments": ["-c", "cat sum; echo $WORD $OMP_NUM_THREADS"],
    "cpu_threads": 2,
    "cpu_thread_type": rp.OpenMP,
    "environment": {"WORD": "threads"},
    "stdout": "result",
    "input_staging": [{"source": "pilot:///sum", "target": "sum", "action": rp.LINK}],
    "output_staging": ["result"],
}


def main() -> None:
    folder = Path(sys.argv[1])
    folder.mkdir()
    verified = rp.TaskDescription(RANKS)
    verified.verify()
    for name, description in {
        "pilot.0000.batch.000": rp.PilotDescription(PILOT),
        "task.000000.batch.000": verified,
        "task.000001.batch.001": rp.TaskDescription(OLD_NAMES),
    }.items():
        (folder / f"{name}.json").write_text(json.dumps(description.as_dict(), indent=4))


if __name__ == "__main__":
    main()
