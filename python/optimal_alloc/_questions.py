"""Questions about one instance or one target."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, cast, overload

from . import _core
from ._arguments import entries, limits_of, optional_string, string, strings, text_or_file, whole
from ._documents import Source
from ._replies import sound
from ._results import CapacityTable, Curve, Explanation, Fit


def explain(
    instance: Source,
    *,
    reserve: str | None = None,
    pin: Mapping[str, str] | None = None,
    no_spill: str | Sequence[str] = (),
    reorder: bool = False,
    against: Source | None = None,
    time_limit: float | None = None,
    effort: int | None = None,
    memory_limit: int | None = None,
) -> Explanation:
    """Says why nothing fits, or why each inserted instruction is needed, or where the solution `against` loses.

    The restrictions and the limits are those of `solve`.
    """
    other = None if against is None else text_or_file("against", against)
    limits = limits_of(time_limit, effort, memory_limit)
    restrictions = [f"{value}={place}" for value, place in entries("pin", pin)], strings("no_spill", no_spill)
    reserved = optional_string("reserve", reserve)
    text = _core.explain(text_or_file("instance", instance), limits, reserved, restrictions, bool(reorder), other)
    explanation = cast(Explanation, json.loads(text))
    return sound(explanation, [explanation.get("internal_error")])


def sweep(
    instance: Source,
    file: str,
    *,
    from_: int = 0,
    to: int | None = None,
    reserve: str | None = None,
    reorder: bool = False,
    time_limit: float | None = None,
    effort: int | None = None,
    memory_limit: int | None = None,
) -> Curve:
    """The least cost for each number of registers in `file`. The limits hold for each search; the default is 10 s."""
    limits = limits_of(time_limit, effort, memory_limit)
    counts = (whole("from_", from_, bits=32), None if to is None else whole("to", to, bits=32))
    text = _core.sweep(
        text_or_file("instance", instance),
        limits,
        string("file", file),
        counts,
        optional_string("reserve", reserve),
        bool(reorder),
    )
    curve = cast(Curve, json.loads(text))
    return sound(curve, [curve.get("internal_error")])


def export(instance: Source, *, format: str = "lp", reserve: str | None = None) -> str:
    """The text of the per-register model, for other solvers, as `lp`, `mps` or `wcnf`."""
    return _core.export(
        text_or_file("instance", instance), string("format", format), optional_string("reserve", reserve)
    )


def resolve(instance: Source, *, reserve: str | None = None) -> dict[str, Any]:
    """The instance as plain data, with nothing left to parse, as `optimal-alloc resolve` prints it."""
    view = _core.resolve(text_or_file("instance", instance), optional_string("reserve", reserve))
    return cast(dict[str, Any], json.loads(view))


@overload
def capacity(target: Source) -> CapacityTable: ...
@overload
def capacity(
    target: Source, type: str, *, beside: Mapping[str, int] | None = None, time_limit: float | None = None
) -> Fit: ...
def capacity(
    target: Source, type: str | None = None, *, beside: Mapping[str, int] | None = None, time_limit: float | None = None
) -> CapacityTable | Fit:
    """How many values fit in registers at once: of every type and class, or of one `type` or class.

    `target` is a built-in target's name, a target or an instance. `beside` gives the numbers of other types to keep in
    registers too. After `time_limit` seconds, 60 by default, the answer to that is `"unknown"`.
    """
    if type is None:
        if beside:
            raise _core.InputError("`beside` needs a `type` to count")
        return cast(CapacityTable, json.loads(_core.capacity_table(text_or_file("target", target))))
    others = [(string("beside", name), whole("beside", count)) for name, count in entries("beside", beside)]
    fit = _core.capacity_count(
        text_or_file("target", target), limits_of(time_limit, None, None), string("type", type), others
    )
    return int(fit) if fit.isdigit() else cast(Fit, fit)
