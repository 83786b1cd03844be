"""Each program of the corpus, built twice."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..bench import Bench
from ..instances import WORK
from . import corpus
from .builds import Build, build, fault_in
from .machines import Machine
from .profiles import with_profile
from .reports import share

VECTOR_PHASE = ".vectors"
REPORTED = ("instructions", "engine", "our_cost", "lower_bound", "greedy_cost")


@dataclass(frozen=True)
class Pair:
    """One program, as clang builds it and as we do."""

    machine: str
    program: str
    theirs: Build
    ours: Build

    @property
    def functions(self) -> list[tuple[str, str]]:
        return [key for key in self.ours.reports if not key[1].endswith(VECTOR_PHASE)]

    @property
    def fault(self) -> str:
        is_same = self.theirs.output == self.ours.output
        return self.theirs.fault or self.ours.fault or ("" if is_same else "the program prints something else")


def cc(bench: Bench, seconds: float) -> list[str | Path]:
    return [bench.binary, "cc", "--no-cache", "--threads", "1", "--time-limit", str(seconds)]


def build_both(
    machine: Machine,
    ours: Sequence[str | Path],
    flags: Sequence[str] = (),
    *,
    keeps_code: bool = False,
    has_profile: bool = False,
) -> list[Pair]:
    pairs = []
    for plain in corpus.fetch():
        folder = WORK / "builds" / machine.name / plain.name
        program = replace(plain, flags=(*plain.flags, *flags))
        if has_profile:
            program = with_profile(program, machine, folder / "training")
        theirs = build(program, machine, folder / "clang", keeps_code=keeps_code)
        own = build(program, machine, folder / "ours", ours, keeps_code=keeps_code)
        pairs.append(Pair(machine.name, program.name, theirs, own))
    return pairs


def change(pairs: Sequence[Pair], figure: Callable[[Build], int]) -> str:
    return f"{sum(figure(own.ours) for own in pairs) / max(sum(figure(own.theirs) for own in pairs), 1) - 1:+.2%}"


def swollen_frames(pair: Pair) -> int:
    """Those over a quarter and 32 bytes larger than clang's."""
    return sum(size > 1.25 * pair.theirs.frames[key] + 32 for key, size in pair.ours.frames.items())


def whole_programs(pairs: Sequence[Pair]) -> dict[str, object]:
    ran = [(own.ours.executed[key], count) for own in pairs for key, count in own.theirs.executed.items()]
    ours, theirs = sum(own.ours.seconds for own in pairs), sum(own.theirs.seconds for own in pairs)
    return {
        "same output": f"{sum(not own.fault for own in pairs)} of {len(pairs)}",
        "functions run": share(sum(len(own.ours.executed) for own in pairs), sum(len(own.functions) for own in pairs)),
        "bytes": change(pairs, lambda own: sum(own.sizes.values())),
        "executed": change(pairs, lambda own: own.executed.total()),
        "functions that execute fewer": sum(ours < theirs for ours, theirs in ran),
        "more": share(sum(ours > theirs for ours, theirs in ran), len(ran)),
        "swollen frames": sum(map(swollen_frames, pairs)),
        "compile s": f"{ours:.0f} against {theirs:.0f}",
    }


def executed_by_program(pairs: Sequence[Pair]) -> dict[str, object]:
    changes = {pair.program: change([pair], lambda own: own.executed.total()) for pair in pairs}
    return {"executed on": pairs[0].machine, **changes}


def rows_of(pair: Pair) -> Iterator[dict[str, str]]:
    """A program that built no function still has a row for its fault."""
    for key, report in sorted(pair.ours.reports.items()) or [(("", ""), {})]:
        figures = {
            "instance": "/".join([pair.machine, *key]),
            **{name: report.get(name) for name in REPORTED},
            "seconds": f"{report.get('seconds', 0):.2f}",
            "bytes": pair.ours.sizes.get(key),
            "clang_bytes": pair.theirs.sizes.get(key),
            "frame": pair.ours.frames.get(key),
            "clang_frame": pair.theirs.frames.get(key),
            "executed": pair.ours.executed[key],
            "clang_executed": pair.theirs.executed[key],
            "fault": pair.fault or (fault_in(report) if report else ""),
        }
        yield {name: "" if cell is None else str(cell) for name, cell in figures.items()}
