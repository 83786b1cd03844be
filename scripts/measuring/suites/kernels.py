"""Hot loops that fill their register file: bundled ones, generated ones, and real ones in C."""

import shutil
from collections.abc import Iterator

from .. import instances, tools
from ..bench import PRESSURE_MEMORY, Bench, Job
from ..compiling import ciphers
from ..compiling.machines import MACHINES
from ..figures import overview
from ..instances import WORK, Instance
from ..page import Report
from . import plain

GENERATE = "generate --target all --count 35 --fullness 90..120 --seed 4099"
CIPHER_MACHINES = ("x86-64", "arm32")


def measure(bench: Bench) -> Report | None:
    about = f"The loops of `instances/kernels`, and those of `optimal-alloc {GENERATE}`, within {PRESSURE_MEMORY}."
    bundled = [Instance(path, "bundled") for path in instances.folder("kernels")]
    return plain.measure(bench, about, [*bundled, *generated(bench)], ["greedy", "auto"], memory=PRESSURE_MEMORY)


def generated(bench: Bench) -> list[Instance]:
    folder = WORK / "generated-kernels"
    shutil.rmtree(folder, ignore_errors=True)
    tools.require([bench.binary, *GENERATE.split(), "--out", folder], "no kernels were generated")
    return [Instance(path, "generated") for path in sorted(folder.rglob("*.json"))]


def measure_ciphers(bench: Bench) -> Report | None:
    limit = bench.limit(60)
    members = bench.chosen(imported_ciphers(bench))
    runs = bench.once(Job(instance, "auto", limit, memory=PRESSURE_MEMORY) for instance in members)
    if not runs:
        return None
    names = ", ".join(f"`{name}`" for name in ciphers.FUNCTIONS)
    method = (
        f"Twelve functions of libsodium and PQClean, as `import` gives them: {names}."
        f" The limits are {limit:g} s and {PRESSURE_MEMORY}."
    )
    return Report(method, [overview(runs)], [run.row() for run in runs])


def imported_ciphers(bench: Bench) -> Iterator[Instance]:
    for machine in MACHINES:
        if machine.name in CIPHER_MACHINES:
            yield from (Instance(path, machine.name) for path in ciphers.imported(bench.binary, machine))
