"""Whether generated programs look like compiled ones."""

import json
import statistics
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..bench import Bench
from ..figures import table
from ..instances import functions
from ..page import Report
from .labels import generate

COUNT = 700
REAL_SIZES = range(30, 91)

METHOD = f"""\
The real functions of {REAL_SIZES[0]} to {REAL_SIZES[-1]} instructions, beside {COUNT} programs from \
`generate --target all --seed 1`. A cell is the mean over the programs, and in brackets the range of their middle 80%. \
Liveness is that of names."""


@dataclass(frozen=True)
class Line:
    op: str
    defs: list[str]
    uses: list[str]


def measure(bench: Bench) -> Report | None:
    if bench.only not in "generated":
        return None
    real = [own for own in (shape(instance.path) for instance in functions()) if own["instructions"] in REAL_SIZES]
    with tempfile.TemporaryDirectory() as scratch:
        generate(bench, COUNT, Path(scratch))
        generated = [shape(path) for path in Path(scratch).glob("*.json")]
    groups = {f"{len(real)} real": real, f"{COUNT} generated": generated}
    rows = [
        {"": key, **{name: spread([own[key] for own in group]) for name, group in groups.items()}} for key in real[0]
    ]
    return Report(METHOD, [table(rows)], [])


def spread(numbers: Sequence[float]) -> str:
    low, *_, high = statistics.quantiles(numbers, n=10, method="inclusive")
    return f"{statistics.fmean(numbers):.1f} ({low:.1f} to {high:.1f})"


def parse(text: str) -> Line:
    left, _, right = text.rpartition("=")
    op, *uses = right.replace(",", " ").split()
    defs = [name.partition(":")[0] for name in left.replace(",", " ").split()]
    return Line(op, *([name for name in names if name != "_"] for names in (defs, uses)))


def shape(path: Path) -> dict[str, float]:
    blocks = json.loads(path.read_bytes())["program"]["blocks"]
    code = [[parse(text) for text in block.get("code", [])] for block in blocks]
    lines = [(block, line) for block, own in zip(blocks, code, strict=True) for line in own if line.op != "copy"]
    live = pressures(blocks, code)
    hot = sum(block.get("freq", 1) > blocks[0].get("freq", 1) for block, _ in lines)
    return {
        "instructions": len(lines),
        "instructions in a block": len(lines) / len(blocks),
        "branches in 100 instructions": 100 * sum(len(block.get("next", [])) > 1 for block in blocks) / len(lines),
        "% of instructions that run more often than the entry": 100 * hot / len(lines),
        "uses of a value": sum(len(line.uses) for _, line in lines) / sum(len(line.defs) for _, line in lines),
        "values live, on average": statistics.fmean(live),
        "values live, at most": max(live),
    }


def pressures(blocks: Sequence[dict[str, Any]], code: Sequence[Sequence[Line]]) -> list[int]:
    """How many names are live before each instruction."""
    entering: dict[str | None, set[str]] = {block.get("name"): set() for block in blocks}
    while True:
        before, counts = dict(entering), []
        for block, lines in zip(reversed(blocks), reversed(code), strict=True):
            live = {name for edge in block.get("next", []) for name in [*entering[edge["to"]], *edge.get("args", [])]}
            live.discard("_")
            for line in reversed(lines):
                live = live.difference(line.defs).union(line.uses)
                counts += [len(live)] * (line.op != "copy")
            entering[block.get("name")] = live.difference(block.get("params", []))
        if entering == before:
            return counts
