"""The baselines where the machine is odd, and a trained allocator on real code."""

import json
import shutil
from pathlib import Path

from .. import instances, tools
from ..bench import THREADS, Bench
from ..comparison import tabulate
from ..compiling import corpus
from ..compiling.machines import AARCH64, LLVM_CONFIG
from ..instances import ROOT, WORK
from ..page import Report

KERNEL_OPTIONS = "--engines greedy,linear-scan,colouring,priority,regalloc2 --threads 2"
LABEL_OPTIONS = "--format npz --effort 20000"
COMPARE_OPTIONS = "--engines greedy,linear-scan,colouring,priority --effort 20000 --threads 1"
HELD_OUT = ("zlib", "fonts")


def measure(bench: Bench) -> Report | None:
    paths = [path.relative_to(ROOT) for path in instances.folder("kernels") if bench.only in path.stem]
    if not paths:
        return None
    options = f"{KERNEL_OPTIONS} --time-limit {bench.limit(10):g}"
    method = f"`optimal-alloc compare instances/kernels {options}`."
    return Report(method, *tabulate(bench, paths, options, WORK / "baselines"))


def measure_learned(bench: Bench) -> Report | None:
    if bench.only not in "learned":
        return None
    folder = WORK / "learned"
    shutil.rmtree(folder, ignore_errors=True)
    functions, labels, unseen = (folder / name for name in ["functions", "labels", "unseen"])
    for program in corpus.fetch():
        importing: list[str | Path] = ["env", f"LLVM_CONFIG={LLVM_CONFIG}", bench.binary, "import"]
        importing += [database(program, folder), "--project", program.name, "--out", functions]
        tools.require(importing, "import failed")
    tools.require([bench.binary, "label", functions, "--out", labels, *LABEL_OPTIONS.split()], "label failed")
    example: list[str | Path] = [ROOT / "target/venv/bin/python", ROOT / "examples/learned_spills.py", labels, unseen]
    said = tools.require([*example, "--hold-out", *HELD_OUT], "the example failed; run scripts/test-python first")
    method = (
        "[`learned_spills.py`](../examples/learned_spills.py) on the corpus for AArch64, from compilation databases."
        f" It is labelled with `{LABEL_OPTIONS}`, `{'` and `'.join(HELD_OUT)}` are held out, and those are compared"
        f" with `{COMPARE_OPTIONS}`. It is {'; '.join(said.splitlines())}."
    )
    paths = [unseen.relative_to(ROOT)]
    return Report(method, *tabulate(bench, paths, f"{COMPARE_OPTIONS} --jobs {THREADS}", folder / "report"))


def database(program: corpus.Program, folder: Path) -> Path:
    words = ["clang", *AARCH64.flags, *program.flags, "-O2", "-c"]
    entries = [{"directory": str(folder), "file": str(own), "arguments": [*words, str(own)]} for own in program.sources]
    path = folder / program.name / "compile_commands.json"
    path.parent.mkdir(parents=True)
    path.write_text(json.dumps(entries), encoding="utf-8")
    return path
