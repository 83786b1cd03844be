"""Bank selection on long generated functions."""

from collections.abc import Sequence
from decimal import Decimal

from .. import tools
from ..bench import Bench, Job
from ..figures import counts, grouped, resources, table
from ..instances import WORK, Instance
from ..page import Report
from ..runs import Run

ENGINES = ("optimal", "greedy", "dp", "bottom-up", "fast")
SEEDS = range(1, 6)
LOOPS = 100


def measure(bench: Bench) -> Report | None:
    limit = bench.limit(10)
    runs: list[Run] = []
    for seed in SEEDS:
        instance = Instance(WORK / f"bank_loops/seed-{seed}.json", "generated")
        if bench.chosen([instance]):
            instance.write(tools.require([tools.generator(bench.binary), str(seed), str(LOOPS)], "bank_loops failed"))
            runs += bench.once(Job(instance, engine, limit, command="banks") for engine in ENGINES)
    if not runs:
        return None
    bounds = {run.instance: run.bound or Decimal(0) for run in runs if run.engine == "optimal"}

    def excess(group: Sequence[Run]) -> str:
        solved = [(run.cost, bounds[run.instance]) for run in group if run.cost is not None]
        bound = sum(bound for _, bound in solved)
        return f"{sum(cost for cost, _ in solved) / bound - 1:.2%}" if bound else ""

    rows = [
        {
            "engine": engine,
            **counts(group),
            "total cost": f"{sum(run.cost or 0 for run in group):,.1f}",
            "excess": excess(group),
            **resources(group),
        }
        for (_, engine), group in grouped(runs).items()
    ]
    method = (
        f"`optimal-alloc banks` on functions of {runs[0].instance.instructions():,} instructions, from "
        f"`cargo run --example bank_loops SEED {LOOPS}` with seeds {SEEDS[0]} to {SEEDS[-1]}. "
        f"The time limit is {limit:g} s. Cost and excess are totals over the functions that the engine solved. "
        "The excess is over the optimum, or over the lower bound where `optimal` has no proof."
    )
    return Report(method, [table(rows)], [{**run.row(), "excess": excess([run])} for run in runs])
