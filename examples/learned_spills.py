"""Learns from real functions which values to spill, and allocates the functions of other projects by that.

    optimal-alloc import PROJECT/build/compile_commands.json --out functions     # for each project
    optimal-alloc label functions --format npz --out labels
    python learned_spills.py labels unseen [--hold-out PROJECT...]
    optimal-alloc compare unseen --out report

It trains on the set's `train` split, or on all but the projects that are held out. It writes the others' functions to
a folder, each with the solution `learned`, and with LLVM's, which `compare` scores beside the heuristics.

A prediction becomes a restriction: a value that the model is sure of is either never spilled, or kept out of the
callee-saved registers. The `priority` engine does the rest, so the difference between the two is what was learned.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy
from numpy.typing import NDArray
from sklearn.ensemble import HistGradientBoostingClassifier

import optimal_alloc

Json = dict[str, Any]
Array = NDArray[numpy.float64]
# Columns of the features.
IS_PURE, DEF_FREQUENCY, USE_FREQUENCY, CLOBBER_FREQUENCY = 1, 2, 4, 6
# How sure the model must be of a value. It is tried again with the next if the engine finds no allocation.
CONFIDENCES = (0.8, 0.95, float("inf"))


def features(graph: Json) -> Array:
    """Each value's own, and how it ranks among those that it interferes with."""
    own, pairs = graph["features"].astype(float), graph["interference"]
    nodes, others = numpy.concatenate([pairs, pairs[:, ::-1]]).T
    worth = own[:, DEF_FREQUENCY] + own[:, USE_FREQUENCY]
    crosses, is_dearer = own[others, CLOBBER_FREQUENCY] > 0, worth[others] > worth[nodes]
    weights = [numpy.ones(len(nodes)), is_dearer, crosses, crosses & is_dearer]
    counts = [numpy.bincount(nodes, weight, len(own)) for weight in weights]
    return numpy.column_stack([own, worth, own[:, CLOBBER_FREQUENCY] / (worth + 1e-3), *counts])


def unsaved_places(view: Json) -> dict[str, str]:
    """For each value that an instruction makes: memory, and the locations of its banks that cost no save."""
    memory = [file["name"] for file in view["files"] if file["count"] is None]
    runs = [run for group in view["saves"] for run in group["registers"] if run["file"] not in memory]
    saved = {(run["file"], run["start"] + lane) for run in runs for lane in range(run["width"])}
    saved |= {
        (file["name"], number) for file in view["files"] for number, cost in enumerate(file["save_costs"]) if cost
    }

    def locations(banks: set[tuple[str, int]]) -> Iterator[str]:
        for part in (part for place in view["places"] for part in place):
            file, width = part["file"], part["width"]
            for start in range(*part["starts"]) if (file, width) in banks and file not in memory else []:
                if not any((file, start + lane) in saved for lane in range(width)):
                    yield f"{file}[{start}:{start + width - 1}]"

    places, known = {}, dict[int, str]()
    for instruction in (own for block in view["blocks"] for own in block["instructions"]):
        for name, place in zip(instruction["defs"], view["ops"][instruction["op"]]["forms"][0]["defs"], strict=True):
            if place not in known:
                banks = {(part["file"], part["width"]) for part in view["places"][place]}
                known[place] = "|".join([*dict.fromkeys(locations(banks)), *memory])
            places[name] = known[place]
    return places


def allocate(instance: Json, graph: Json, chances: Array) -> Json:
    places = unsaved_places(optimal_alloc.resolve(instance))
    is_open = (graph["features"][:, IS_PURE] == 0) & (graph["features"][:, CLOBBER_FREQUENCY] > 0)
    predicted = {name: chance for name, chance, counts in zip(graph["names"], chances, is_open, strict=True) if counts}
    for confidence in CONFIDENCES:
        pins = {name: places[name] for name, chance in predicted.items() if chance >= confidence and name in places}
        kept = [name for name, chance in predicted.items() if 1 - chance >= confidence]
        solution = optimal_alloc.solve(instance, engine="priority", pin=pins, no_spill=kept)
        if solution["blocks"]:
            break
    # An allocation that keeps restrictions is also one without them.
    return {"format": 1, "engine": "learned"} | {
        key: value for key, value in solution.items() if key in ("status", "cost", "blocks", "unsupported")
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("labels", type=Path, help="the --out folder of `label --format npz`")
    parser.add_argument("out", type=Path, help="a new folder")
    parser.add_argument("--hold-out", nargs="+", metavar="PROJECT", help="in place of the set's own split")
    arguments = parser.parse_args()
    if arguments.out.exists():
        parser.error(f"{arguments.out} exists")

    def is_unseen(record: optimal_alloc.Record) -> bool:
        return record["project"] in arguments.hold_out if arguments.hold_out else record["split"] != "train"

    unseen = {own["hash"]: own for own in optimal_alloc.load(arguments.labels) if is_unseen(own)}
    graphs = list(optimal_alloc.load_graphs(arguments.labels))
    seen = [own for own in graphs if own["hash"] not in unseen and not numpy.isnan(own["cost"])]
    if not seen or not unseen:
        projects = " ".join(sorted({str(own["project"]) for own in optimal_alloc.load(arguments.labels)}))
        parser.error(f"it needs projects to train on and others to test on; --hold-out takes some of: {projects}")
    model = HistGradientBoostingClassifier(random_state=0, early_stopping=False)
    model.fit(numpy.concatenate([features(own) for own in seen]), numpy.concatenate([own["spilled"] for own in seen]))

    arguments.out.mkdir(parents=True)
    foreseen = predicted = spilled = 0
    for graph in (own for own in graphs if own["hash"] in unseen and len(own["names"])):
        record, chances = unseen[graph["hash"]], model.predict_proba(features(graph))[:, -1]
        is_spilled, is_predicted = graph["spilled"] == 1, chances > 0.5
        foreseen += (is_spilled & is_predicted).sum()
        predicted, spilled = predicted + is_predicted.sum(), spilled + is_spilled.sum()
        files: Json = {"": record["instance"], ".learned.solution": allocate(record["instance"], graph, chances)}
        files |= {f".{engine}.solution": own for engine, own in (record.get("stored") or {}).items()}
        for ending, document in files.items():
            (arguments.out / f"{graph['hash']}{ending}.json").write_text(json.dumps(document), encoding="utf-8")
    print(f"trained on {len(seen)} functions, and allocated {len(unseen)} others")
    print(f"of their {spilled} spilled values it foresees {foreseen}, and it predicts {predicted - foreseen} wrongly")


if __name__ == "__main__":
    main()
