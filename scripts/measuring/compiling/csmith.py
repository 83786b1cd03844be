"""Random C programs, which must print the same checksum from `cc` as from clang alone."""

import json
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .builds import fault_in
from .machines import LINKING, VERIFYING, Machine, attempt, llvm_tool

# Some of csmith's programs never end.
SECONDS_FOR_CLANGS, SECONDS_FOR_OURS = 1, 60
# Some point into packed structures, which is undefined. On ARM, such a store faults if its halves happen to be in
# adjacent registers and LLVM joins them.
TRAPPING_MISALIGNMENT = ("-fsanitize=alignment", "-fsanitize-trap=alignment")


@dataclass(frozen=True)
class Outcome:
    seed: int
    fault: str
    functions: int = 0
    allocated: int = 0


def compare(seed: int, machine: Machine, ours: Sequence[str | Path]) -> Outcome | None:
    """`None` if clang's own program does not end, or uses a misaligned pointer."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if fault := attempt(["csmith", "--seed", str(seed), "--output", "random.c"], folder)[1]:
            return Outcome(seed, fault)
        flags = [*machine.flags, "-O2", "-w", "-I/usr/include/csmith", "random.c", *LINKING]
        for checks in (TRAPPING_MISALIGNMENT, ()):
            if fault := attempt([llvm_tool("clang"), *flags, *checks], folder)[1]:
                return Outcome(seed, f"clang alone: {fault}")
            expected, fault = attempt([*machine.qemu, "./a.out"], folder, SECONDS_FOR_CLANGS)
            if fault:
                return None
        if fault := attempt([*ours, "--report", "report", *flags, *VERIFYING], folder)[1]:
            return Outcome(seed, fault)
        printed, fault = attempt([*machine.qemu, "./a.out"], folder, SECONDS_FOR_OURS)
        reports = list(map(json.loads, (folder / "report").read_bytes().splitlines()))
    fault = fault or ("" if printed == expected else "another checksum")
    fault = fault or "".join(map(fault_in, reports))
    return Outcome(seed, fault, len(reports), sum(not report["obstacle"] for report in reports))
