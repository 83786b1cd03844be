"""Sums up what `cc --report` says."""

import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any


def share(part: int, whole: int) -> str:
    return f"{part} ({part / max(whole, 1):.1%})"


def is_below_bound(report: dict[str, Any]) -> bool:
    return report["greedy_cost"] is not None and report["greedy_cost"] < (report["lower_bound"] or 0)


def is_proved(report: dict[str, Any]) -> bool:
    return report["our_cost"] is not None and report["our_cost"] == report["lower_bound"]


def proofs(reports: Sequence[dict[str, Any]]) -> dict[str, object]:
    ours = [own for own in reports if not own["obstacle"]]
    return {
        "functions": len(reports),
        "modelled": share(len(ours), len(reports)),
        "proved": share(sum(map(is_proved, ours)), len(reports)),
        "largest proved": max((own["instructions"] for own in ours if is_proved(own)), default=0),
        "greedy passes": share(sum(own["greedy_cost"] is not None for own in reports), len(reports)),
        "below our bound": sum(map(is_below_bound, reports)),
    }


def priced(reports: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    return [own for own in reports if own["our_cost"] is not None and own["greedy_cost"] is not None]


def overhead(reports: Sequence[dict[str, Any]]) -> dict[str, object]:
    costs = [(own["our_cost"], own["greedy_cost"]) for own in priced(reports)]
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
        "greedy kept": sum(own["engine"] == "llvm-greedy" for own in reports),
    }


def orders(reports: Sequence[dict[str, Any]]) -> dict[str, object]:
    searched = [own for own in reports if "given_cost" in own]
    return {
        "functions": len(reports),
        "cheaper in another order": sum(own["our_cost"] < own["given_cost"] for own in searched),
        "reordered in the end": sum(own["reordered_blocks"] > 0 for own in searched),
        "below our bound": sum(map(is_below_bound, reports)),
    }


def promises(reports: Sequence[dict[str, Any]], measures: Sequence[str]) -> dict[str, object]:
    """How much of the gain that the prices promise is in the final code, by the sum of those measures."""
    kept = []
    for own in priced(reports):
        if own["our_cost"] < own["greedy_cost"] and own["our_code"] and own["greedy_code"]:
            gain = sum(own["greedy_code"][name] - own["our_code"][name] for name in measures)
            kept.append(gain / (own["greedy_cost"] - own["our_cost"]))
    low, median, high = statistics.quantiles(kept, n=4)
    return {
        "cheaper by price": len(kept),
        "better in the end": share(sum(own > 0 for own in kept), len(kept)),
        "worse": share(sum(own < 0 for own in kept), len(kept)),
        "median share of the gain": f"{median:.0%}",
        "quartiles": f"{low:.0%} to {high:.0%}",
    }


def obstacles(reports: dict[str, list[dict[str, Any]]]) -> Iterator[dict[str, object]]:
    for name, own in reports.items():
        for key, what in [("obstacle", "left to LLVM"), ("greedy_obstacle", "greedy's allocation is not priced")]:
            reasons = Counter(report[key].partition(":")[0] for report in own if report[key])
            for reason, count in reasons.most_common():
                yield {"target": name, "outcome": what, "functions": count, "because of": reason}


def against(ours: float, theirs: float) -> str:
    return f"{ours:,.0f} against {theirs:,.0f}" + (f" ({ours / theirs - 1:+.1%})" if theirs else "")
