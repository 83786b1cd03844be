"""The types of the JSON documents. A later release may add keys."""

import os
from collections.abc import Mapping
from typing import Any, Literal, TypeAlias, TypedDict

FilePath: TypeAlias = str | os.PathLike[str]

Source: TypeAlias = FilePath | Mapping[str, Any]
"""A file's path, or its JSON as a dictionary or as text."""

Status: TypeAlias = Literal["optimal", "feasible", "infeasible", "unknown"]
Split: TypeAlias = Literal["train", "validation", "test"]


class Breakdown(TypedDict):
    forms: float
    copies: float
    cross_bank_moves: float
    spills: float
    reloads: float
    rematerialisations: float
    saves: float
    edge_splits: float
    occupancy: float


class RegisterCount(TypedDict):
    count: int | None
    lower_bound: int


class Baseline(TypedDict):
    status: Status
    cost: float | None
    lower_bound: float | None


class _OnRequest(TypedDict, total=False):
    registers: RegisterCount
    baseline: Baseline
    cost_change: float | None
    internal_error: str
    certified: bool
    certified_bound: float | None


class Solution(_OnRequest):
    format: int
    instance: str | None
    engine: str | None
    problem: dict[str, Any]
    status: Status
    cost: float | None
    lower_bound: float | None
    gap: float | None
    overhead: float | None
    overhead_gap: float | None
    breakdown: Breakdown | None
    notes: list[str]
    unsupported: str | None
    blocks: list[dict[str, Any]] | None


class Fault(TypedDict):
    kind: str
    message: str


class _VerifiedOnRequest(TypedDict, total=False):
    registers: int


class Verified(_VerifiedOnRequest):
    """What the checker has established by itself."""

    status: Status
    cost: float | None


class _ClaimedOnRequest(TypedDict, total=False):
    registers: RegisterCount


class Claimed(_ClaimedOnRequest):
    """What the solution says of itself."""

    status: Status
    cost: float | None
    lower_bound: float | None


class Verdict(TypedDict):
    valid: bool
    status: Status
    cost: float | None
    lower_bound: float | None
    certified: bool
    certified_bound: float | None
    breakdown: Breakdown | None
    fault: Fault | None
    verified: Verified
    claimed: Claimed


class Regret(TypedDict):
    value: str
    decision: Literal["bank", "spill"]
    choice: str
    chosen: bool
    status: Status
    regret: float | None
    at_least: float | None
    at_most: float | None


class Provenance(TypedDict):
    version: str
    engine: str | None
    solvers: list[str]
    effort: int | None
    time_limit: float | None
    memory_limit: int
    seed: int


class _RecordOnRequest(TypedDict, total=False):
    certified: bool
    certified_bound: float | None
    certificate: dict[str, Any]
    stored: dict[str, Solution] | None


class Record(_RecordOnRequest):
    format: int
    hash: str
    name: str | None
    project: str | None
    split: Split
    problem: Literal["allocation", "banks"]
    instructions: int
    status: Status
    cost: float | None
    lower_bound: float | None
    heuristics: dict[str, float | None]
    regret: list[Regret] | None
    provenance: Provenance
    instance: dict[str, Any]
    solution: Solution
