"""The corpus through `cc --banks`, against GlobalISel's own bank selection."""

from ..bench import Bench
from ..compiling.assembly import cross_bank_moves
from ..compiling.builds import fault_in
from ..compiling.machines import GLOBAL_ISEL, llvm
from ..compiling.pairs import build_both, cc, whole_programs
from ..compiling.reports import against, obstacles, proofs
from ..figures import table
from ..page import Report

LIMIT = 10.0
METHOD = """\
The corpus of [llvm](#llvm) is compiled for AArch64 by `cc --banks`, with {:g} s for each function, and by clang's \
GlobalISel in its `greedy` mode. Weighted moves are the copies between banks right after bank selection, times LLVM's \
block frequencies, in the functions where the checker accepts both. Later passes merge some, fold some into other \
instructions and add others, so the moves that are left in the assembly are counted too, unweighted, as are the \
instructions executed. A function falls back if GlobalISel gives it up, before or after its banks are selected. \
LLVM's verifier is off for libwebp's `lossless.c`, where it rejects clang's own code. Only functions with a move in \
some selection have a row."""


def measure(bench: Bench) -> Report | None:
    if bench.only not in GLOBAL_ISEL.name:
        return None
    pairs = build_both(GLOBAL_ISEL, [*cc(bench, bench.limit(LIMIT)), "--banks"], keeps_code=True)
    reports = [report for pair in pairs for report in pair.ours.reports.values()]
    both = [own for own in reports if not own["obstacle"] and own["greedy_moves"] is not None]
    ours, greedy, fast = (sum(own[key] for own in both) for key in ("moves", "greedy_moves", "fast_moves"))
    sides = [pair.ours for pair in pairs], [pair.theirs for pair in pairs]
    left = [sum(cross_bank_moves(code) for own in side for code in own.code.values()) for side in sides]
    moves = {
        "weighted moves, against `greedy`": against(ours, greedy),
        "against `fast`": against(ours, fast),
        "functions with fewer": sum(own["moves"] < own["greedy_moves"] for own in both),
        "with more": sum(own["moves"] > own["greedy_moves"] for own in both),
        "left in the assembly": against(*left),
        "functions that fall back to SelectionDAG": against(*(sum(own.fallbacks for own in side) for side in sides)),
    }
    rows = [
        {"instance": "/".join(key)}
        | {name: str(report.get(name)) for name in ("instructions", "status", "moves", "greedy_moves", "fast_moves")}
        | {"fault": pair.fault or fault_in(report)}
        for pair in pairs
        for key, report in sorted(pair.ours.reports.items())
        if report.get("greedy_moves") or report.get("fast_moves") or pair.fault or fault_in(report)
    ]
    paragraphs = [
        f"LLVM {llvm('--version')}.",
        table([proofs(reports)]),
        table([moves]),
        table([whole_programs(pairs)]),
        *([table(reasons)] if (reasons := list(obstacles({GLOBAL_ISEL.name: reports}))) else []),
    ]
    return Report(METHOD.format(bench.limit(LIMIT)), paragraphs, rows)
