"""What the linked programs show: the variables that a debugger can see, and how long they take."""

import json
import statistics
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

from .builds import Build
from .corpus import Program
from .machines import attempt, llvm_tool
from .pairs import Pair

ROUNDS = 21
KINDS = {"parameters": "sum_all_params", "local variables": "sum_all_local_vars"}


def coverage(builds: Sequence[Build]) -> dict[str, float]:
    """Of the bytes of code in which each kind is in scope, the share in which it has a location."""
    command: list[str | Path] = [llvm_tool("llvm-dwarfdump"), "--statistics", "program"]
    counts = [json.loads(attempt(command, own.folder)[0]) for own in builds]
    shares = {}
    for kind, key in KINDS.items():
        covered = sum(own[f"{key}(#bytes in parent scope covered by DW_AT_location)"] for own in counts)
        shares[kind] = covered / sum(own[f"{key}(#bytes in parent scope)"] for own in counts)
    return shares


def visible_variables(pairs: Sequence[Pair]) -> dict[str, object]:
    ours, theirs = coverage([own.ours for own in pairs]), coverage([own.theirs for own in pairs])
    return {kind: f"{ours[kind]:.1%} against {theirs[kind]:.1%}" for kind in KINDS}


def seconds(build: Build, program: Program) -> float:
    start = time.perf_counter()
    subprocess.run(["./program", *program.arguments], cwd=build.folder, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def native_time(pair: Pair, program: Program) -> dict[str, object]:
    """The two builds take turns, and each goes first in every other round."""
    ratios, clangs = [], []
    for turn in range(ROUNDS):
        order = [pair.ours, pair.theirs] if turn % 2 else [pair.theirs, pair.ours]
        times = {own.folder: seconds(own, program) for own in order}
        ratios.append(times[pair.ours.folder] / times[pair.theirs.folder])
        clangs.append(times[pair.theirs.folder])
    low, median, high = statistics.quantiles(ratios, n=4)
    return {
        f"natively on {pair.machine}": program.name,
        "clang's ms": f"{1000 * statistics.median(clangs):.0f}",
        "ours over that": f"{median:.3f}",
        "quartiles": f"{low:.3f} to {high:.3f}",
    }
