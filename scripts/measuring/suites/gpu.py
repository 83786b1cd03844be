"""CLBlast's kernels on two GPUs, against LLVM's greedy allocator."""

import json
import shutil
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..bench import THREADS, Bench
from ..compiling import kernels
from ..compiling.assembly import gpu_figure, gpu_traffic
from ..compiling.builds import fault_in
from ..compiling.machines import attempt, llvm
from ..compiling.pairs import cc
from ..compiling.reports import against, obstacles, overhead, proofs
from ..figures import table
from ..page import Report

LIMIT = 10.0
STATED = {"vgprs": "NumVgprs", "sgprs": "NumSgprs", "waves": "Occupancy"}
COUNTED = ("copies", "spills", "reloads")
METHOD = """\
CLBlast's kernels, in single precision, are compiled at `-O2` by `cc`, with {:g} s on one thread for each, and by \
clang alone. Both pass LLVM's machine verifier and its assembler; nothing is run. The third table has sums over the \
kernels, ours against clang's: registers and waves as the compiler states them, and copies, spills and reloads \
as counted in the assembly, unweighted and in single registers. `cc` pays for registers only where a wave is lost. The \
last table is `solve --minimise vgpr` on the imported kernels, in the same time."""

Row = dict[str, Any]


def measure(bench: Bench) -> Report | None:
    processors, sources = [own for own in kernels.PROCESSORS if bench.only in own], kernels.extract().values()
    if not processors:
        return None
    rows = {}
    with ThreadPoolExecutor(THREADS) as pool:
        for own in processors:
            tasks = [pool.submit(rows_of, bench, source, own) for source in sources]
            rows[own] = [row for task in tasks for row in task.result()]
    reports = {name: [row.pop("report") for row in own] for name, own in rows.items()}
    paragraphs = [
        f"LLVM {llvm('--version')}.",
        table([{"target": name} | proofs(own) for name, own in reports.items()]),
        table([{"target": name} | overhead(own) for name, own in reports.items()]),
        table([{"target": name} | sums(own) for name, own in rows.items()]),
        table([{"target": name} | fewest(own) for name, own in rows.items()]),
        *([table(reasons)] if (reasons := list(obstacles(reports))) else []),
    ]
    cells = [
        {key: "" if cell is None else str(cell) for key, cell in row.items()} for own in rows.values() for row in own
    ]
    return Report(METHOD.format(bench.limit(LIMIT)), paragraphs, cells)


def figures(code: str) -> dict[str, int]:
    return {key: gpu_figure(code, name) for key, name in STATED.items()} | asdict(gpu_traffic(code))


def rows_of(bench: Bench, source: Path, processor: str) -> list[Row]:
    folder, seconds = kernels.FOLDER / processor / source.stem, bench.limit(LIMIT)
    shutil.rmtree(folder, ignore_errors=True)
    theirs = kernels.compile_file(source, processor, folder / "clang")
    ours = kernels.compile_file(source, processor, folder / "ours", cc(bench, seconds))
    attempt([bench.binary, "import", source, "--out", folder, "--", *kernels.flags(processor)], folder)
    if theirs.fault or ours.fault:
        raise SystemExit(f"{source.name} does not compile for {processor}: {theirs.fault or ours.fault}")
    rows = []
    for name, code in theirs.code.items():
        report = ours.reports[name]
        solve: list[str | Path] = [bench.binary, "solve", f"{name}.json", "--minimise", "vgpr", "--json"]
        least = json.loads(attempt([*solve, "--threads", "1", "--time-limit", str(seconds)], folder)[0] or "{}")
        rows.append(
            {"instance": f"{processor}/{name}", "report": report}
            | {key: report[key] for key in ("instructions", "status", "cost", "lower_bound", "greedy_cost")}
            | figures(ours.code[name])
            | {f"clang_{key}": count for key, count in figures(code).items()}
            | {f"fewest_{key}": least.get("registers", {}).get(key) for key in ("count", "lower_bound")}
            | {"fault": fault_in(report)}
        )
    return rows


def sums(rows: Sequence[Row]) -> dict[str, object]:
    keys = [*STATED, *COUNTED]
    return {key: against(sum(row[key] for row in rows), sum(row[f"clang_{key}"] for row in rows)) for key in keys} | {
        "kernels with more waves": sum(row["waves"] > row["clang_waves"] for row in rows),
        "with fewer": sum(row["waves"] < row["clang_waves"] for row in rows),
    }


def fewest(rows: Sequence[Row]) -> dict[str, object]:
    found = [row for row in rows if row["fewest_count"] is not None]
    return {
        "kernels with an answer": len(found),
        "number proved": sum(row["fewest_count"] == row["fewest_lower_bound"] for row in found),
        "fewest vgprs": against(sum(row["fewest_count"] for row in found), sum(row["clang_vgprs"] for row in found)),
        "kernels with fewer than clang": sum(row["fewest_count"] < row["clang_vgprs"] for row in found),
        "with more": sum(row["fewest_count"] > row["clang_vgprs"] for row in found),
    }
