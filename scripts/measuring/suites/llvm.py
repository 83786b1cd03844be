"""Real C through `cc` on four machines, against LLVM's greedy allocator."""

import itertools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ..bench import THREADS, Bench
from ..compiling import csmith
from ..compiling.machines import MACHINES, Machine, llvm
from ..compiling.pairs import build_both, cc, executed_by_program, rows_of, whole_programs
from ..compiling.reports import obstacles, overhead, proofs
from ..figures import table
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


def measure(bench: Bench) -> Report | None:
    machines = [machine for machine in MACHINES if bench.only in machine.name]
    if not machines:
        return None
    pairs = {own.name: build_both(own, cc(bench, limit(bench, own.name))) for own in machines}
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
        f" A seed is skipped if clang's runs for over {csmith.SECONDS_FOR_CLANGS} s, or if clang's sanitiser finds"
        " that it uses a misaligned pointer, which C leaves undefined."
    )
    rows = [random_programs(machine, cc(bench, seconds)) for machine in machines]
    shown = [{key: cell or "none" for key, cell in row.items()} for row in rows]
    return Report(method, [f"LLVM {llvm('--version')}.", table(shown)], rows) if rows else None


def limit(bench: Bench, machine: str) -> float:
    return bench.limit(LIMITS.get(machine, OTHER_LIMIT))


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
