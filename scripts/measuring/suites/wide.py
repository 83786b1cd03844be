"""Whether time and memory follow the number of values, and not the number of registers."""

from ..bench import FEWEST_ROUNDS, Bench, Job
from ..figures import overview, table
from ..instances import wide
from ..page import Report
from ..runs import number

ENGINES = ("greedy", "auto")
NARROW, BROAD = "20-in-256", "20-in-4096"
ROUNDS = 21


def measure(bench: Bench) -> Report | None:
    limit = bench.limit(10)
    jobs = [Job(instance, engine, limit) for instance in bench.chosen(wide()) for engine in ENGINES]
    if not jobs:
        return None
    paired = [job for job in jobs if job.instance.group in (NARROW, BROAD)]
    runs = bench.repeated(paired, ROUNDS) + bench.once(job for job in jobs if job not in paired)

    auto = {run.instance.group: run for run in runs if run.engine == "auto"}
    costs = [
        {"instance": name, "optimum": number(run.instance.optimum), "cost from `auto`": number(run.cost)}
        for name, run in auto.items()
    ]
    paragraphs = [overview(runs), table(costs)]
    if (narrow := auto.get(NARROW)) and (broad := auto.get(BROAD)):
        paragraphs.append(
            f"On `{BROAD}`, `auto` takes {broad.seconds / narrow.seconds:.2f} times the time and "
            f"{broad.peak_mib / narrow.peak_mib:.2f} times the memory that it takes on `{NARROW}`, "
            f"by the medians of {broad.repeats} runs each."
            + ("" if narrow.is_proved and broad.is_proved else " Not every one of these runs ended in a proof.")
        )
    method = (
        f"Many values in runs, with known optima. The time limit is {limit:g} s. "
        f"`{NARROW}` and `{BROAD}` take turns, {ROUNDS} times, or as few as {FEWEST_ROUNDS} if they are slow."
    )
    return Report(method, paragraphs, [run.row() for run in runs])
