"""The functions that start processes or write files. None replaces a file that it did not write."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, cast

from . import _core
from ._arguments import (
    entries,
    limits_of,
    number,
    optional_string,
    own_command,
    pair,
    path,
    path_list,
    string,
    strings,
    text_or_file,
    whole,
)
from ._documents import FilePath, Source
from ._replies import sound, warned
from ._results import Comparison, ImportedFunction, Labelling, Reduction


def compare(
    paths: FilePath | Iterable[FilePath],
    out: FilePath,
    *,
    engines: str | Iterable[str] | None = None,
    external: Mapping[str, str] | None = None,
    reuse_external: bool = False,
    banks: bool = False,
    time_limit: float = 60,
    effort: int | None = None,
    threads: int | None = None,
    reserve: str | None = None,
    reorder: bool = False,
    jobs: int = 1,
) -> Comparison:
    """Measures engines against the optimum, writes the tables and the report to `out`, and resumes from what it holds.

    `external` maps names to shell commands. A contradiction raises `InternalError`, whose `result` is the comparison.
    """
    arguments = {
        "engines": None if engines is None else ",".join(strings("engines", engines)).split(","),
        "external": [
            (string("external", name), string("external", words)) for name, words in entries("external", external)
        ],
        "reuse_external": bool(reuse_external),
        "reorder": bool(reorder),
        "effort": None if effort is None else whole("effort", effort),
        "threads": None if threads is None else whole("threads", threads, least=1),
        "jobs": whole("jobs", jobs, least=1),
    }
    rules = _rules(banks, time_limit, reserve)
    document = warned(_core.compare(own_command(), path_list("paths", paths), path("out", out), rules, arguments))
    for score in document["scores"]:
        for key in ["total_excess", "median_excess", "over_best"]:
            score[key] = None if score[key] is None else float(score[key])
    return sound(cast(Comparison, document), document["contradictions"])


def reduce(
    instance: Source,
    *,
    engine: str | None = None,
    external: str | None = None,
    banks: bool = False,
    time_limit: float = 10,
    reserve: str | None = None,
) -> Reduction:
    """Shrinks an instance on which `engine`, by default `greedy`, or else the shell command `external` loses."""
    if engine is not None and external is not None:
        raise _core.InputError("give `engine` or `external`, not both")
    loser = optional_string("engine", engine), optional_string("external", external)
    text = _core.reduce(own_command(), text_or_file("instance", instance), _rules(banks, time_limit, reserve), *loser)
    reduction = cast(Reduction, json.loads(text))
    return sound(reduction, [reduction.get("internal_error")])


def label(
    paths: FilePath | Iterable[FilePath],
    out: FilePath,
    *,
    banks: bool = False,
    regret: bool = False,
    certify: bool = False,
    reorder: bool = False,
    format: str = "jsonl",
    effort: int | None = None,
    time_limit: float | None = None,
    memory_limit: int | None = None,
    seed: int = 0,
    project: str | None = None,
    jobs: int | None = None,
    shard: tuple[int, int] = (0, 1),
    scheduler: str | None = None,
) -> Labelling:
    """Solves many instances, stores them as a data set in `out`, and resumes from what that holds.

    The limits hold for each search; the default is an effort of 100,000. `shard` is a part and the number of parts.
    """
    limits = limits_of(time_limit, effort, memory_limit)
    arguments = {
        "banks": bool(banks),
        "regret": bool(regret),
        "certify": bool(certify),
        "reorder": bool(reorder),
        "format": string("format", format),
        "seed": whole("seed", seed),
        "project": optional_string("project", project),
        "jobs": None if jobs is None else whole("jobs", jobs, least=1),
        "shard": pair("shard", shard, bits=32),
        "scheduler": optional_string("scheduler", scheduler),
    }
    labelling = cast(
        Labelling, warned(_core.label_files(path_list("paths", paths), path("out", out), limits, arguments))
    )
    return sound(labelling, (f"{own['path']}: {own['reason']}" for own in labelling["left_out"] if own["internal"]))


def import_functions(
    file: FilePath,
    out: FilePath,
    *,
    target: str | None = None,
    banks: bool = False,
    reorder: bool = False,
    cost: FilePath = "speed",
    project: str | None = None,
    clang_arguments: Iterable[FilePath] = (),
) -> list[ImportedFunction]:
    """Writes the functions of a source file or a `compile_commands.json` to `out`, as `optimal-alloc import` does."""
    if isinstance(clang_arguments, str) or not isinstance(clang_arguments, Iterable):
        raise _core.InputError(f"`clang_arguments` must be a list of words, not {clang_arguments!r}")
    arguments = {
        "target": optional_string("target", target),
        "banks": bool(banks),
        "reorder": bool(reorder),
        "cost": path("cost", cost),
        "project": optional_string("project", project),
        "clang_arguments": [os.fspath(word) for word in clang_arguments],
    }
    reply = _core.import_functions(own_command(), path("file", file), path("out", out), arguments)
    functions = cast(list[ImportedFunction], warned(reply))
    return sound(functions, (function["internal_error"] for function in functions))


def generate(
    target: FilePath | Iterable[FilePath],
    *,
    count: int = 100,
    seed: int = 0,
    out: FilePath | None = None,
    size: int | tuple[int, int] | None = None,
    pressure: int | tuple[int, int] | None = None,
    fullness: int | tuple[int, int] | None = None,
    loops: float | None = None,
    branches: float | None = None,
    calls: float | None = None,
    runs: float | None = None,
    ties: float | None = None,
    bank_choices: float | None = None,
) -> Iterator[dict[str, Any]]:
    """Random instances, made one at a time. If there is an `out`, all are written to that folder first.

    A target is a built-in one's name, `all`, or a file; several take turns. `size`, `pressure` and `fullness` are a
    number, or the least and the most. What is `None` has the command's default.
    """
    rates = {
        "loops": loops,
        "branches": branches,
        "calls": calls,
        "runs": runs,
        "ties": ties,
        "bank_choices": bank_choices,
    }
    shape: dict[str, object] = {name: None if rate is None else number(name, rate) for name, rate in rates.items()}
    spans = {"size": size, "pressure": pressure, "fullness": fullness}
    shape |= {name: _span(name, span) for name, span in spans.items()}
    batch = _core.Batch(path_list("target", target), whole("seed", seed), shape)
    count = whole("count", count)
    if out is not None:
        batch.write(count, path("out", out))
    return (json.loads(batch.instance(position)) for position in range(count))


def _rules(banks: bool, time_limit: float, reserve: str | None) -> dict[str, object]:
    return {
        "banks": bool(banks),
        "time_limit": number("time_limit", time_limit),
        "reserve": optional_string("reserve", reserve),
    }


def _span(name: str, value: int | tuple[int, int] | None) -> tuple[int, int] | None:
    if value is None:
        return None
    return pair(name, value if isinstance(value, tuple | list) else (value, value))
