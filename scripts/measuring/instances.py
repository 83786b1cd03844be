"""The bundled instances, and what is known of them."""

import csv
import json
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
INSTANCES = ROOT / "instances"
# Generated instances, tools and resumable runs, which are too large or too local for results/.
WORK = ROOT / "target/measure"
# An infeasible instance has no cost at all, which compares as an infinite one.
INFEASIBLE = Decimal("Infinity")
SIZES = ("small", "medium", "large", "huge")


@dataclass(frozen=True)
class Instance:
    path: Path
    group: str
    optimum: Decimal | None = None

    @property
    def name(self) -> str:
        return self.path.relative_to(WORK if self.path.is_relative_to(WORK) else INSTANCES).as_posix()

    def write(self, text: str) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.write_text(text, encoding="utf-8")

    def instructions(self) -> int:
        return sum(len(block.get("code", [])) for block in json.loads(self.path.read_bytes())["program"]["blocks"])


def cases() -> Iterator[Instance]:
    with (INSTANCES / "cases/expected.tsv").open(encoding="utf-8") as table:
        rows = [row for row in csv.DictReader(table, delimiter="\t") if row["command"] == "solve"]
    for row in rows:
        path = INSTANCES / "cases" / row["file"]
        counts = [file["count"] for file in json.loads(path.read_bytes())["target"]["files"].values()]
        is_small = all(count == "unlimited" or count <= 8 for count in counts)
        optimum = INFEASIBLE if row["status"] == "infeasible" else Decimal(row["cost"])
        yield Instance(path, "files of at most 8" if is_small else "larger files", optimum)


def functions(*sizes: str) -> list[Instance]:
    return [Instance(path, size) for size in sizes or SIZES for path in folder(f"functions/{size}")]


def wide() -> list[Instance]:
    return [Instance(path, path.stem, Decimal(path.stem.split("-")[0])) for path in folder("wide")]


def examples() -> list[Instance]:
    return [Instance(path, path.stem) for path in folder("examples")]


def folder(name: str) -> list[Path]:
    return sorted((INSTANCES / name).glob("*.json"))
