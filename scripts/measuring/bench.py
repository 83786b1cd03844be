"""Runs the command, one process at a time, and checks every answer."""

import hashlib
import json
import math
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path

from . import tools
from .instances import INFEASIBLE, Instance
from .runs import Run, judged, merged

THREADS = 2
# The memory limit of the suites about register pressure.
PRESSURE_MEMORY = "1 GiB"
# A run that is this many seconds past its time limit is killed.
GRACE = 20
# Slow runs need few repeats: past the fewest rounds, none starts once this many seconds are spent.
FEWEST_ROUNDS, REPEAT_SECONDS = 3, 20
EXIT_STATUSES = {"optimal": 0, "feasible": 0, "infeasible": 3, "unknown": 4}
ENGINE_OPTIONS = {f"sat-{solver}": ["--engine", "sat", "--sat-solver", solver] for solver in ("cadical", "varisat")}


@dataclass(frozen=True)
class Job:
    instance: Instance
    engine: str
    limit: float
    command: str = "solve"
    reserve: str = ""
    memory: str = ""

    def arguments(self) -> list[str]:
        return [
            *(self.command, str(self.instance.path), "--json", "--time-limit", str(self.limit)),
            *ENGINE_OPTIONS.get(self.engine, ["--engine", self.engine]),
            *(["--threads", str(THREADS)] if self.command == "solve" else []),
            *(["--reserve", self.reserve] if self.reserve else []),
            *(["--memory-limit", self.memory] if self.memory else []),
        ]


@dataclass(frozen=True)
class Ending:
    code: int
    seconds: float
    peak_mib: float
    errors: str

    @property
    def fault(self) -> str:
        return one_line(f"exit status {self.code} {self.errors[-200:]}")


@dataclass(frozen=True)
class Bench:
    binary: Path
    results: Path
    only: str
    time_limit: float | None
    rivals_python: str | None
    graphs: Path | None
    # Repeats mostly print the same solution, which needs checking once.
    verdicts: dict[tuple[Path, bytes], str] = field(default_factory=dict)

    def limit(self, usual: float) -> float:
        return usual if self.time_limit is None else self.time_limit

    def chosen(self, instances: Iterable[Instance]) -> list[Instance]:
        return [instance for instance in instances if self.only in instance.name]

    def once(self, jobs: Iterable[Job]) -> list[Run]:
        return judged([self.run(job) for job in jobs])

    def repeated(self, jobs: Sequence[Job], rounds: int) -> list[Run]:
        """The jobs take turns, so that a change in the machine's load meets all of them."""
        done: list[list[Run]] = []
        while len(done) < rounds:
            if len(done) >= FEWEST_ROUNDS and sum(run.seconds for runs in done for run in runs) > REPEAT_SECONDS:
                break
            done.append([self.run(job) for job in jobs])
        return judged([merged(repeats) for repeats in zip(*done, strict=True)])

    def run(self, job: Job) -> Run:
        with tempfile.TemporaryDirectory() as scratch:
            output = Path(scratch, "solution.json")
            ending = self.launch(job.arguments(), math.ceil(job.limit) + GRACE, output)
            run = Run(job.instance, job.engine, job.limit, ending.seconds, ending.peak_mib)
            try:
                solution = json.loads(output.read_bytes(), parse_float=Decimal, parse_int=Decimal)
            except ValueError:
                solution = None
            if solution is None or ending.code != EXIT_STATUSES[solution["status"]]:
                run.fault = ending.fault
                return run
            run.status = "unsupported" if solution.get("unsupported") else solution["status"]
            run.cost, run.overhead = solution["cost"], solution.get("overhead")
            run.bound = INFEASIBLE if run.status == "infeasible" else solution["lower_bound"]
            run.fault = next((note for note in solution["notes"] if note.startswith("internal fault")), "")
            # The checker enforces only the restrictions that a solution records.
            if job.reserve and not solution["problem"].get("restrictions", {}).get("reserve"):
                run.fault = "the solution reserves no registers"
            if run.cost is not None:
                run.fault = self.check(job.instance, output) or run.fault
            return run

    def launch(self, arguments: Sequence[str | Path], patience: int, output: Path) -> Ending:
        """The run is killed after `patience` seconds."""
        usage = output.with_suffix(".usage")
        command: list[str | Path] = [tools.launcher(), str(patience), usage, self.binary, *arguments]
        with output.open("wb") as file:
            ended = subprocess.run(command, stdout=file, stderr=subprocess.PIPE, check=True)
        code, seconds, peak = usage.read_text().split()
        return Ending(int(code), float(seconds), int(peak) / 2**20, ended.stderr.decode(errors="replace"))

    def check(self, instance: Instance, solution: Path) -> str:
        key = instance.path, hashlib.sha256(solution.read_bytes()).digest()
        if key not in self.verdicts:
            ended = subprocess.run([self.binary, "check", instance.path, solution], capture_output=True, text=True)
            self.verdicts[key] = one_line(f"check: {ended.stdout or ended.stderr}") if ended.returncode else ""
        return self.verdicts[key]


def one_line(text: str) -> str:
    return " ".join(text.split())
