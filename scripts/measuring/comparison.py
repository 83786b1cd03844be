"""Runs `optimal-alloc compare`, and reads what it wrote."""

import csv
import re
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from . import tools
from .bench import Bench
from .figures import table
from .instances import INFEASIBLE, ROOT, WORK, Instance
from .runs import Run

STATUSES = {"solved": "feasible", "infeasible": "infeasible", "unsolved": "unknown", "unsupported": "unsupported"}


@dataclass(frozen=True)
class Comparison:
    runs: dict[tuple[Instance, str], Run]
    paragraphs: list[str]


def compare(bench: Bench, instances: Sequence[Instance], limit: float) -> Comparison:
    paths = {str(instance.path.relative_to(ROOT)): instance for instance in instances}
    out = WORK / "comparison"
    command = [str(bench.binary), "compare", *paths, "--out", str(out), "--time-limit", str(limit)]
    printed = tools.require(command, "the comparison failed")
    bench.results.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(out / "results.csv", bench.results / "comparison.csv")
    shutil.copyfile(out / "excess.svg", bench.results / "excess.svg")
    with (out / "results.csv").open(encoding="utf-8", newline="") as file:
        records = list(csv.DictReader(file))
    if unreadable := [record["instance"] for record in records if not record["engine"]]:
        sys.exit(f"{unreadable[0]} cannot be read")
    runs = [recorded(paths[record["instance"]], record, limit) for record in records]

    rows, coverage = read_summary(printed)
    for row in rows:
        row["total cost"] = f"{sum(run.cost or 0 for run in runs if run.engine == row['engine']):,.1f}"
    paragraphs = [
        "### Heuristics against the optimum",
        f"{coverage}\nEvery engine has {limit:g} s here, whatever the size. "
        "Rows: [comparison.csv](comparison.csv). [The comparison](../docs/compare.md#figures) defines the columns; "
        "the total cost is over the instances that the engine solved.",
        table(rows),
        "![Each engine's excess over the optimum](excess.svg)",
    ]
    return Comparison({(run.instance, run.engine): run for run in runs}, paragraphs)


def read_summary(printed: str) -> tuple[list[dict[str, str]], str]:
    summary, coverage = printed.split("\n\n")
    headings, *lines = (re.split(r" {2,}", line) for line in summary.splitlines())
    return [dict(zip(headings, cells, strict=True)) for cells in lines], coverage.strip()


def tabulate(bench: Bench, paths: Sequence[Path], options: str, out: Path) -> tuple[list[str], list[dict[str, str]]]:
    """The command's own table, and a row for each instance with each engine's cost or outcome."""
    shutil.rmtree(out, ignore_errors=True)
    printed = tools.require([bench.binary, "compare", *paths, "--out", out, *options.split()], "the comparison failed")
    rows: dict[str, dict[str, str]] = {}
    with (out / "results.csv").open(encoding="utf-8", newline="") as file:
        for record in csv.DictReader(file):
            name = Path(record["instance"]).stem
            row = rows.setdefault(name, {"instance": name, "bound": record["bound"], "fault": ""})
            row[record["engine"]] = record["cost"] or record["outcome"]
            if record["outcome"] in ("invalid", "crashed"):
                row["fault"] = record["detail"]
    scores, coverage = read_summary(printed)
    engines = [score["engine"] for score in scores]
    complete = [row for row in rows.values() if all(row[own][0].isdigit() for own in engines if own != "regalloc2")]
    for score in scores:
        costs = [row[score["engine"]] for row in complete]
        score["common cost"] = f"{sum(map(Decimal, costs)):,.1f}" if all(own[0].isdigit() for own in costs) else "-"
    columns = (
        "[The comparison](../docs/compare.md#figures) defines the columns. The common cost is the total over the"
        f" {len(complete)} instances that all engines but regalloc2 solved."
    )
    return [table(scores), f"{coverage} {columns}"], list(rows.values())


def recorded(instance: Instance, record: dict[str, str], limit: float) -> Run:
    run = Run(instance, record["engine"], limit, float(record["seconds"]), float(record["peak_mib"] or 0))
    run.status = STATUSES.get(record["outcome"], "failed")
    if run.status == "feasible" and record["proved"] == "yes":
        run.status = "optimal"
    if run.status == "failed" or record["detail"].startswith("internal fault"):
        run.fault = record["detail"] or record["outcome"]
    run.cost = Decimal(record["cost"]) if record["cost"] else None
    # The row's bound is the reference's; a heuristic proves none.
    run.bound = Decimal(record["bound"] or INFEASIBLE) if run.engine == "auto" else Decimal(0)
    return run
