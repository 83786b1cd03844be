"""Real C through `cc` on four machines, against LLVM's greedy allocator."""

import itertools
import platform
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from ..bench import THREADS, Bench
from ..compiling import corpus, csmith
from ..compiling.binaries import ROUNDS, native_time, visible_variables
from ..compiling.machines import MACHINES, Machine, llvm
from ..compiling.pairs import Pair, build_both, cc, executed_by_program, rows_of, whole_programs
from ..compiling.reports import obstacles, orders, overhead, promises, proofs
from ..figures import table
from ..page import Report

LIMIT = 1.0
RANDOM_PROGRAMS, RANDOM_LIMIT = 200, 0.2
REORDERED_PROGRAMS = 50

METHOD = f"""\
stb, xxHash, zlib and libwebp are compiled at `-O2 -g` by `cc`, with {{:g}} s for each function, and by clang alone. \
Both pass LLVM's machine verifier, and run under qemu in the programs of [corpus](../corpus). {THREADS} files compile \
at once, each on one thread and without the cache."""

PROFILE_METHOD = """\
As in [llvm](#llvm), without `-g`, but both builds have `-fprofile-use`. Each machine's profile counts branches, and \
is taken on other pictures, another font and another sound."""

SIZE_METHOD = "As in [llvm](#llvm), without `-g`, but both builds have `-Os`, and ours has `--cost size`."

REORDERED_METHOD = "As in [llvm](#llvm), without `-g`, but with `--reorder` and {:g} s for each function."

OVERHEAD = """\
Overhead is the checker's cost of what the search reached, summed over the functions on which greedy's allocation \
passes it too. Frequencies are LLVM's estimates, so a few deep loops weigh most; the median and the geometric mean are \
of each function's ratio, where greedy's cost is positive, and the mean leaves out those that we bring to 0. `greedy \
kept` counts the functions whose final code was worse from ours. The search of a function of up to 150 instructions \
never sees greedy's allocation, so there `below our bound` is an outside test."""

PROGRAMS = """\
Bytes and executed instructions are those of the libraries' functions, counted by a qemu plugin. Each figure is ours \
over clang's. A frame is swollen if it is over a quarter and 32 bytes larger. Compile time is the sum over the files."""

PROMISES = """\
Where our allocation is the cheaper, this compares the gain in price with that in the final code's instructions and \
memory accesses, at LLVM's frequencies."""

VARIABLES = "That is the share of their scopes in which variables have a location, by `llvm-dwarfdump --statistics`."

NATIVE = (
    f"Each ratio is the median of {ROUNDS} rounds, in which the two builds take turns. The driver's time counts too."
)

Builds = dict[str, list[Pair]]


def build_all(bench: Bench, options: Sequence[str], flags: Sequence[str], *, has_profile: bool = False) -> Builds:
    ours = [*cc(bench, bench.limit(LIMIT)), *options]
    machines = [machine for machine in MACHINES if bench.only in machine.name]
    return {own.name: build_both(own, ours, flags, has_profile=has_profile) for own in machines}


def reports_of(pairs: Sequence[Pair]) -> list[dict[str, Any]]:
    return [report for pair in pairs for report in pair.ours.reports.values()]


def by_target(builds: Builds, figures: Callable[[list[Pair]], dict[str, object]]) -> str:
    return table([{"target": name} | figures(pairs) for name, pairs in builds.items()])


def native_times(builds: Builds) -> list[str]:
    pairs = builds.get(platform.machine().replace("_", "-"), [])
    if not pairs or any(pair.fault for pair in pairs):
        return []
    return [table([native_time(pair, program) for pair, program in zip(pairs, corpus.fetch(), strict=True)])]


def report(method: str, builds: Builds, paragraphs: Sequence[str]) -> Report:
    rows = [row for pairs in builds.values() for pair in pairs for row in rows_of(pair)]
    return Report(method, [f"LLVM {llvm('--version')}.", *paragraphs], rows)


def measure(bench: Bench) -> Report | None:
    if not (builds := build_all(bench, [], ["-g"])):
        return None
    reasons = list(obstacles({name: reports_of(pairs) for name, pairs in builds.items()}))
    times = native_times(builds)
    paragraphs = [
        by_target(builds, whole_programs),
        PROGRAMS,
        table([executed_by_program(pairs) for pairs in builds.values()]),
        *([*times, NATIVE] if times else []),
        by_target(builds, visible_variables),
        VARIABLES,
        by_target(builds, lambda pairs: proofs(reports_of(pairs))),
        by_target(builds, lambda pairs: overhead(reports_of(pairs))),
        OVERHEAD,
        by_target(builds, lambda pairs: promises(reports_of(pairs), ["instructions", "accesses"])),
        PROMISES,
        *([table(reasons)] if reasons else []),
    ]
    return report(METHOD.format(bench.limit(LIMIT)), builds, paragraphs)


def measure_with_profile(bench: Bench) -> Report | None:
    if not (builds := build_all(bench, [], [], has_profile=True)):
        return None
    by_program = table([executed_by_program(pairs) for pairs in builds.values()])
    return report(PROFILE_METHOD, builds, [by_target(builds, whole_programs), by_program, *native_times(builds)])


def measure_size(bench: Bench) -> Report | None:
    if not (builds := build_all(bench, ["--cost", "size"], ["-Os"])):
        return None
    promised = by_target(builds, lambda pairs: promises(reports_of(pairs), ["bytes"]))
    return report(SIZE_METHOD, builds, [by_target(builds, whole_programs), promised])


def measure_reordered(bench: Bench) -> Report | None:
    if not (builds := build_all(bench, ["--reorder"], [])):
        return None
    paragraphs = [by_target(builds, whole_programs), by_target(builds, lambda pairs: orders(reports_of(pairs)))]
    return report(REORDERED_METHOD.format(bench.limit(LIMIT)), builds, paragraphs)


def measure_random_reordered(bench: Bench) -> Report | None:
    return measure_random(bench, ["--reorder"], REORDERED_PROGRAMS)


def measure_random(bench: Bench, options: Sequence[str] = (), count: int = RANDOM_PROGRAMS) -> Report | None:
    machines = [machine for machine in MACHINES if bench.only in machine.name]
    seconds, options = bench.limit(RANDOM_LIMIT), ["--keep-ours", *options]
    method = (
        f"csmith's programs from seed 1 on, at `-O2` with the machine verifier and {seconds:g} s for each function,"
        f" and with `{' '.join(options)}`, must print the checksum that clang's own do."
        f" A seed is skipped if clang's runs for over {csmith.SECONDS_FOR_CLANGS} s, or if clang's sanitiser finds"
        " that it uses a misaligned pointer, which C leaves undefined."
    )
    rows = [random_programs(machine, [*cc(bench, seconds), *options], count) for machine in machines]
    shown = [{key: cell or "none" for key, cell in row.items()} for row in rows]
    return Report(method, [f"LLVM {llvm('--version')}.", table(shown)], rows) if rows else None


def random_programs(machine: Machine, ours: Sequence[str | Path], count: int) -> dict[str, str]:
    seeds, outcomes = itertools.count(1), list[csmith.Outcome]()
    with ThreadPoolExecutor(THREADS) as pool:
        while missing := count - len(outcomes):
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
