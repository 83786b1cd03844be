"""Learns to choose banks from optimal selections, and runs as an allocator for `optimal-alloc compare`.

    optimal-alloc generate --target address-data --count 2000 --seed 1 --out seen
    optimal-alloc generate --target address-data --count 100 --seed 2 --out unseen
    optimal-alloc label seen --banks --out labels
    python learned_banks.py train labels model.pickle
    optimal-alloc compare unseen --banks --out report --external 'learned=python learned_banks.py choose model.pickle'

The model predicts each instruction's form from the ops around it. The `fast` engine then places the copies.
"""

import argparse
import copy
import json
import pickle
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sklearn.feature_extraction import DictVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

import optimal_alloc

Json = dict[str, Any]


@dataclass(frozen=True)
class Instruction:
    block: int
    line: int
    freq: float
    op: str
    defs: list[str]
    uses: list[str]


def instructions(instance: Json) -> Iterator[Instruction]:
    for number, block in enumerate(instance["program"]["blocks"]):
        for line, text in enumerate(block.get("code", [])):
            left, _, right = text.partition("; ")[0].rpartition("=")
            op, *uses = [word for word in right.replace(",", " ").split() if not word.startswith("#")]
            defs = [name.partition(":")[0].strip() for name in left.split(",") if name.strip()]
            yield Instruction(number, line, block.get("freq", 1), op, defs, uses)


def choices(instance: Json) -> dict[tuple[int, int], tuple[str, Counter[str]]]:
    """By block and line, the op and the features of each instruction that has several forms."""
    program = list(instructions(instance))
    roles = defaultdict(list)
    for other in program:
        for role, name in operands(other):
            roles[name].append((role, other))

    def features(own: Instruction) -> Counter[str]:
        found = Counter({own.op: 1})
        for role, name in operands(own):
            for other_role, other in roles[name]:
                if other is not own:
                    found[f"{role} is {other_role} of {other.op}"] += 1 + (other.freq > own.freq)
        return found

    ops = instance["target"]["ops"]
    return {(own.block, own.line): (own.op, features(own)) for own in program if "forms" in ops.get(own.op, {})}


def operands(own: Instruction) -> list[tuple[str, str]]:
    named = [("def", name) for name in own.defs] + [(f"use {number}", name) for number, name in enumerate(own.uses)]
    return [(role, name) for role, name in named if name != "_"]


def examples(folder: Path, split: optimal_alloc.Split) -> tuple[list[Counter[str]], list[str]]:
    features, forms = [], []
    for record in optimal_alloc.load(folder, split):
        open_choices = choices(record["instance"])
        for number, block in enumerate(record["solution"]["blocks"] or []):
            for step in block.get("steps", []):
                if choice := open_choices.get((number, step.get("instruction"))):
                    features.append(choice[1])
                    forms.append(step["form"])
    return features, forms


def train(folder: Path, model_file: Path) -> None:
    model = make_pipeline(DictVectorizer(sparse=False), DecisionTreeClassifier(min_samples_leaf=5, random_state=0))
    model.fit(*examples(folder, "train"))
    model_file.write_bytes(pickle.dumps(model))
    print(f"it takes the optimum's form for {model.score(*examples(folder, 'test')):.1%} of the test instructions")


def choose(model_file: Path) -> None:
    """Gives each instruction an op whose first form is the predicted one. Forms keep their names."""
    model, instance = pickle.loads(model_file.read_bytes()), json.load(sys.stdin)
    open_choices, ops = choices(instance), instance["target"]["ops"]
    predictions = model.predict([features for _, features in open_choices.values()]) if open_choices else []
    for ((block, line), (op, _)), form in zip(open_choices.items(), predictions, strict=True):
        ops[f"{op}/{form}"] = reordered = copy.deepcopy(ops[op])
        reordered["forms"].sort(key=lambda own, form=form: own["name"] != form)
        code = instance["program"]["blocks"][block]["code"]
        left, equals, right = code[line].partition("; ")[0].rpartition("=")
        code[line] = left + equals + right.replace(op, f"{op}/{form}", 1)
    json.dump(optimal_alloc.banks(instance, engine="fast"), sys.stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    verbs = parser.add_subparsers(dest="verb", required=True)
    training, choosing = verbs.add_parser("train"), verbs.add_parser("choose")
    training.add_argument("labels", type=Path, help="the --out folder of `label --banks`")
    training.add_argument("model", type=Path, help="the file to write")
    choosing.add_argument("model", type=Path, help="a file from `train`; a pickle runs code, so load only your own")
    arguments = parser.parse_args()
    if arguments.verb == "train":
        train(arguments.labels, arguments.model)
    else:
        choose(arguments.model)


if __name__ == "__main__":
    main()
