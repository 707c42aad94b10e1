"""Turn keyword arguments into the values of muster's flags, which the binary checks."""

from __future__ import annotations

import base64
import contextlib
import difflib
import json
import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from typing import Any
from urllib.parse import quote

from ._errors import InvalidError


def word(value: Any) -> str:
    """Return a value as it is written on a command line."""
    if isinstance(value, timedelta):
        return f"{value.total_seconds():f}s"
    if isinstance(value, (bytes, os.PathLike)):
        return os.fsdecode(value)
    return str(value).lower() if isinstance(value, bool) else str(value)


def raw(value: Any) -> str:
    """Any bytes, as the bridge reads them from JSON."""
    if not isinstance(value, (bytes, os.PathLike)):
        value = str(value)
    return base64.b64encode(os.fsencode(value)).decode()


def is_several(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, (str, bytes))


def _plain(value: Any) -> Any:
    """Return a value in the types of a job file, with all that is not a table or a list as text."""
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items() if item is not None}
    if is_several(value):
        return [_plain(item) for item in value]
    text = word(value)
    try:
        text.encode()
    except UnicodeEncodeError:
        return {"bytes": quote(os.fsencode(text))}
    return text


def _array(indices: Any) -> Any:
    if not is_several(indices):
        return indices
    is_ascending_range = isinstance(indices, range) and indices.step > 0
    if is_ascending_range and indices:
        return f"{indices[0]}-{indices[-1]}:{indices.step}"
    return ",".join(map(str, indices))


def target(job: int, tasks: Any) -> str | None:
    """Name a job, or some of its tasks. It returns None for a list of no tasks."""
    if tasks is None:
        return str(job)
    named = _array(tasks)
    return None if is_several(tasks) and not named else f"{job}.{named}"


def _cell(value: Any) -> str:
    """None, and the NaN that pandas has for a missing value, are empty."""
    is_nan = isinstance(value, float) and math.isnan(value)
    return raw("" if value is None or is_nan else value)


def _items(each: Any) -> dict[str, Any]:
    if not is_several(each) or isinstance(each, Mapping):
        raise InvalidError("each takes the items themselves: a list of values, or of dictionaries for rows")
    rows = list(each)
    if not rows or not isinstance(rows[0], Mapping):
        return {"values": [_cell(row) for row in rows]}
    for number, row in enumerate(rows):
        if not isinstance(row, Mapping) or row.keys() != rows[0].keys():
            raise InvalidError(f"each: row {number} does not have the keys of row 0")
    return {
        "columns": [str(column) for column in rows[0]],
        "values": [raw(json.dumps(dict(row), default=str)) for row in rows],
        "rows": [[_cell(row[column]) for column in rows[0]] for row in rows],
    }


def _axis(name: Any, values: Any) -> str:
    """Return a value of --grid. A string is as for the flag, and each element of a list is one value."""
    if isinstance(values, str):
        return f"{name}={values}"
    if isinstance(values, range) and values.step > 0 and values:
        return f"{name}={_array(values)}"
    if isinstance(values, Mapping):
        raise InvalidError(f"grid: {name} takes a list of values, not a dictionary")
    listed = values if is_several(values) else [values]
    texts = [os.fsdecode(base64.b64decode(_cell(value))) for value in listed]
    # A set's order differs from run to run, and the tasks' indices must not.
    if isinstance(values, (set, frozenset)):
        texts.sort()
    return f"{name}=" + ",".join('"' + text.replace('"', '""') + '"' for text in texts)


def _commands(commands: Any) -> dict[str, Any]:
    listed = list(commands) if is_several(commands) and not isinstance(commands, Mapping) else None
    if listed is None or not all(isinstance(command, (str, bytes)) for command in listed):
        raise InvalidError("commands takes the commands themselves: a list of strings for the shell")
    return {"values": [raw(command) for command in listed]}


def _command(words: Iterable[Any]) -> list[Any]:
    listed = list(words)
    if any(one is None for one in listed):
        raise InvalidError("command: one of its words is None")
    return listed


def _assignment(name: str, value: Any) -> str:
    if value is None:
        raise InvalidError(f"env: {name} is None, and a variable's value must be text")
    if isinstance(value, bytes):
        value = os.fsdecode(value)
    return f"{name}={value}"


def table(flags: Mapping[str, Any], items: dict[str, Any]) -> dict[str, Any]:
    """Return a table of a job file. Its `each` and `commands` are added to items, and named by their keys there."""
    flags = {**flags, "array": _array(flags.get("array"))}
    for name, read in (("each", _items), ("commands", _commands)):
        if flags.get(name) is not None:
            key = str(len(items))
            items[key] = read(flags[name])
            flags[name] = key
    if isinstance(flags.get("grid"), Mapping):
        flags["grid"] = [_axis(name, values) for name, values in flags["grid"].items()]
    if is_several(flags.get("command")):
        flags["command"] = _command(flags["command"])
    if isinstance(flags.get("env"), Mapping):
        flags["env"] = [_assignment(name, value) for name, value in flags["env"].items()]
    # The flag's own name is a keyword of Python.
    if (alternatives := flags.pop("alternatives", None)) is not None:
        if flags.get("or") is not None:
            raise InvalidError("alternatives and or are one flag: keep one")
        flags["or"] = alternatives
    return dict(_plain(flags))


def pairs(flags: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Return flags as a command line has them."""
    found = []
    for name, value in flags.items():
        if isinstance(value, Mapping):
            value = [f"{key}={word(item)}" for key, item in value.items()]
        values = value if is_several(value) else [value]
        found += [(name.replace("_", "-"), word(one)) for one in values if one is not None]
    return found


def check_count(name: str, value: Any) -> int:
    if isinstance(value, bool) or not str(value).isdecimal():
        raise InvalidError(f"{name} must be a whole number of 0 or more, not {value!r}")
    return int(value)


# What Ray, joblib, Dask and multiprocessing call our keywords.
_OTHERS_NAMES = {
    "cpus": ("num_cpus", "n_cpus", "cores"),
    "gpus": ("num_gpus", "n_gpu"),
    "mem": ("memory", "memory_limit", "max_memory"),
    "resource": ("resources",),
    "retries": ("max_retries",),
    "time": ("timeout", "walltime"),
    "restarts": ("max_restarts",),
    "max_workers": ("workers", "num_workers", "n_workers", "n_jobs", "processes"),
}


@contextlib.contextmanager
def suggesting(keywords: Sequence[str]) -> Iterator[None]:
    """The binary suggests a job flag in place of an unknown keyword. This knows the caller's own keywords too."""
    try:
        yield
    except InvalidError as error:
        unknown = re.match(r'"(.+?)" is not a job flag', str(error))
        if not unknown:
            raise
        name = unknown[1].replace("-", "_")
        meant = [ours for ours, theirs in _OTHERS_NAMES.items() if name in theirs]
        meant = [ours for ours in meant if ours in keywords or ours not in ("restarts", "max_workers")]
        meant += difflib.get_close_matches(name, keywords, cutoff=0.8)
        if not meant:
            raise
        raise InvalidError(f'there is no keyword "{name}"; did you mean "{meant[0]}"?') from None
