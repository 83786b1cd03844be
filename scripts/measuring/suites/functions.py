"""How many real functions are proved, and how far the heuristics are from their optima."""

from ..bench import THREADS, Bench, Job
from ..comparison import compare
from ..figures import overview
from ..instances import SIZES, functions
from ..machine import cores
from ..page import Report
from ..runs import Run, contradiction, judged

ENGINES = ("greedy", "auto")


def measure(bench: Bench) -> Report | None:
    instances = bench.chosen(functions())
    if not instances:
        return None
    usual, longer = bench.limit(10), bench.limit(60)
    comparison = compare(bench, instances, usual)
    # The comparison's runs use every core, so they can stand for ours only where that is the same thing.
    is_shared = cores() == THREADS
    runs: list[Run] = []
    for instance in instances:
        limit = longer if instance.group == "huge" else usual
        if is_shared and limit == usual:
            peers = [comparison.runs[instance, engine] for engine in ENGINES]
        else:
            peers = [bench.run(Job(instance, engine, limit)) for engine in ENGINES]
        compared = [run for run in comparison.runs.values() if run.instance == instance]
        for run in peers:
            run.fault = run.fault or contradiction(run, compared)
        runs += judged(peers)

    method = f"Real functions, grouped by size. The time limit is {usual:g} s, and {longer:g} s for the huge ones."
    if is_shared:
        method += (
            f" The runs of {usual:g} s are those of `optimal-alloc compare`, on the machine's {THREADS} cores;"
            " it reads each process's own peak memory while that runs."
        )
    table = overview(runs, {"small and medium": ("small", "medium"), "all": SIZES})
    return Report(method, [table, *comparison.paragraphs], [run.row() for run in runs])
