"""What choosing the order gains on tight kernels and on GPUs, and how often all orders are proved."""

import json
import shutil
import statistics
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from ..bench import THREADS, Bench
from ..compiling import ciphers, corpus, kernels
from ..compiling.assembly import cycles, gpu_figure
from ..compiling.builds import build
from ..compiling.importing import import_files
from ..compiling.machines import AARCH64, MACHINES, Machine, attempt, llvm
from ..compiling.pairs import Pair, cc
from ..compiling.reports import against, share
from ..figures import table
from ..instances import WORK, Instance
from ..page import Report

LIMIT = 10.0
SMALL = 50
# LLVM has no model of the generic ARM processor.
PROCESSORS = {"x86-64": "-march=x86-64", "arm32": "-mcpu=cortex-a57"}
EACH = f" Each search has {{:g}} s on one thread, and {THREADS} run at once."

CIPHERS = """\
The functions of [ciphers](#ciphers), from `import --reorder`. The overhead is that of `solve`, without and with \
`--reorder`. The second table is `cc --reorder` over clang and over `cc`, all with `-march=x86-64` or \
`-mcpu=cortex-a57`: the instructions that one call executes under qemu, and the cycles that `llvm-mca` gives the \
function as straight code on that processor. Means are geometric."""
GPU = """\
`solve --minimise vgpr --reorder` on the kernels of [gpu](#gpu), from `import --reorder`, against the registers that \
clang states."""
PROOFS = f"`solve --reorder` on the [corpus](#corpus)'s AArch64 functions of up to {SMALL} instructions, from \
`import --reorder`."

Row = dict[str, Any]
Item = TypeVar("Item")


def each(make_row: Callable[[Item], Row], items: Iterable[Item]) -> list[Row]:
    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(make_row, items))


def solved(bench: Bench, path: Path, *options: str) -> Row:
    """The solution, and a `fault` if the command or the checker finds one."""
    limits = ["--threads", "1", "--time-limit", str(bench.limit(LIMIT))]
    text, fault = attempt([bench.binary, "solve", path, "--json", *limits, *options], path.parent)
    if fault:
        raise SystemExit(f"{path} has no allocation: {fault}")
    output = path.with_suffix(".answer")
    output.write_text(text, encoding="utf-8")
    solution: Row = json.loads(text)
    return solution | {"fault": bench.check(Instance(path, ""), output)}


def report(bench: Bench, method: str, tables: Sequence[Sequence[Row]], rows: Sequence[Row]) -> Report:
    cells = [{key: "" if cell is None else str(cell) for key, cell in row.items()} for row in rows]
    paragraphs = [f"LLVM {llvm('--version')}.", *map(table, tables)]
    return Report(method + EACH.format(bench.limit(LIMIT)), paragraphs, cells)


def measure_ciphers(bench: Bench) -> Report | None:
    machines = [own for own in MACHINES if own.name in PROCESSORS and bench.only in own.name]
    rows = {own.name: cipher_rows(bench, own) for own in machines}
    if not rows:
        return None
    means = [{"target": name} | overheads(own) for name, own in rows.items()]
    code = [{"target": name} | code_means(own, rival) for name, own in rows.items() for rival in ("clang", "cc")]
    return report(bench, CIPHERS, [means, code], [row for own in rows.values() for row in own])


def cipher_rows(bench: Bench, machine: Machine) -> list[Row]:
    processor = PROCESSORS[machine.name]
    tuned = replace(machine, flags=(*machine.flags, processor))

    def row_of(path: Path) -> Row:
        name, folder = path.stem, path.parent
        given, free = solved(bench, path), solved(bench, path, "--reorder")
        row = {"instance": f"{machine.name}/{name}", "given_overhead": given["overhead"]}
        row |= {key: free[key] for key in ("overhead", "status", "cost", "lower_bound")}
        program, plain = ciphers.program(name, tuned, folder), cc(bench, bench.limit(LIMIT))
        builds = {}
        for prefix, compiler in [("clang_", []), ("cc_", plain), ("", [*plain, "--reorder"])]:
            built = builds[prefix] = build(program, tuned, folder / f"{prefix}build", compiler, keeps_code=True)
            row[f"{prefix}executed"] = built.executed[name, name]
            row[f"{prefix}cycles"] = cycles(built.folder / f"{name}.s", name, machine, processor.partition("=")[2])
        row["reordered_blocks"] = builds[""].reports[name, name]["reordered_blocks"]
        pair = Pair(machine.name, name, builds["clang_"], builds[""])
        return row | {"fault": given["fault"] or free["fault"] or pair.fault}

    return each(row_of, ciphers.imported(bench.binary, machine, "--reorder"))


def mean_change(rows: Sequence[Row], ours: str, theirs: str) -> str:
    return f"{statistics.geometric_mean(row[ours] / row[theirs] for row in rows) - 1:+.1%}"


def overheads(rows: Sequence[Row]) -> Row:
    return {
        "overhead": against(*(sum(row[key] for row in rows) for key in ("overhead", "given_overhead"))),
        "mean": mean_change(rows, "overhead", "given_overhead"),
        "cheaper": sum(row["overhead"] < row["given_overhead"] for row in rows),
        "dearer": sum(row["overhead"] > row["given_overhead"] for row in rows),
        "proved": sum(row["status"] == "optimal" for row in rows),
        "reordered by `cc`": sum(row["reordered_blocks"] > 0 for row in rows),
    }


def code_means(rows: Sequence[Row], rival: str) -> Row:
    return {
        "over": rival,
        "executed": mean_change(rows, "executed", f"{rival}_executed"),
        "cycles": mean_change(rows, "cycles", f"{rival}_cycles"),
        "functions with more cycles": sum(row["cycles"] > row[f"{rival}_cycles"] for row in rows),
    }


def measure_gpu(bench: Bench) -> Report | None:
    rows = {own: gpu_rows(bench, own) for own in kernels.PROCESSORS if bench.only in own}
    sums = [
        {
            "target": name,
            "kernels": len(own),
            "vgprs": against(*(sum(row[key] for row in own) for key in ("vgprs", "clang_vgprs"))),
            "fewer than clang": sum(row["vgprs"] < row["clang_vgprs"] for row in own),
            "more": sum(row["vgprs"] > row["clang_vgprs"] for row in own),
            "number proved": sum(row["vgprs"] == row["lower_bound"] for row in own),
        }
        for name, own in rows.items()
    ]
    return report(bench, GPU, [sums], [row for own in rows.values() for row in own]) if rows else None


def gpu_rows(bench: Bench, processor: str) -> list[Row]:
    folder, stated = kernels.FOLDER / "reordered" / processor, dict[Path, int]()
    shutil.rmtree(folder, ignore_errors=True)
    for source in kernels.extract().values():
        code = kernels.compile_file(source, processor, folder).code
        command: list[str | Path] = [bench.binary, "import", source, "--reorder", "--out", source.stem]
        attempt([*command, "--", *kernels.flags(processor)], folder)
        stated |= {folder / source.stem / f"{name}.json": gpu_figure(own, "NumVgprs") for name, own in code.items()}

    def row_of(path: Path) -> Row:
        solution = solved(bench, path, "--reorder", "--minimise", "vgpr")
        return {
            "instance": f"{processor}/{path.stem}",
            "vgprs": solution["registers"]["count"],
            "lower_bound": solution["registers"]["lower_bound"],
            "clang_vgprs": stated[path],
            "fault": solution["fault"],
        }

    return each(row_of, stated)


def measure_proofs(bench: Bench) -> Report | None:
    folder = WORK / "imported" / "reordered"
    for program in corpus.fetch():
        sources = [(source, [*program.flags, "-O2"]) for source in program.sources]
        import_files(bench.binary, AARCH64, sources, folder / program.name, "--reorder")
    paths = [path for path in sorted(folder.glob("*/*/*.json")) if not path.name.endswith(".solution.json")]
    small = [own for path in paths if (own := Instance(path, "")).instructions() <= SMALL]

    def row_of(instance: Instance) -> Row:
        solution = solved(bench, instance.path, "--reorder")
        return {
            "instance": instance.name,
            "instructions": instance.instructions(),
            "reordered_blocks": sum("order" in block for block in solution["blocks"]),
        } | {key: solution[key] for key in ("status", "cost", "lower_bound", "fault")}

    if not (rows := each(row_of, bench.chosen(small))):
        return None
    counts = {
        "functions": len(rows),
        "proved over all orders": share(sum(row["status"] == "optimal" for row in rows), len(rows)),
        "reordered": sum(row["reordered_blocks"] > 0 for row in rows),
    }
    return report(bench, PROOFS, [[counts]], rows)
