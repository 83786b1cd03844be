"""The corpus with RISC-V's vector extension, against LLVM's greedy allocator."""

from dataclasses import asdict

from ..bench import Bench
from ..compiling.assembly import vector_traffic
from ..compiling.builds import fault_in
from ..compiling.machines import VECTORS, llvm, qemu_version
from ..compiling.pairs import VECTOR_PHASE, build_both, cc, whole_programs
from ..compiling.reports import against, obstacles, overhead, proofs
from ..figures import table
from ..page import Report

LIMIT = 1.0
KINDS = ("copies", "spills", "reloads")
METHOD = """\
The corpus of [llvm](#llvm) is vectorised by clang for `rv64gcv`, and run under qemu with vectors of 128 bits. `cc` \
allocates the vectors and then the scalars, in {:g} s each. All but the last table are about the vectors. Copies, \
spills and reloads are counted in the assembly, unweighted and in single registers, ours against clang's."""


def measure(bench: Bench) -> Report | None:
    if bench.only not in VECTORS.name:
        return None
    if qemu_version(VECTORS) < 8:
        raise SystemExit("`vectors` needs qemu-riscv64 8 or later on the PATH; earlier ones crash on clang's own code")
    pairs = build_both(VECTORS, cc(bench, bench.limit(LIMIT)), keeps_code=True)
    reports, rows = [], []
    for pair in pairs:
        for file, name in sorted(pair.functions):
            if report := pair.ours.reports.get((file, name + VECTOR_PHASE)):
                ours, theirs = (vector_traffic(own.code.get((file, name), "")) for own in (pair.ours, pair.theirs))
                row = {"instance": f"{file}/{name}"}
                row |= {key: report[key] for key in ("instructions", "status", "cost", "lower_bound", "greedy_cost")}
                row |= asdict(ours) | {f"clang_{kind}": count for kind, count in asdict(theirs).items()}
                row["fault"] = pair.fault or fault_in(report)
                reports.append(report)
                rows.append({key: "" if cell is None else str(cell) for key, cell in row.items()})

    def total(key: str) -> int:
        return sum(int(row[key]) for row in rows)

    paragraphs = [
        f"LLVM {llvm('--version')}, qemu {qemu_version(VECTORS)}.",
        table([proofs(reports)]),
        table([overhead(reports)]),
        table([{kind: against(total(kind), total(f"clang_{kind}")) for kind in KINDS}]),
        *([table(reasons)] if (reasons := list(obstacles({VECTORS.name: reports}))) else []),
        table([{key: whole_programs(pairs)[key] for key in ("same output", "bytes", "compile s")}]),
    ]
    return Report(METHOD.format(bench.limit(LIMIT)), paragraphs, rows)
