"""How many proved answers get a certificate, and what that costs."""

import json
import math
import shutil
import statistics
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from .. import instances, tools
from ..bench import GRACE, Bench, Job
from ..compiling import corpus
from ..compiling.importing import import_files
from ..compiling.machines import MACHINES
from ..compiling.reports import share
from ..figures import table
from ..instances import WORK, Instance
from ..page import Report
from ..runs import Run
from . import kernels

GENERATE = "generate --target all --count 400 --seed 7"
STRIDE = 6

METHOD = f"""\
Each instance is solved within {{limit:g}} s. If that proves its answer, it is solved again with `--certificate` and \
the same limit, and `check` confirms the result. The programs are those of `optimal-alloc {GENERATE}`, the kernels \
those of [kernels](#kernels), and each machine has every {STRIDE}th function of the [corpus](#corpus). Times are of \
the whole command, over that of the first `solve`, for all proved instances."""


@dataclass(frozen=True)
class Trial:
    plain: Run
    is_certified: bool
    bound: str
    seconds: float
    check_seconds: float
    size: int
    fault: str

    def row(self) -> dict[str, str]:
        return {
            **{key: self.plain.row()[key] for key in ("instance", "status", "cost", "seconds")},
            "certified": "yes" if self.is_certified else "no",
            "certified_bound": self.bound,
            "seconds_with_certificate": f"{self.seconds:.4f}",
            "seconds_to_check": f"{self.check_seconds:.4f}",
            "bytes": str(self.size),
            "fault": self.plain.fault or self.fault,
        }


def measure(bench: Bench) -> Report | None:
    limit, summaries, rows = bench.limit(10), [], []
    for name, members in groups(bench):
        runs = bench.once(Job(instance, "auto", limit) for instance in members)
        trials = [certify(bench, run) for run in runs if run.is_proved]
        if trials:
            summaries.append({"instances": name, "tried": len(runs)} | summary(trials))
            rows += [trial.row() for trial in trials]
    return Report(METHOD.format(limit=limit), [table(summaries)], rows) if rows else None


def groups(bench: Bench) -> Iterator[tuple[str, list[Instance]]]:
    functions = sorted((instances.INSTANCES / "functions").glob("*/*.json"))
    yield "bundled functions", bench.chosen(Instance(path, "bundled") for path in functions)
    folder = WORK / "generated-programs"
    shutil.rmtree(folder, ignore_errors=True)
    tools.require([bench.binary, *GENERATE.split(), "--out", folder], "no programs were generated")
    yield "programs", bench.chosen(Instance(path, "generated") for path in sorted(folder.rglob("*.json")))
    bundled = [Instance(path, "bundled") for path in instances.folder("kernels")]
    yield "kernels", bench.chosen([*bundled, *kernels.generated(bench)])
    for machine in (own for own in MACHINES if bench.only in own.name):
        paths = []
        for program in corpus.fetch():
            folder = WORK / "imported" / machine.name / program.name
            sources = [(source, [*program.flags, "-O2"]) for source in program.sources]
            import_files(bench.binary, machine, sources, folder)
            paths += [path for path in sorted(folder.glob("*/*.json")) if not path.name.endswith(".solution.json")]
        yield machine.name, [Instance(path, machine.name) for path in paths[::STRIDE]]


def certify(bench: Bench, plain: Run) -> Trial:
    with tempfile.TemporaryDirectory() as scratch:
        solution, certificate, output = (Path(scratch, f"{name}.json") for name in ("solution", "proof", "verdict"))
        patience, option = math.ceil(plain.limit) + GRACE, ["--certificate", str(certificate)]
        solved = bench.launch([*Job(plain.instance, "auto", plain.limit).arguments(), *option], patience, solution)
        checked = bench.launch(["check", plain.instance.path, solution, "--json", *option], patience, output)
        if not output.read_bytes():
            return Trial(plain, False, "", solved.seconds, checked.seconds, 0, checked.fault)
        verdict = json.loads(output.read_bytes())
        bound, fault = verdict["certified_bound"], verdict["fault"] or {}
        trial = Trial(
            plain,
            verdict["certified"],
            "" if bound is None else str(bound),
            solved.seconds,
            checked.seconds,
            certificate.stat().st_size,
            fault["message"] if fault.get("kind") == "certificate" else "",
        )
    print(*trial.row().values(), sep="\t", file=sys.stderr)
    return trial


def summary(trials: Sequence[Trial]) -> dict[str, object]:
    solving = [trial.seconds / trial.plain.seconds for trial in trials]
    checking = [trial.check_seconds / trial.plain.seconds for trial in trials]
    sizes = [trial.size / 1000 for trial in trials]
    return {
        "proved": len(trials),
        "certified": share(sum(trial.is_certified for trial in trials), len(trials)),
        "solving, median": f"{statistics.median(solving):.2f}",
        "solving, worst": f"{max(solving):.0f}",
        "checking, median": f"{statistics.median(checking):.2f}",
        "checking, worst": f"{max(checking):.2f}",
        "median kB": f"{statistics.median(sizes):,.0f}",
        "largest kB": f"{max(sizes):,.0f}",
    }
