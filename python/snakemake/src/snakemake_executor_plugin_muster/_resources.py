"""Turn a Snakemake job's threads and resources into muster's job flags. The names are those of the Slurm plugin."""

import math
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

# These choose hardware in Slurm's terms, which muster's nodes do not know.
UNKNOWN_TO_NODES = ("constraint", "gpu_model", "gpu_manufacturer", "slurm_extra")

GRES = re.compile(r"(?P<name>\w+)(?::(?P<model>(?!\d+[KMGT]?$)[\w.-]+))?(?::(?P<count>\d+)(?P<unit>[KMGT])?)?")
EXTRA_GRES = re.compile(r"--gres[= ]([^\s'\"]+)")
EXTRA_GPUS = re.compile(r"(?:--gpus(?:-per-node|-per-task)?[= ]|(?<![\w-])-G ?)(?:[\w.-]+:)?(\d+)")


class ResourceError(ValueError):
    """A job's resources cannot be honoured."""


def flags_for(
    threads: int, resources: Mapping[str, Any], pools: Collection[str], warn: Callable[[str], None]
) -> dict[str, Any]:
    """Return the keywords of `muster.Spec`."""
    for name in UNKNOWN_TO_NODES:
        if resources.get(name):
            rest = ", but for the GPUs that it asks for" if name == "slurm_extra" else ""
            warn(f"the resource {name} is passed over{rest}; choose nodes with pool or muster_require")

    nodes = _count(resources, "nodes")
    named = _generic_resources(resources)
    # Slurm's --gres is for each node, and its --gpus for the whole job.
    gpus_on_nodes = named.pop("gpu", 0) * (nodes or 1)
    gpus = _count(resources, "gpu") or _count(resources, "gpus") or _count(resources, "nvidia_gpu") or gpus_on_nodes
    gpus = gpus or (1 if resources.get("gpu_model") else 0)
    processes = _count(resources, "tasks") or _count(resources, "tasks_per_node") * (nodes or 1)
    processes = _count(resources, "tasks_per_gpu") * gpus or processes or 1
    cpus_each = _count(resources, "cpus_per_task") or math.ceil(_count(resources, "cpus_per_gpu") * gpus / processes)
    cpus = (cpus_each or max(1, threads)) * processes
    memory = _count(resources, "mem_mb_per_cpu") * cpus or _count(resources, "mem_mb") * (nodes or 1)

    flags = _gang(resources, processes, nodes)
    members = flags.get("ranks", 1)
    if gpus % members and members % gpus:
        raise ResourceError(f"{gpus} GPUs cannot be shared evenly by {members} MPI ranks")
    runtime = _count(resources, "runtime")
    return {
        **flags,
        "cpus": cpus // members,
        # A share is rounded down, so that all the shares of a GPU fit on it.
        "gpus": math.floor(gpus / members * 1000) / 1000 or None,
        "mem": f"{math.ceil(memory / members)}M" if memory else None,
        "time": f"{runtime}m" if runtime else None,
        "resource": {name: math.ceil(count * (nodes or 1) / members) for name, count in named.items()} or None,
        "pool": _pool(resources, pools),
        "require": resources.get("muster_require") or None,
    }


def _count(resources: Mapping[str, Any], name: str) -> int:
    """Return 0 for a resource that is not set. The Slurm plugin takes a negative number for that too."""
    value = resources.get(name) or 0
    try:
        return max(0, math.ceil(float(value)))
    except (TypeError, ValueError, OverflowError):
        raise ResourceError(f"the resource {name} must be a number, and is {value!r}") from None


def _generic_resources(resources: Mapping[str, Any]) -> dict[str, int]:
    extra = str(resources.get("slurm_extra") or "")
    listed = [str(resources.get("gres") or ""), *EXTRA_GRES.findall(extra)]
    listed += [f"gpu:{count}" for count in EXTRA_GPUS.findall(extra)]
    named: dict[str, int] = {}
    for one in filter(None, ",".join(listed).split(",")):
        found = GRES.fullmatch(one)
        if not found:
            raise ResourceError(f"gres must be NAME[:MODEL][:COUNT], and is {one!r}")
        factor = 1024 ** ("KMGT".index(found["unit"]) + 1) if found["unit"] else 1
        named[found["name"]] = named.get(found["name"], 0) + int(found["count"] or 1) * factor
    return named


def _gang(resources: Mapping[str, Any], processes: int, nodes: int) -> dict[str, Any]:
    """An MPI rule runs once, and calls the launcher itself, which finds the gang's nodes."""
    launcher = str(resources.get("mpi") or "").split()
    if not launcher:
        if nodes > 1:
            raise ResourceError(f"it asks for {nodes} nodes, which only a rule with the resource mpi can use")
        return {}
    if launcher[0].rpartition("/")[2] == "srun":
        raise ResourceError("srun cannot start ranks on muster's nodes: add --set-resources RULE:mpi=mpiexec")
    return {"mpi": True, "own_mpiexec": True, "ranks": processes, "nodes": nodes or None}


def _pool(resources: Mapping[str, Any], pools: Collection[str]) -> str | None:
    """A name that no pool has means nothing here, so one profile serves inside an allocation and outside."""
    names = [str(resources.get("pool") or ""), *str(resources.get("slurm_partition") or "").split(",")]
    return next((name for name in names if name in pools), None)
