"""Sums up what `cc --report` says."""

import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any


def share(part: int, whole: int) -> str:
    return f"{part} ({part / max(whole, 1):.1%})"


def is_below_bound(report: dict[str, Any]) -> bool:
    return report["greedy_cost"] is not None and report["greedy_cost"] < (report["lower_bound"] or 0)


def proofs(reports: Sequence[dict[str, Any]]) -> dict[str, object]:
    ours = [own for own in reports if not own["obstacle"]]
    return {
        "functions": len(reports),
        "allocated by us": share(len(ours), len(reports)),
        "proved": share(sum(own["status"] == "optimal" for own in ours), len(reports)),
        "largest proved": max((own["instructions"] for own in ours if own["status"] == "optimal"), default=0),
        "greedy passes": share(sum(own["greedy_cost"] is not None for own in reports), len(reports)),
        "below our bound": sum(map(is_below_bound, reports)),
    }


def overhead(reports: Sequence[dict[str, Any]]) -> dict[str, object]:
    both = [own for own in reports if not own["obstacle"] and own["greedy_cost"] is not None]
    costs = [(own["cost"], own["greedy_cost"]) for own in both]
    ratios = [ours / theirs for ours, theirs in costs if theirs]
    ours, theirs = map(sum, zip(*costs, strict=True))
    return {
        "our overhead": f"{ours:,.0f}",
        "greedy's": f"{theirs:,.0f}",
        "total": f"{ours / theirs - 1:+.1%}",
        "median": f"{statistics.median(ratios) - 1:+.1%}",
        "geometric mean": f"{statistics.geometric_mean(filter(None, ratios)) - 1:+.1%}",
        "better": sum(ours < theirs for ours, theirs in costs),
        "equal": sum(ours == theirs for ours, theirs in costs),
        "worse": sum(ours > theirs for ours, theirs in costs),
        "greedy kept": sum(own["engine"] == "llvm-greedy" for own in both),
    }


def obstacles(reports: dict[str, list[dict[str, Any]]]) -> Iterator[dict[str, object]]:
    for name, own in reports.items():
        for key, what in [("obstacle", "left to LLVM"), ("greedy_obstacle", "greedy's allocation is not priced")]:
            reasons = Counter(report[key].partition(":")[0] for report in own if report[key])
            for reason, count in reasons.most_common():
                yield {"target": name, "outcome": what, "functions": count, "because of": reason}


def against(ours: float, theirs: float) -> str:
    return f"{ours:,.0f} against {theirs:,.0f}" + (f" ({ours / theirs - 1:+.1%})" if theirs else "")
