"""Real C through `cc` on four machines, against LLVM's greedy allocator."""

import itertools
import statistics
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..bench import THREADS, Bench
from ..compiling import corpus, csmith
from ..compiling.builds import Build, build, fault_in
from ..compiling.machines import MACHINES, Machine, llvm
from ..figures import table
from ..instances import WORK
from ..page import Report

LIMITS, OTHER_LIMIT = {"aarch64": 10.0}, 1.0
RANDOM_PROGRAMS, RANDOM_LIMIT = 200, 0.2

METHOD = f"""\
stb, xxHash, zlib and libwebp are compiled at `-O2` by `cc` and by clang alone, both with LLVM's machine verifier, \
and run under qemu by the programs in [corpus](../corpus). {THREADS} files compile at once, each on one thread and \
without the cache."""

OVERHEAD = """\
Overhead is the checker's cost under `--cost speed`, summed over the functions on which greedy's allocation passes \
it. Frequencies are LLVM's estimates, so a few deep loops weigh most; the median and the geometric mean are of each \
function's ratio, where greedy's cost is positive, and the mean leaves out those that we bring to 0. `cc` takes \
greedy's allocation where it finds none as good, which `greedy kept` counts. The search never sees it, so `below our \
bound` is an outside test."""

PROGRAMS = """\
Bytes and executed instructions are those of the libraries' functions, counted by a qemu plugin. Each figure is ours \
over clang's. Compile time is the sum over the files."""


@dataclass(frozen=True)
class Pair:
    """One program, as clang builds it and as we do."""

    machine: str
    program: str
    theirs: Build
    ours: Build

    @property
    def fault(self) -> str:
        is_same = self.theirs.output == self.ours.output
        return self.theirs.fault or self.ours.fault or ("" if is_same else "the program prints something else")


def measure(bench: Bench) -> Report | None:
    machines = [machine for machine in MACHINES if bench.only in machine.name]
    if not machines:
        return None
    programs = corpus.fetch()
    pairs = {own.name: [build_both(bench, program, own) for program in programs] for own in machines}
    reports = {name: [report for pair in own for report in pair.ours.reports.values()] for name, own in pairs.items()}
    paragraphs = [
        f"LLVM {llvm('--version')}.",
        table([{"target": name, "time limit": f"{limit(bench, name):g} s"} | proofs(reports[name]) for name in pairs]),
        table([{"target": name} | overhead(reports[name]) for name in pairs]),
        OVERHEAD,
        table([{"target": name} | whole_programs(pairs[name]) for name in pairs]),
        PROGRAMS,
        table([executed_by_program(pairs[name]) for name in pairs]),
        *([table(reasons)] if (reasons := list(obstacles(reports))) else []),
    ]
    rows = [row for own in pairs.values() for pair in own for row in rows_of(pair)]
    return Report(METHOD, paragraphs, rows)


def measure_random(bench: Bench) -> Report | None:
    machines = [machine for machine in MACHINES if bench.only in machine.name]
    seconds = bench.limit(RANDOM_LIMIT)
    method = (
        f"csmith's programs from seed 1 on, at `-O2` with the machine verifier and {seconds:g} s for each function,"
        " must print the checksum that clang's own do."
        f" A seed is skipped if clang's runs for over {csmith.SECONDS_FOR_CLANGS} s."
    )
    rows = [random_programs(machine, cc(bench, seconds)) for machine in machines]
    shown = [{key: cell or "none" for key, cell in row.items()} for row in rows]
    return Report(method, [f"LLVM {llvm('--version')}.", table(shown)], rows) if rows else None


def limit(bench: Bench, machine: str) -> float:
    return bench.limit(LIMITS.get(machine, OTHER_LIMIT))


def cc(bench: Bench, seconds: float) -> list[str | Path]:
    return [bench.binary, "cc", "--no-cache", "--threads", "1", "--time-limit", str(seconds)]


def build_both(bench: Bench, program: corpus.Program, machine: Machine) -> Pair:
    folder = WORK / "builds" / machine.name / program.name
    theirs = build(program, machine, folder / "clang")
    ours = build(program, machine, folder / "ours", cc(bench, limit(bench, machine.name)))
    return Pair(machine.name, program.name, theirs, ours)


def random_programs(machine: Machine, ours: Sequence[str | Path]) -> dict[str, str]:
    seeds, outcomes = itertools.count(1), list[csmith.Outcome]()
    with ThreadPoolExecutor(THREADS) as pool:
        while missing := RANDOM_PROGRAMS - len(outcomes):
            batch = pool.map(lambda seed: csmith.compare(seed, machine, ours), itertools.islice(seeds, missing))
            outcomes += filter(None, batch)
    return {
        "instance": machine.name,
        "programs": str(len(outcomes)),
        "skipped": str(next(seeds) - 1 - len(outcomes)),
        "agree": str(sum(not own.fault for own in outcomes)),
        "functions": str(sum(own.functions for own in outcomes)),
        "allocated by us": str(sum(own.allocated for own in outcomes)),
        "fault": "; ".join(f"seed {own.seed}: {own.fault}" for own in outcomes if own.fault),
    }


def share(part: int, whole: int) -> str:
    return f"{part} ({part / max(whole, 1):.1%})"


def is_below_bound(report: dict[str, Any]) -> bool:
    return report["greedy_cost"] is not None and report["greedy_cost"] < (report["lower_bound"] or 0)


def proofs(reports: Sequence[dict[str, Any]]) -> dict[str, object]:
    ours = [own for own in reports if not own["obstacle"]]
    return {
        "functions": len(reports),
        "allocated by us": share(len(ours), len(reports)),
        "proved": share(sum(own["status"] == "optimal" for own in ours), len(reports)),
        "largest proved": max((own["instructions"] for own in ours if own["status"] == "optimal"), default=0),
        "greedy passes": share(sum(own["greedy_cost"] is not None for own in reports), len(reports)),
        "below our bound": sum(map(is_below_bound, reports)),
    }


def overhead(reports: Sequence[dict[str, Any]]) -> dict[str, object]:
    both = [own for own in reports if not own["obstacle"] and own["greedy_cost"] is not None]
    costs = [(own["cost"], own["greedy_cost"]) for own in both]
    ratios = [ours / theirs for ours, theirs in costs if theirs]
    ours, theirs = map(sum, zip(*costs, strict=True))
    return {
        "our overhead": f"{ours:,.0f}",
        "greedy's": f"{theirs:,.0f}",
        "total": f"{ours / theirs - 1:+.1%}",
        "median": f"{statistics.median(ratios) - 1:+.1%}",
        "geometric mean": f"{statistics.geometric_mean(filter(None, ratios)) - 1:+.1%}",
        "better": sum(ours < theirs for ours, theirs in costs),
        "equal": sum(ours == theirs for ours, theirs in costs),
        "worse": sum(ours > theirs for ours, theirs in costs),
        "greedy kept": sum(own["engine"] == "llvm-greedy" for own in both),
    }


def change(pairs: Sequence[Pair], figure: Callable[[Build], int]) -> str:
    return f"{sum(figure(own.ours) for own in pairs) / max(sum(figure(own.theirs) for own in pairs), 1) - 1:+.2%}"


def whole_programs(pairs: Sequence[Pair]) -> dict[str, object]:
    ran = [(own.ours.executed[key], count) for own in pairs for key, count in own.theirs.executed.items()]
    ours, theirs = sum(own.ours.seconds for own in pairs), sum(own.theirs.seconds for own in pairs)
    return {
        "same output": f"{sum(not own.fault for own in pairs)} of {len(pairs)}",
        "functions run": share(
            sum(len(own.ours.executed) for own in pairs), sum(len(own.ours.reports) for own in pairs)
        ),
        "bytes": change(pairs, lambda own: sum(own.sizes.values())),
        "executed": change(pairs, lambda own: own.executed.total()),
        "functions that execute fewer": sum(ours < theirs for ours, theirs in ran),
        "more": sum(ours > theirs for ours, theirs in ran),
        "compile s": f"{ours:.0f} against {theirs:.0f}",
    }


def executed_by_program(pairs: Sequence[Pair]) -> dict[str, object]:
    changes = {pair.program: change([pair], lambda own: own.executed.total()) for pair in pairs}
    return {"executed on": pairs[0].machine, **changes}


def obstacles(reports: dict[str, list[dict[str, Any]]]) -> Iterator[dict[str, object]]:
    for name, own in reports.items():
        for key, what in [("obstacle", "left to LLVM"), ("greedy_obstacle", "greedy's allocation is not priced")]:
            reasons = Counter(report[key].partition(":")[0] for report in own if report[key])
            for reason, count in reasons.most_common():
                yield {"target": name, "outcome": what, "functions": count, "because of": reason}


def rows_of(pair: Pair) -> Iterator[dict[str, str]]:
    """A program that built no function still has a row for its fault."""
    for key, report in sorted(pair.ours.reports.items()) or [(("", ""), {})]:
        figures = {
            "instance": "/".join([pair.machine, *key]),
            **{name: report.get(name) for name in ("instructions", "status", "cost", "lower_bound", "greedy_cost")},
            "seconds": f"{report.get('seconds', 0):.2f}",
            "bytes": pair.ours.sizes.get(key),
            "clang_bytes": pair.theirs.sizes.get(key),
            "executed": pair.ours.executed[key],
            "clang_executed": pair.theirs.executed[key],
            "fault": pair.fault or (fault_in(report) if report else ""),
        }
        yield {name: "" if cell is None else str(cell) for name, cell in figures.items()}
