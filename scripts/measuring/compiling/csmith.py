"""Random C programs, which must print the same checksum from `cc` as from clang alone."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from .machines import LINKING, VERIFYING, Machine, attempt, llvm_tool

# Some of csmith's programs never end.
SECONDS_FOR_CLANGS, SECONDS_FOR_OURS = 2, 60


def disagreement(seed: int, machine: Machine, ours: Sequence[str | Path]) -> str | None:
    """Empty if both agree. `None` if clang's own program does not end."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if fault := attempt(["csmith", "--seed", str(seed), "--output", "random.c"], folder)[1]:
            return fault
        flags = [*machine.flags, "-O2", "-w", "-I/usr/include/csmith", *VERIFYING, "random.c", *LINKING]
        if fault := attempt([llvm_tool("clang"), *flags], folder)[1]:
            return f"clang alone: {fault}"
        expected, fault = attempt([machine.qemu, "./a.out"], folder, SECONDS_FOR_CLANGS)
        if fault:
            return None
        if fault := attempt([*ours, *flags], folder)[1]:
            return fault
        printed, fault = attempt([machine.qemu, "./a.out"], folder, SECONDS_FOR_OURS)
        return fault or ("" if printed == expected else "another checksum")
