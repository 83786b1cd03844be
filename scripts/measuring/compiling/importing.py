"""Turns C files into instances."""

import shutil
import sys
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ..bench import THREADS
from .machines import Machine, attempt

# Some sources are empty on some machines.
NO_FUNCTION = "has no function to allocate"


def import_files(
    binary: Path, machine: Machine, sources: Iterable[tuple[Path, Sequence[str]]], folder: Path, *options: str
) -> None:
    """Each source comes with its flags, and gets a folder of its name."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)

    def import_one(source: Path, flags: Sequence[str]) -> str:
        command: list[str | Path] = [binary, "import", source, "--out", source.stem, *options]
        fault = attempt([*command, "--", *machine.flags, *flags, "-w"], folder)[1]
        if not fault or NO_FUNCTION in fault:
            return ""
        return f"{source.name}: {fault}"

    with ThreadPoolExecutor(THREADS) as pool:
        if faults := list(filter(None, pool.map(lambda job: import_one(*job), sources))):
            sys.exit(f"import failed: {faults[0]}")
