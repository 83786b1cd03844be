"""Reads what `optimal-alloc label` writes, one shard at a time."""

import hashlib
import json
import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

from . import _core
from ._documents import Record, Split

_SPLITS = get_args(Split)
# For each array that has a row for each node or edge, the array that says where each graph's rows start.
_OFFSETS = {
    **dict.fromkeys(
        ["features", "register_file", "register", "width", "spilled", "bank_regret", "spill_regret"], "node_offsets"
    ),
    **dict.fromkeys(["affinity", "affinity_weight", "affinity_distance"], "affinity_offsets"),
    "interference": "interference_offsets",
}
_PER_GRAPH = ("has_interference", "status", "split", "cost", "lower_bound")


def load(folder: str | os.PathLike[str], split: Split | None = None) -> Iterator[Record]:
    """The records of a data set in any format, or those of one split."""
    records = (json.loads(line) for files in _shards(folder, split) for line in _core.lines(_verified(*files[0])))
    return (record for record in records if split in (None, record["split"]))


def load_graphs(folder: str | os.PathLike[str], split: Split | None = None) -> Iterator[dict[str, Any]]:
    """The NumPy arrays of each instance of a set that was labelled with `--format npz`, in the order of `load`."""
    shards = _shards(folder, split)
    if any(files[-1][0].suffix != ".npz" for files in shards):
        raise _core.InputError(f"`{folder}` has no arrays; label it with `--format npz`")
    graphs = (graph for files in shards for graph in _graphs(_verified(*files[-1])))
    return (graph for graph in graphs if split in (None, _SPLITS[graph["split"]]))


def _shards(folder: str | os.PathLike[str], split: Split | None) -> list[list[tuple[Path, str]]]:
    if split is not None and split not in _SPLITS:
        raise _core.InputError(f"unknown split `{split}`; choose from {', '.join(_SPLITS)}")
    is_complete, shards = _core.shards(Path(folder))
    if not is_complete:
        warnings.warn(f"`{folder}` is unfinished: a run was cut off, or a part is missing", stacklevel=3)
    return shards


def _verified(path: Path, sha256: str) -> Path:
    hint = "the `label` command that made the set repairs it"
    try:
        found = hashlib.sha256(path.read_bytes()).hexdigest()
    except OSError as error:
        raise _core.InputError(f"cannot read `{path}`: {error.strerror}; {hint}") from None
    if found != sha256:
        raise _core.InputError(f"`{path}` has changed since it was written, if only in its line endings; {hint}")
    return path


def _graphs(path: Path) -> Iterator[dict[str, Any]]:
    import numpy

    with numpy.load(path) as file:
        arrays = dict(file)
    # Sets from release 0.1.0 have neither.
    lines = {name: arrays[name].tobytes().decode().split("\n") for name in ("names", "hash") if name in arrays}
    for graph in range(len(arrays["status"])):
        rows = {name: arrays[name][slice(*arrays[starts][graph : graph + 2])] for name, starts in _OFFSETS.items()}
        if lines:
            rows |= {"names": lines["names"][slice(*arrays["node_offsets"][graph : graph + 2])]}
            rows |= {"hash": lines["hash"][graph]}
        yield rows | {name: arrays[name][graph] for name in _PER_GRAPH}
