"""The suites, in the order of the page. Each gives no report if `--only` leaves it no instance."""

from collections.abc import Callable

from ..bench import Bench
from ..page import Report
from . import (
    banks,
    certificates,
    corpus,
    functions,
    global_isel,
    gpu,
    graphs,
    greedy,
    kernels,
    labels,
    limits,
    llvm,
    plain,
    reordering,
    rivals,
    shape,
    vectors,
    wide,
)

SUITES: dict[str, Callable[[Bench], Report | None]] = {
    "kernels": kernels.measure,
    "ciphers": kernels.measure_ciphers,
    "corpus": corpus.measure,
    "certificates": certificates.measure,
    "graphs": graphs.measure,
    "cases": plain.cases,
    "functions": functions.measure,
    "pressure": plain.pressure,
    "wide": wide.measure,
    "banks": banks.measure,
    "greedy": greedy.measure,
    "rivals": rivals.measure,
    "llvm": llvm.measure,
    "profile": llvm.measure_with_profile,
    "size": llvm.measure_size,
    "csmith": llvm.measure_random,
    "gpu": gpu.measure,
    "vectors": vectors.measure,
    "global-isel": global_isel.measure,
    "reordered-ciphers": reordering.measure_ciphers,
    "reordered-gpu": reordering.measure_gpu,
    "reordered-proofs": reordering.measure_proofs,
    "reordered-llvm": llvm.measure_reordered,
    "reordered-csmith": llvm.measure_random_reordered,
    "labels": labels.measure,
    "shape": shape.measure,
    "limits": limits.measure,
    "examples": plain.examples,
}
