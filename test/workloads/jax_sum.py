"""Joins a gang's members through JAX, and prints the sum of their ranks."""

import os

import jax
from jax.experimental import multihost_utils

rank = int(os.environ["RANK"])
address = f"{os.environ['MASTER_ADDR']}:{os.environ['MASTER_PORT']}"
jax.distributed.initialize(address, int(os.environ["WORLD_SIZE"]), rank)
total = multihost_utils.process_allgather(jax.numpy.array(rank)).sum()
if rank == 0:
    print("ok jax_sum", total)
