"""Builds one program of the corpus for one machine, runs it, and counts."""

import bisect
import json
import re
import shutil
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..bench import THREADS
from . import assembly
from .corpus import Program
from .machines import LINKING, VERIFYING, Machine, attempt, counter, llvm_tool

PATIENCE = 600
FALLBACK = re.compile(rb"^Name: +'GISelFailure.*\n(?:.+\n)*?Function: +(\S+)", re.M)


@dataclass
class Build:
    folder: Path
    fault: str = ""
    output: str = ""
    # The sum over the source files.
    seconds: float = 0
    # By source file and function.
    sizes: dict[tuple[str, str], int] = field(default_factory=dict)
    frames: dict[tuple[str, str], int] = field(default_factory=dict)
    executed: Counter[tuple[str, str]] = field(default_factory=Counter)
    reports: dict[tuple[str, str], dict[str, Any]] = field(default_factory=dict)
    code: dict[tuple[str, str], str] = field(default_factory=dict)
    # How many functions GlobalISel gave up on.
    fallbacks: int = 0


def fault_in(report: dict[str, Any]) -> str:
    """A refuted bound is one."""
    return report["internal_error"] or ""


def build(
    program: Program, machine: Machine, folder: Path, ours: Sequence[str | Path] = (), *, keeps_code: bool = False
) -> Build:
    """`ours` is the command `cc` with its options. Without it, clang compiles alone."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    result, clang = Build(folder), llvm_tool("clang")
    flags = ["-O2", *machine.flags, *program.flags, "-w", "-ffunction-sections"]

    def compile_one(source: Path) -> tuple[float, str]:
        compiler = [*ours, "--report", f"{source.stem}.jsonl"] if ours else [clang]
        verifying = () if source.name in machine.unverifiable else VERIFYING
        start = time.perf_counter()
        _, fault = attempt(
            [*compiler, *flags, *verifying, "-fstack-usage", "-S" if keeps_code else "-c", source], folder
        )
        if keeps_code and not fault:
            listing = folder / f"{source.stem}.s"
            code = assembly.functions(listing.read_text(encoding="utf-8"))
            result.code.update({(source.stem, name): own for name, own in code.items()})
            _, fault = attempt([clang, *flags, "-c", listing], folder)
        return time.perf_counter() - start, fault and f"{source.name}: {fault}"

    with ThreadPoolExecutor(THREADS) as pool:
        times, faults = zip(*pool.map(compile_one, program.sources), strict=True)
    result.seconds, result.fault = sum(times), "; ".join(filter(None, faults))
    for path in folder.glob("*.jsonl"):
        reports = map(json.loads, path.read_bytes().splitlines())
        result.reports |= {(path.stem, report["function"]): report for report in reports}
    for path in folder.glob("*.su"):
        usages = (line.split("\t") for line in path.read_text(encoding="utf-8").splitlines())
        result.frames |= {(path.stem, place.rpartition(":")[2]): int(size) for place, size, _ in usages}
    result.fallbacks = sum(len(set(FALLBACK.findall(path.read_bytes()))) for path in folder.glob("*.opt.yaml"))
    objects = [f"{source.stem}.o" for source in program.sources]
    link: list[str | Path] = [clang, *flags, "-g0", program.driver, *objects, *LINKING, "-Wl,-Map=map", "-o", "program"]
    result.fault = result.fault or attempt(link, folder)[1]
    if not result.fault:
        (folder / "counts").touch()
        plugin = ["-plugin", str(counter())] if machine.is_counted else []
        run: list[str | Path] = [*machine.qemu, *plugin, "./program", *program.arguments]
        result.output, result.fault = attempt(run, folder, PATIENCE)
    if not result.fault:
        count(result, folder, objects)
    return result


def count(result: Build, folder: Path, objects: Sequence[str]) -> None:
    """Each function has a section of its own, which the linker's map places."""
    spans = []
    for words in map(str.split, (folder / "map").read_text(encoding="utf-8").splitlines()):
        file, _, section = words[-1].partition(":(.text.")
        if file in objects:
            key = file.removesuffix(".o"), section.removesuffix(")").removeprefix("unlikely.").removeprefix("hot.")
            result.sizes[key] = int(words[2], 16)
            spans.append((int(words[0], 16), key))
    spans.sort()
    for line in (folder / "counts").read_text(encoding="utf-8").splitlines():
        address, instructions = map(int, line.split())
        start, key = spans[bisect.bisect(spans, address, key=lambda span: span[0]) - 1]
        if start <= address < start + result.sizes[key]:
            result.executed[key] += instructions
