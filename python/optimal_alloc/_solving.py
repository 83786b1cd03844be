"""Solves and checks. Each call releases the GIL."""

import json
from collections.abc import Mapping, Sequence
from typing import cast

from . import _core
from ._arguments import entries, limits_of, number, optional_string, path, string, strings, text_or_file, whole
from ._documents import FilePath, Solution, Source, Verdict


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
    pin: Mapping[str, str] | None = None,
    no_spill: str | Sequence[str] = (),
    minimise: str | None = None,
    reorder: bool = False,
    certificate: FilePath | None = None,
) -> Solution:
    """Allocates registers, as `optimal-alloc solve` does with the options of the same names.

    Without a `time_limit` in seconds or an `effort`, it stops after 60 s. `memory_limit` is in bytes, and `gap` in
    percent. Bad input raises `InputError`; an infeasible instance is a status, not an error. A fault of
    optimal-alloc itself raises `InternalError`, whose `solution` has the best checked allocation. `certificate`
    names a file to write, which `check` confirms.
    """
    limits = limits_of(time_limit, effort, memory_limit)
    steering = {
        "engine": string("engine", engine),
        "seed": whole("seed", seed),
        "threads": None if threads is None else whole("threads", threads, least=1),
        "reserve": optional_string("reserve", reserve),
        "gap": number("gap", gap),
        "start": None if start is None else text_or_file("start", start),
        "pins": [f"{value}={place}" for value, place in entries("pin", pin)],
        "no_spill": strings("no_spill", no_spill),
        "minimise": optional_string("minimise", minimise),
        "reorder": bool(reorder),
        "certificate": None if certificate is None else path("certificate", certificate),
    }
    return _sound(_core.solve(text_or_file("instance", instance), limits, steering))


def banks(
    instance: Source,
    *,
    engine: str = "optimal",
    window: int = 1,
    time_limit: float | None = None,
    effort: int | None = None,
    memory_limit: int | None = None,
    certificate: FilePath | None = None,
) -> Solution:
    """Selects register banks, as `optimal-alloc banks` does. The limits are those of `solve`."""
    limits = limits_of(time_limit, effort, memory_limit)
    text = _core.banks(
        text_or_file("instance", instance),
        limits,
        string("engine", engine),
        whole("window", window, least=1),
        None if certificate is None else path("certificate", certificate),
    )
    return _sound(text)


def check(instance: Source, solution: Source, *, certificate: Source | None = None) -> Verdict:
    """Replays a solution, and recomputes its cost. With a `certificate`, it also confirms the bound.

    A wrong solution or certificate is a verdict; an unreadable one raises `InputError`.
    """
    proof = None if certificate is None else text_or_file("certificate", certificate)
    verdict = _core.check(text_or_file("instance", instance), text_or_file("solution", solution), proof)
    return cast(Verdict, json.loads(verdict))


def _sound(text: str) -> Solution:
    solution = cast(Solution, json.loads(text))
    if "internal_error" in solution:
        error = _core.InternalError(solution["internal_error"])
        error.solution = solution
        raise error
    return solution
