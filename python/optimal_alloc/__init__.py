"""Register allocation and bank selection, with proof of optimality."""

from ._core import VERSION, InputError, InternalError
from ._datasets import load, load_graphs
from ._documents import Breakdown, Fault, Provenance, Record, Regret, Solution, Source, Split, Status, Verdict
from ._questions import capacity, explain, export, resolve, sweep
from ._results import (
    BlockOrder,
    CapacityTable,
    ComparedInstance,
    Comparison,
    Conflict,
    Curve,
    EngineRun,
    EngineScore,
    Explanation,
    Fit,
    ImportedFunction,
    Insertion,
    Labelling,
    Losses,
    Reduction,
    Stretch,
)
from ._solving import banks, check, solve
from ._tools import compare, generate, import_functions, label, reduce

__version__ = VERSION

__all__ = [
    "BlockOrder",
    "Breakdown",
    "CapacityTable",
    "ComparedInstance",
    "Comparison",
    "Conflict",
    "Curve",
    "EngineRun",
    "EngineScore",
    "Explanation",
    "Fault",
    "Fit",
    "ImportedFunction",
    "InputError",
    "Insertion",
    "InternalError",
    "Labelling",
    "Losses",
    "Provenance",
    "Record",
    "Reduction",
    "Regret",
    "Solution",
    "Source",
    "Split",
    "Status",
    "Stretch",
    "Verdict",
    "banks",
    "capacity",
    "check",
    "compare",
    "explain",
    "export",
    "generate",
    "import_functions",
    "label",
    "load",
    "load_graphs",
    "reduce",
    "resolve",
    "solve",
    "sweep",
]
