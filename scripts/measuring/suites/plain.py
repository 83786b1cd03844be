"""The suites that run each engine once on each instance."""

from collections.abc import Iterable, Sequence

from .. import instances
from ..bench import Bench, Job
from ..figures import overview
from ..instances import Instance
from ..page import Report
from ..runs import SEARCHES, Run

RESERVE = "x9..x17,x24..x28"


def cases(bench: Bench) -> Report | None:
    about = "Small, hard problems with known optima, grouped by the number of registers in their finite files."
    return measure(bench, about, instances.cases(), SEARCHES)


def pressure(bench: Bench) -> Report | None:
    about = f"The medium functions, with `--reserve {RESERVE}`."
    return measure(bench, about, instances.functions("medium"), ["greedy", "auto"], RESERVE)


def examples(bench: Bench) -> Report | None:
    about = "The examples of the built-in targets and the tutorial."
    return measure(bench, about, instances.examples(), ["greedy", "auto"])


def measure(
    bench: Bench, about: str, members: Iterable[Instance], engines: Sequence[str], reserve: str = "", memory: str = ""
) -> Report | None:
    limit = bench.limit(10)
    runs: list[Run] = []
    for instance in bench.chosen(members):
        runs += bench.once(Job(instance, engine, limit, reserve=reserve, memory=memory) for engine in engines)
    if not runs:
        return None
    return Report(f"{about} The time limit is {limit:g} s.", [overview(runs)], [run.row() for run in runs])
