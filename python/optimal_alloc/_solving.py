"""Solves and checks. Each call releases the GIL."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import cast

from . import _core
from ._documents import Solution, Source, Verdict


def solve(
    instance: Source,
    *,
    engine: str = "auto",
    time_limit: float | None = None,
    effort: int | None = None,
    memory_limit: int | None = None,
    seed: int = 0,
    threads: int | None = None,
    reserve: str | None = None,
    gap: float = 0,
    start: Source | None = None,
) -> Solution:
    """Allocates registers, as `optimal-alloc solve` does with the options of the same names.

    Without a `time_limit` in seconds or an `effort`, it stops after 60 s. `memory_limit` is in bytes, and `gap` in
    percent. Bad input raises `InputError`; an infeasible instance is a status, not an error.
    """
    limits = {"time_limit": time_limit, "effort": effort, "memory_limit": memory_limit}
    steering = {"engine": engine, "seed": seed, "threads": threads, "reserve": reserve, "gap": gap}
    start_input = None if start is None else _text_or_file(start)
    return cast(Solution, json.loads(_core.solve(_text_or_file(instance), limits, {**steering, "start": start_input})))


def banks(
    instance: Source,
    *,
    engine: str = "optimal",
    window: int = 1,
    time_limit: float | None = None,
    effort: int | None = None,
    memory_limit: int | None = None,
) -> Solution:
    """Selects register banks, as `optimal-alloc banks` does. The limits are those of `solve`."""
    limits = {"time_limit": time_limit, "effort": effort, "memory_limit": memory_limit}
    return cast(Solution, json.loads(_core.banks(_text_or_file(instance), limits, engine, window)))


def check(instance: Source, solution: Source) -> Verdict:
    """Replays a solution, and recomputes its cost. A wrong one is a verdict; an unreadable one raises `InputError`."""
    return cast(Verdict, json.loads(_core.check(_text_or_file(instance), _text_or_file(solution))))


def _text_or_file(source: Source) -> str | Path:
    if isinstance(source, Mapping):
        return json.dumps(dict(source), indent=1)
    if isinstance(source, str) and source.lstrip().startswith("{") and source.rstrip().endswith("}"):
        return source
    return Path(source)
