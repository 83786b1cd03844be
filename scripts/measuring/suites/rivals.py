"""`auto` against general solvers on the exported model."""

import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from ..bench import Bench, Job, one_line
from ..figures import peak, table
from ..instances import Instance, functions
from ..page import Report
from ..race import RIVALS, Attempt, Installation, Race, Rival, install
from ..runs import Run, number

METHOD = """\
`auto` against the fastest of three general solvers, on the small and medium functions. The rivals solve the model from
[`export`](../docs/command.md#export) to a gap of 0. A side with no proof in {limit:g} s counts as {limit:g} s.
Our time is the whole process. A rival's is its search alone: it excludes the export, Python's start-up, reading the
file and loading the model into the solver. HiGHS and RC2 run side by side and CP-SAT after them, and each is stopped
once it cannot be the fastest."""

SETTINGS = {
    "highs": "one thread",
    "rc2": "RC2-B of the MaxSAT Evaluation 2018: stratified, with Glucose 3, at-most-one detection, and core "
    "exhaustion and minimisation",
    "cp-sat": "two workers, and an exact integer objective",
}

COLUMNS = """\
`times faster` is the geometric mean of the best rival's time over ours, and `losses` counts the functions on which a
rival was faster. The model's optimum is a lower bound on the cost: one above our checked cost is `wrong`, as is a rival
that fails or disagrees with another, and `below` counts those under a cost that we proved. A function whose model is
too large to export is left out of the rivals' figures."""


@dataclass(frozen=True)
class Match:
    ours: Run
    # Empty if there is no model.
    attempts: dict[Rival, Attempt]

    @property
    def winner(self) -> Rival | None:
        solved = {rival: attempt.seconds for rival, attempt in self.attempts.items() if attempt.status == "solved"}
        return min(
            (rival for rival in solved if solved[rival] <= self.ours.limit), key=solved.__getitem__, default=None
        )

    @property
    def their_seconds(self) -> float:
        return self.attempts[self.winner].seconds if self.winner else self.ours.limit

    @property
    def ratio(self) -> float:
        return self.their_seconds / (
            min(self.ours.seconds, self.ours.limit) if self.ours.is_proved else self.ours.limit
        )

    @property
    def optima(self) -> set[Decimal]:
        return {Decimal(attempt.optimum) for attempt in self.attempts.values() if attempt.status == "solved"}

    @property
    def is_below(self) -> bool:
        return self.ours.is_proved and any(optimum < (self.ours.bound or 0) for optimum in self.optima)

    @property
    def fault(self) -> str:
        if self.ours.fault:
            return self.ours.fault
        if self.ours.cost is not None and any(optimum > self.ours.cost for optimum in self.optima):
            return "a rival's optimum is above our checked cost"
        if len(self.optima) > 1:
            return "the rivals' optima differ"
        # Counted as a time-out, a crash would flatter us.
        return next((f"{rival.name} failed" for rival, run in self.attempts.items() if run.status == "failed"), "")

    def row(self) -> dict[str, str]:
        row = self.ours.row()
        for rival in RIVALS:
            attempt = self.attempts.get(rival)
            row[f"{rival.name}_status"] = attempt.status if attempt else "no model"
            row[f"{rival.name}_seconds"] = f"{attempt.seconds:.4f}" if attempt else ""
        return row | {
            "best_rival": self.winner.name if self.winner else "",
            "rival_optimum": number(max(self.optima, default=None)),
            "ratio": f"{self.ratio:.3f}" if self.attempts else "",
            "note": "the model's optimum is below our proved cost" if self.is_below else "",
            "fault": self.fault,
        }


def measure(bench: Bench) -> Report | None:
    instances = bench.chosen(functions("small", "medium"))
    if not instances:
        return None
    limit = bench.limit(20)
    installation = install(bench.rivals_python)
    matches = []
    for instance in instances:
        matches.append(play(bench, installation, instance, limit))
        print(*matches[-1].row().values(), sep="\t", file=sys.stderr)

    groups = {size: [match for match in matches if match.ours.instance.group == size] for size in ("small", "medium")}
    rows = [figures(name, group) for name, group in {**groups, "all": matches}.items() if group]
    rivals = [
        {
            "rival": f"{rival.name} ({rival.package} {version})",
            "reads": rival.format,
            "settings": SETTINGS[rival.name],
            "fastest rival on": sum(match.winner == rival for match in matches),
        }
        for rival, version in installation.versions.items()
    ]
    return Report(METHOD.format(limit=limit), [table(rows), COLUMNS, table(rivals)], [match.row() for match in matches])


def play(bench: Bench, installation: Installation, instance: Instance, limit: float) -> Match:
    ours = bench.run(Job(instance, "auto", limit))
    with tempfile.TemporaryDirectory() as scratch:
        models = {rival.format: Path(scratch, f"model.{rival.format}") for rival in RIVALS}
        for format, path in models.items():
            command = [str(bench.binary), "export", str(instance.path), "--format", format, "-o", str(path)]
            export = subprocess.run(command, capture_output=True, text=True)
            if export.returncode != 0:
                # Status 2 is the refusal of a large model; any other is a crash.
                if export.returncode != 2:
                    ours.fault = ours.fault or one_line(f"export: exit status {export.returncode} {export.stderr}")
                print(export.stderr, end="", file=sys.stderr)
                return Match(ours, {})
        return Match(ours, Race(installation, models, limit).run())


def figures(name: str, matches: Sequence[Match]) -> dict[str, object]:
    raced = [match for match in matches if match.attempts]
    return {
        "instances": name,
        "runs": len(matches),
        "exported": len(raced),
        "we proved": sum(match.ours.is_proved for match in matches),
        "a rival solved": sum(match.winner is not None for match in raced),
        "our time-outs": sum(match.ours.timed_out for match in matches),
        "their time-outs": sum(match.winner is None for match in raced),
        "losses": sum(match.ratio < 1 for match in raced),
        "below": sum(match.is_below for match in raced),
        "wrong": sum(bool(match.fault) for match in matches),
        "times faster": f"{statistics.geometric_mean(match.ratio for match in raced):.1f}" if raced else "",
        "our peak MiB": peak(match.ours for match in matches),
    }
