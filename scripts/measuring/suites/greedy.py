"""The speed of `greedy`: against regalloc2, and against itself on ten times the instructions."""

import json
from collections.abc import Sequence

from ..bench import FEWEST_ROUNDS, Bench, Job
from ..chain import chain
from ..figures import counts, peak, table
from ..instances import WORK, Instance, functions
from ..page import Report
from ..runs import Run

ENGINES = ("greedy", "regalloc2")
ROUNDS = 5
COPIES = (10, 100)
# A hundred copies of a longer function can have a solution too large for `check` to read.
LONGEST_CHAINED = 300


def measure(bench: Bench) -> Report | None:
    limit = bench.limit(60)
    duels = [
        bench.repeated([Job(instance, engine, limit) for engine in ENGINES], ROUNDS)
        for instance in bench.chosen(functions())
    ]
    if not duels:
        return None
    originals = [instance for instance in functions("large") if instance.instructions() <= LONGEST_CHAINED][::2]
    chains = [
        bench.repeated([Job(chained(instance, copies), "greedy", limit) for copies in COPIES], ROUNDS)
        for instance in bench.chosen(originals)
    ]
    method = (
        f"`greedy` against `regalloc2` on the real functions. The time limit is {limit:g} s. The runs that are "
        f"compared take turns, {ROUNDS} times, or as few as {FEWEST_ROUNDS} if they are slow."
    )
    paragraphs = against_regalloc2(duels) + (scaling(chains) if chains else [])
    return Report(method, paragraphs, [run.row() for runs in duels + chains for run in runs])


def chained(original: Instance, copies: int) -> Instance:
    instance = Instance(WORK / f"chains/{original.path.stem}-x{copies}.json", original.path.stem)
    instance.write(json.dumps(chain(json.loads(original.path.read_bytes()), copies)))
    return instance


def against_regalloc2(duels: Sequence[Sequence[Run]]) -> list[str]:
    shared = [duel for duel in duels if all(run.cost is not None for run in duel)]
    seconds = [sum(duel[side].seconds for duel in shared) for side in (0, 1)]
    costs = [sum(float(duel[side].cost or 0) for duel in shared) for side in (0, 1)]
    rows = [
        {
            "engine": engine,
            **counts([duel[side] for duel in duels]),
            "cheaper on": sum((duel[side].cost or 0) < (duel[1 - side].cost or 0) for duel in shared),
            "total cost": f"{costs[side]:,.1f}",
            "total s": f"{seconds[side]:.3f}",
            "peak MiB": peak(duel[side] for duel in duels),
        }
        for side, engine in enumerate(ENGINES)
    ]
    verdict = f"The totals are over the functions that both allocate: {len(shared)} of {len(duels)}."
    if costs[1]:
        verdict += (
            f" `greedy` takes {seconds[0] / seconds[1]:.2f} times the time of `regalloc2`,"
            f" for {costs[0] / costs[1]:.3f} times the cost."
        )
    return [table(rows), verdict]


def scaling(chains: Sequence[Sequence[Run]]) -> list[str]:
    rows = [
        {
            "function": f"`{short.instance.group}`",
            "instructions": f"{short.instance.instructions():,} and {long.instance.instructions():,}",
            **{name: count for name, count in counts([short, long]).items() if name != "proved"},
            "seconds": f"{short.seconds:.3f} and {long.seconds:.3f}",
            "time ratio": f"{long.seconds / short.seconds:.1f}",
            "peak MiB": peak([short, long]),
        }
        for short, long in chains
    ]
    total = sum(long.seconds for _, long in chains) / sum(short.seconds for short, _ in chains)
    return [
        "### Ten times the instructions",
        f"`greedy` on {COPIES[0]} and on {COPIES[1]} renamed copies of a function, joined into one: every exit of a "
        "copy leads to the entry of the next. The functions are every second one of the large ones with at most "
        f"{LONGEST_CHAINED} instructions. Nothing is subtracted for start-up.",
        table(rows),
        f"In total, the longer programs take {total:.1f} times as long.",
    ]
