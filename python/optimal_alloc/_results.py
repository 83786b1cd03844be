"""The types of what the questions and the tools return. A later release may add keys."""

from typing import Any, Literal, TypeAlias, TypedDict

from ._documents import Breakdown, Solution, Status

Fit: TypeAlias = int | Literal["unlimited", "infeasible", "unknown"]
"""How many values fit. `infeasible` says that the values to keep beside them do not."""


class _MayHaveFailed(TypedDict, total=False):
    internal_error: str


class CodeLine(TypedDict):
    block: str
    instruction: int | None
    text: str


class ConflictMember(CodeLine):
    relations: list[str]


class Conflict(TypedDict):
    instructions: list[ConflictMember]
    minimal: bool
    reasons: list[str]
    instance: dict[str, Any]


class RegistersRemedy(TypedDict):
    kind: Literal["registers"]
    file: str
    more: int


class RelationRemedy(CodeLine):
    kind: Literal["relation"]
    relation: str


class Insertion(TypedDict):
    steps: list[CodeLine]
    cost: float
    without: Status
    conflict: Conflict | None
    extra_cost: float | None


class BlockOrder(TypedDict):
    block: str
    order: list[int]


class PinRemedy(TypedDict):
    kind: Literal["pin"]
    pin: str


class SpillRemedy(TypedDict):
    kind: Literal["spill"]
    value: str


class _MayHaveComment(TypedDict, total=False):
    comment: str


class Loss(_MayHaveComment):
    name: str
    cost: float
    best: float
    loss: float


class Losses(TypedDict):
    cost: float
    by_value: list[Loss]
    by_block: list[Loss]


class _OnRequest(TypedDict, total=False):
    orders: list[BlockOrder]
    restrictions: list[str]
    against: Losses


class Explanation(_MayHaveFailed, _OnRequest):
    format: int
    status: Status
    cost: float | None
    lower_bound: float | None
    conflict: Conflict | None
    remedies: list[RegistersRemedy | RelationRemedy | PinRemedy | SpillRemedy]
    inserted: list[Insertion]
    notes: list[str]


Stretch = TypedDict(
    "Stretch", {"from": int, "to": int, "status": Status, "cost": float | None, "lower_bound": float | None}
)


class Curve(_MayHaveFailed):
    format: int
    file: str
    curve: list[Stretch]


class CapacityFile(TypedDict):
    file: str
    width: int
    bits: int | None
    memory: bool
    count: int | Literal["unlimited"]


class CapacityRow(TypedDict):
    name: str
    count: int | Literal["unlimited"]
    files: list[CapacityFile]
    competing_types: list[str]
    competing_classes: list[str]


class CapacityTable(TypedDict):
    types: list[CapacityRow]
    classes: list[CapacityRow]


class EngineRun(TypedDict):
    engine: str
    outcome: Literal["solved", "infeasible", "unsolved", "unsupported", "invalid", "crashed", "killed"]
    proved: bool
    cost: float | None
    breakdown: Breakdown | None
    lower_bound: float | None
    seconds: float
    peak_kib: int | None
    detail: str


class ComparedInstance(TypedDict):
    """One with an `error` could not be read, and has no runs."""

    path: str
    size: int
    bound: float
    infeasible: bool
    optimum_known: bool
    certified: bool
    runs: list[EngineRun]
    error: str | None


class EngineScore(TypedDict):
    """A row of the command's table, with fractions for percentages. A cost above a bound of 0 is an infinite excess."""

    engine: str
    solved: int
    unsupported: int
    invalid: int
    failed: int
    optimal: float | None
    total_excess: float | None
    median_excess: float | None
    worst_excess: float | None
    missed_zero: int
    over_best: float | None
    overhead_gap: float | None
    median_seconds: float | None
    total_seconds: float | None


class Comparison(TypedDict):
    """The reference comes first, in the scores and in each instance's runs."""

    scores: list[EngineScore]
    instances: list[ComparedInstance]
    contradictions: list[str]


class Reduction(_MayHaveFailed):
    instance: dict[str, Any]
    original_instructions: int
    instructions: int
    run: EngineRun | None
    best: Solution | None


class LeftOutFile(TypedDict):
    path: str
    reason: str
    internal: bool


class Labelling(TypedDict):
    """`records`, `statuses` and `complete` are about the whole set, and the rest about this call's files."""

    files: int
    labelled: int
    earlier: int
    duplicates: int
    of_other_parts: int
    left_out: list[LeftOutFile]
    records: int
    statuses: dict[Status, int]
    certified: int | None
    complete: bool


class LlvmSolution(TypedDict):
    engine: str
    path: str
    obstacle: str | None


class ImportedFunction(TypedDict):
    """`instance` is the path of its file, unless it was left out."""

    name: str
    instance: str | None
    solutions: list[LlvmSolution]
    obstacle: str | None
    internal_error: str | None
