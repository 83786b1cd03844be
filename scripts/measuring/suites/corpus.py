"""Every function of the corpus on four machines, and how much of the programs' work lies in the proved ones."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from ..bench import PRESSURE_MEMORY, Bench, Job
from ..compiling import corpus
from ..compiling.builds import build
from ..compiling.importing import import_files
from ..compiling.machines import MACHINES, Machine, llvm
from ..compiling.reports import share
from ..figures import counts, resources, table
from ..instances import WORK, Instance
from ..page import Report
from ..runs import Run

SMALL, LARGE = 200, 1000
WIDE_GAP = 0.15

METHOD = """\
Each function of the corpus of [llvm](#llvm), as `import` gives it, within {memory} and {limit:g} s. Gaps are on \
overhead. A function weighs as many instructions as clang's code of it executes under qemu. One that `import` leaves \
out counts there as not proved."""


@dataclass(frozen=True)
class Function:
    run: Run
    instructions: int
    executed: int


def measure(bench: Bench) -> Report | None:
    machines = [machine for machine in MACHINES if bench.only in machine.name]
    if not machines:
        return None
    limit, sizes, totals, rows = bench.limit(10), [], [], []
    for machine in machines:
        functions, executed = solve_all(bench, machine, limit)
        large = [own for own in functions if own.instructions > SMALL]
        middle = [own for own in large if own.instructions <= LARGE]
        for name, group in [(f"201 to {LARGE:,}", middle), (f"over {SMALL}", large), ("any", functions)]:
            sizes.append({"target": machine.name, "instructions": name} | summary([own.run for own in group]))
        proved = sum(own.executed for own in functions if own.run.is_proved)
        totals.append({"target": machine.name, "executed": f"{executed:,}", "in proved": f"{proved / executed:.1%}"})
        rows += [
            own.run.row() | {"instructions": str(own.instructions), "executed": str(own.executed)} for own in functions
        ]
    method = METHOD.format(memory=PRESSURE_MEMORY, limit=limit)
    return Report(method, [f"LLVM {llvm('--version')}.", table(sizes), table(totals)], rows)


def solve_all(bench: Bench, machine: Machine, limit: float) -> tuple[list[Function], int]:
    """With the instructions that all programs execute."""
    functions, total = [], 0
    for program in corpus.fetch():
        executed = executed_by_function(program, machine)
        folder = WORK / "imported" / machine.name / program.name
        import_files(bench.binary, machine, [(source, [*program.flags, "-O2"]) for source in program.sources], folder)
        paths = [path for path in sorted(folder.glob("*/*.json")) if not path.name.endswith(".solution.json")]
        for instance in (Instance(path, machine.name) for path in paths):
            [run] = bench.once([Job(instance, "auto", limit, memory=PRESSURE_MEMORY)])
            key = instance.path.parent.name, instance.path.stem
            functions.append(Function(run, instance.instructions(), executed[key]))
        total += executed.total()
    return functions, total


def executed_by_function(program: corpus.Program, machine: Machine) -> Counter[tuple[str, str]]:
    built = build(program, machine, WORK / "builds" / machine.name / program.name / "clang")
    if built.fault:
        raise SystemExit(f"clang's build of {program.name} failed: {built.fault}")
    return built.executed


def summary(runs: Sequence[Run]) -> dict[str, object]:
    return {
        **counts(runs),
        "proved": share(sum(run.is_proved for run in runs), len(runs)),
        f"gaps over {WIDE_GAP:.0%}": sum(run.overhead_gap > WIDE_GAP for run in runs),
        "widest gap": f"{max(run.overhead_gap for run in runs):.1%}",
        **resources(runs),
    }
