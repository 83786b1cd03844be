#!/usr/bin/env python3
"""Measures the command on the bundled instances, and writes the figures to results/.

Exits with status 1 if any run gave a wrong answer. Running out of time is counted, and is no failure.
"""

import argparse
import csv
import json
import os
import platform
import re
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
INSTANCES = ROOT / "instances"
# An infeasible instance has no cost at all, which compares as an infinite one.
INFEASIBLE = Decimal("Infinity")
# A run that is this many seconds past its time limit is killed.
GRACE = 20
EXIT_STATUSES = {"optimal": 0, "feasible": 0, "infeasible": 3, "unknown": 4}
ENGINES = {
    "greedy": ["--engine", "greedy"],
    "auto": ["--engine", "auto"],
    "ilp": ["--engine", "ilp"],
    "sat-cadical": ["--engine", "sat", "--sat-solver", "cadical"],
    "sat-varisat": ["--engine", "sat", "--sat-solver", "varisat"],
}


@dataclass(frozen=True)
class Instance:
    path: Path
    group: str
    optimum: Decimal | None = None


# The rows of a comparison, by instance and engine.
Records = dict[tuple[Instance, str], dict[str, str]]


@dataclass(frozen=True)
class Suite:
    about: str
    instances: Callable[[], Iterable[Instance]]
    engines: Sequence[str]
    seconds: float = 10
    # Its runs are taken from one `optimal-alloc compare` of every heuristic.
    is_compared: bool = False


@dataclass
class Run:
    instance: Instance
    engine: str
    seconds: float
    peak_mib: float
    status: str = "failed"
    cost: Decimal | None = None
    bound: Decimal | None = None
    timed_out: bool = False
    fault: str = ""

    @property
    def is_proved(self) -> bool:
        return self.status in ("optimal", "infeasible")

    @property
    def gap(self) -> float:
        """The share of the cost that is not proved necessary; all of it without an allocation."""
        if self.is_proved or self.cost == 0:
            return 0
        return 1 if self.cost is None else float(1 - (self.bound or 0) / self.cost)


def cases() -> Iterator[Instance]:
    with (INSTANCES / "cases/expected.tsv").open(encoding="utf-8") as table:
        rows = [row for row in csv.DictReader(table, delimiter="\t") if row["command"] == "solve"]
    for row in rows:
        path = INSTANCES / "cases" / row["file"]
        counts = [file["count"] for file in json.loads(path.read_bytes())["target"]["files"].values()]
        is_small = all(count == "unlimited" or count <= 8 for count in counts)
        optimum = INFEASIBLE if row["status"] == "infeasible" else Decimal(row["cost"])
        yield Instance(path, "files of at most 8" if is_small else "larger files", optimum)


def functions() -> Iterator[Instance]:
    for size in ("small", "medium", "large", "huge"):
        yield from (Instance(path, size) for path in folder(f"functions/{size}"))


def wide() -> Iterator[Instance]:
    return (Instance(path, path.stem, Decimal(path.stem.split("-")[0])) for path in folder("wide"))


def examples() -> Iterator[Instance]:
    return (Instance(path, path.stem) for path in folder("examples"))


def folder(name: str) -> list[Path]:
    return sorted((INSTANCES / name).glob("*.json"))


SUITES = {
    "cases": Suite(
        "Small, hard problems with known optima, grouped by the number of registers in their finite files.",
        cases,
        ["auto", "ilp", "sat-cadical", "sat-varisat"],
    ),
    "functions": Suite("Real functions, grouped by size.", functions, ["greedy", "auto"], is_compared=True),
    "wide": Suite("Many values in runs, with known optima.", wide, ["greedy", "auto"]),
    "examples": Suite("The examples of the built-in targets and the tutorial.", examples, ["greedy", "auto"]),
}

METHOD = """\
# Results

`scripts/measure.py [SUITE...]` writes this page, and a `.tsv` file for each suite with one row for each run.

The release binary solves one instance at a time, once, with the default seed. Time is the wall time of the whole
process. Memory is its peak resident size, which on Linux is never below that of the Python process that starts it.
The runs of `functions` are those of `optimal-alloc compare`, which samples memory while the process runs.

| column | meaning |
| --- | --- |
| allocated | runs that gave an allocation; each is replayed by `optimal-alloc check` |
| proved | runs that ended `optimal` or `infeasible` |
| time-outs | runs that reached the time limit without a proof; they count in every time and gap |
| wrong | runs that failed, were rejected by `check`, contradict a known optimum or another engine, \
or cost more than `greedy` |
| mean gap | (cost - lower bound) / cost; 0% when proved, and 100% with no allocation |
| of greedy | the geometric mean of cost / `greedy`'s cost, where both are positive |
"""


def execute(command: Sequence[str | Path], limit: float) -> tuple[int, float, float]:
    """Returns the exit status, the wall time, and the peak memory in MiB."""
    start = time.monotonic()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    # Not `process.kill`, which may reap the child before `wait4` sees it.
    watchdog = threading.Timer(limit, os.kill, (process.pid, signal.SIGKILL))
    watchdog.start()
    try:
        _, status, usage = os.wait4(process.pid, 0)
    finally:
        watchdog.cancel()
    process.returncode = os.waitstatus_to_exitcode(status)
    return process.returncode, time.monotonic() - start, usage.ru_maxrss / 2 ** (20 if sys.platform == "darwin" else 10)


def parse(text: bytes) -> Any:
    return json.loads(text, parse_float=Decimal, parse_int=Decimal)


def measure(binary: Path, instance: Instance, engine: str, limit: float) -> Run:
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch) / "solution.json"
        options = [*ENGINES[engine], "--time-limit", str(limit), "-o", str(output)]
        code, seconds, peak_mib = execute([binary, "solve", instance.path, *options], limit + GRACE)
        run = Run(instance, engine, seconds, peak_mib, timed_out=seconds >= limit)
        solution = parse(output.read_bytes()) if output.exists() else None
        if solution is None or code != EXIT_STATUSES[solution["status"]]:
            run.fault = f"exit status {code}"
            return run
        run.status, run.cost = solution["status"], solution["cost"]
        run.bound = INFEASIBLE if run.status == "infeasible" else solution["lower_bound"]
        run.timed_out &= not run.is_proved
        run.fault = next((note for note in solution["notes"] if note.startswith("internal fault")), "")
        if run.cost is not None:
            check = subprocess.run([binary, "check", instance.path, output], capture_output=True, text=True)
            if check.returncode != 0:
                run.fault = "check: " + " ".join((check.stdout or check.stderr).split())
        return run


def contradiction(run: Run, peers: Sequence[Run]) -> str:
    """Compares a run with the known optimum and with the other runs of its instance."""
    optimum = run.instance.optimum
    if optimum is not None and run.cost is not None and run.cost < optimum:
        return f"the cost is below the known optimum, {optimum}"
    if optimum is not None and run.bound is not None and run.bound > optimum:
        return f"the bound is above the known optimum, {optimum}"
    for peer in peers:
        if peer.cost is not None and run.bound is not None and run.bound > peer.cost:
            return f"the bound is above the cost from {peer.engine}"
        if peer.engine == "greedy" and peer.cost is not None and (run.cost is None or run.cost > peer.cost):
            return "worse than greedy"
    return ""


def compare(binary: Path, instances: Sequence[Instance], limit: float, results: Path) -> tuple[Records, str]:
    """Stores the rows and a plot of a comparison, and returns the rows and its part of the page."""
    paths = {str(instance.path.relative_to(ROOT)): instance for instance in instances}
    # Outside results/, since the stored runs are large; they let an interrupted measurement resume.
    out = ROOT / "target/comparison"
    command = [str(binary), "compare", *paths, "--out", str(out), "--time-limit", str(limit)]
    printed = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, encoding="utf-8")
    if printed.returncode != 0:
        sys.exit(f"the comparison ended with status {printed.returncode}")
    results.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(out / "results.csv", results / "comparison.csv")
    shutil.copyfile(out / "excess.svg", results / "excess.svg")
    with (out / "results.csv").open(encoding="utf-8", newline="") as file:
        records = {(paths[record["instance"]], record["engine"]): record for record in csv.DictReader(file)}
    if unreadable := [instance for instance, engine in records if not engine]:
        sys.exit(f"{unreadable[0].path} cannot be read")
    table, coverage = printed.stdout.split("\n\n")
    headings, *rows = (re.split(r" {2,}", line) for line in table.splitlines())
    lines = [
        "\n### Heuristics against the optimum\n",
        coverage.strip(),
        "Rows: [comparison.csv](comparison.csv). [The comparison](../docs/compare.md#figures) defines the columns.\n",
        *("| " + " | ".join(cells) + " |" for cells in [headings, ["---"] * len(headings), *rows]),
        "\n![Each engine's excess over the optimum](excess.svg)\n",
    ]
    return records, "\n".join(lines)


def recorded(instance: Instance, record: dict[str, str], limit: float) -> Run:
    """A run from its row in a comparison."""
    run = Run(instance, record["engine"], float(record["seconds"]), float(record["peak_mib"] or 0))
    solved = "optimal" if record["proved"] == "yes" else "feasible"
    run.status = {"solved": solved, "infeasible": "infeasible", "unsolved": "unknown"}.get(record["outcome"], "failed")
    if run.status == "failed" or record["detail"].startswith("internal fault"):
        run.fault = record["detail"] or record["outcome"]
    run.cost = Decimal(record["cost"]) if record["cost"] else None
    # The row's bound is the reference's; a heuristic proves none.
    run.bound = Decimal(record["bound"] or INFEASIBLE) if run.engine == "auto" else Decimal(0)
    run.timed_out = run.seconds >= limit and not run.is_proved
    return run


def run_suite(binary: Path, suite: Suite, limit: float, only: str, results: Path) -> tuple[list[Run], str]:
    """Returns the runs, and the comparison's part of the page if the suite has one."""
    instances = [instance for instance in suite.instances() if only in name_of(instance)]
    records, comparison = compare(binary, instances, limit, results) if suite.is_compared and instances else ({}, "")
    runs = []
    for instance in instances:
        if records:
            peers = [recorded(instance, records[instance, engine], limit) for engine in suite.engines]
        else:
            peers = [measure(binary, instance, engine, limit) for engine in suite.engines]
        for run in peers:
            run.fault = run.fault or contradiction(run, peers)
            print(*row(run).values(), sep="\t", file=sys.stderr)
        runs += peers
    return runs, comparison


def name_of(instance: Instance) -> str:
    return instance.path.relative_to(INSTANCES).as_posix()


def row(run: Run) -> dict[str, str]:
    def number(value: Decimal | None) -> str:
        return "" if value is None or value == INFEASIBLE else str(value)

    return {
        "instance": name_of(run.instance),
        "engine": run.engine,
        "status": run.status,
        "cost": number(run.cost),
        "lower_bound": number(run.bound),
        "expected": "infeasible" if run.instance.optimum == INFEASIBLE else number(run.instance.optimum),
        "seconds": f"{run.seconds:.3f}",
        "peak_mib": f"{run.peak_mib:.0f}",
        "timed_out": "yes" if run.timed_out else "no",
        "fault": run.fault,
    }


def figures(runs: Sequence[Run], greedy: dict[Instance, Decimal]) -> dict[str, object]:
    ratios = [float(run.cost / greedy[run.instance]) for run in runs if run.cost and run.instance in greedy]
    return {
        "instances": runs[0].instance.group,
        "engine": runs[0].engine,
        "runs": len(runs),
        "allocated": sum(run.cost is not None for run in runs),
        "proved": sum(run.is_proved for run in runs),
        "time-outs": sum(run.timed_out for run in runs),
        "wrong": sum(bool(run.fault) for run in runs),
        "mean gap": f"{statistics.fmean(run.gap for run in runs):.1%}",
        **({"of greedy": f"{statistics.geometric_mean(ratios):.1%}" if ratios else ""} if greedy else {}),
        "median s": f"{statistics.median(run.seconds for run in runs):.2f}",
        "longest s": f"{max(run.seconds for run in runs):.2f}",
        "peak MiB": f"{max(run.peak_mib for run in runs):.0f}",
    }


def summary(name: str, runs: Sequence[Run], limit: float, only: str) -> str:
    groups = defaultdict(list)
    for run in runs:
        groups[run.instance.group, run.engine].append(run)
    greedy = {run.instance: run.cost for run in runs if run.engine == "greedy" and run.cost}
    rows = [figures(group, greedy) for group in groups.values()]
    table: list[Iterable[object]] = [rows[0].keys(), ["---"] * len(rows[0]), *(cells.values() for cells in rows)]
    selection = f" Only instances with `{only}` in their path." if only else ""
    lines = [
        f"## {name}\n",
        f"{SUITES[name].about}{selection} The time limit is {limit:g} s. Rows: [{name}.tsv]({name}.tsv).\n",
        f"Measured on {date.today()}: {hardware()}.\n",
        *("| " + " | ".join(map(str, cells)) + " |" for cells in table),
    ]
    return "\n".join(lines) + "\n"


def hardware() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    processor = model[1] if model else platform.processor() or "unknown processor"
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return f"{processor}, {cores} cores, {memory:.0f} GiB, {platform.system()} {platform.machine()}"


def store(results: Path, name: str, runs: Sequence[Run], section: str) -> None:
    """Replaces one suite's rows and its section of the page, and keeps those of the others."""
    results.mkdir(parents=True, exist_ok=True)
    with (results / f"{name}.tsv").open("w", encoding="utf-8", newline="") as table:
        writer = csv.DictWriter(table, list(row(runs[0])), delimiter="\t", lineterminator="\n")
        writer.writeheader()
        writer.writerows(map(row, runs))
    page = results / "README.md"
    old = re.split(r"\n(?=## )", page.read_text(encoding="utf-8"))[1:] if page.exists() else []
    sections = {text.split()[1]: text for text in [*old, section]}
    page.write_text("\n".join([METHOD, *(sections[suite] for suite in SUITES if suite in sections)]), encoding="utf-8")


def build() -> Path:
    command = ["cargo", "build", "--release", "--locked", "--message-format=json-render-diagnostics"]
    result = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE)
    if result.returncode != 0:
        sys.exit("the build failed; scripts/setup installs the tools that it needs")
    return next(Path(path) for line in result.stdout.splitlines() if (path := json.loads(line).get("executable")))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}; all by default")
    parser.add_argument("--binary", type=Path, help="measure this binary, and build none")
    parser.add_argument("--results", type=Path, default=ROOT / "results", metavar="FOLDER", help="write here instead")
    parser.add_argument("--time-limit", type=float, metavar="SECONDS", help="in place of each suite's own")
    parser.add_argument("--only", default="", metavar="TEXT", help="only instances with this text in their path")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.suites if name not in SUITES]:
        parser.error(f"unknown suite {unknown[0]}; choose from {', '.join(SUITES)}")
    if arguments.binary and not arguments.binary.is_file():
        parser.error(f"there is no file {arguments.binary}")

    binary = arguments.binary.resolve() if arguments.binary else build()
    measured = []
    for name in arguments.suites or SUITES:
        limit = SUITES[name].seconds if arguments.time_limit is None else arguments.time_limit
        runs, comparison = run_suite(binary, SUITES[name], limit, arguments.only, arguments.results)
        if runs:
            section = summary(name, runs, limit, arguments.only) + comparison
            store(arguments.results, name, runs, section)
            print(section)
            measured += runs
    if not measured:
        parser.error(f"no instance has {arguments.only} in its path")
    return int(any(run.fault for run in measured))


if __name__ == "__main__":
    sys.exit(main())
