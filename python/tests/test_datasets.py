import csv
import json
import shlex
import subprocess
import sys
from pathlib import Path

import numpy
import pandas
import pytest

import optimal_alloc


@pytest.fixture
def label(command):
    command("generate --target all --count 28 --size 12 --pressure 3..6 --out programs")
    return lambda options: command(f"label programs {options}")


def test_each_format_has_the_same_records(label):
    for name in ["jsonl", "parquet", "npz"]:
        label(f"--format {name} --out {name}")
    records = list(optimal_alloc.load("jsonl"))
    assert len(records) == 28
    assert list(optimal_alloc.load("parquet")) == list(optimal_alloc.load("npz")) == records
    assert set(records[0]) == optimal_alloc.Record.__required_keys__ | {"stored"}
    assert set(records[0]["provenance"]) == optimal_alloc.Provenance.__required_keys__
    assert all(optimal_alloc.check(own["instance"], own["solution"])["cost"] == own["cost"] for own in records)


@pytest.mark.parametrize(("shard_format", "reader"), [("jsonl", "read_json"), ("parquet", "read_parquet")])
def test_the_manuals_pandas_lines_keep_names_and_numbers(root, command, shard_format, reader):
    instance = json.loads((root / "instances/cases/shared-register.json").read_text())
    instance["program"]["blocks"][0]["freq"] = 0.3
    Path("f.json").write_text(json.dumps(instance | {"name": "007"}))
    command(f"label f.json --project 1e3 --format {shard_format} --out labels")
    manual = (root / "docs/data-sets.md").read_text().splitlines()
    [line] = [line for line in manual if line.startswith("table = ") and reader in line]
    scope = {"pandas": pandas, "Path": Path}
    exec(line, scope)
    [row], [record] = scope["table"].to_dict("records"), optimal_alloc.load("labels")
    assert (row["name"], row["project"], row["cost"]) == ("007", "1e3", 0.3)
    assert (record["name"], record["project"], record["hash"]) == ("007", "1e3", row["hash"])


def test_the_splits_divide_the_set(label):
    label("--format npz --out set")
    for load in [optimal_alloc.load, optimal_alloc.load_graphs]:
        sizes = [len(list(load("set", split))) for split in ["train", "validation", "test"]]
        assert sum(sizes) == 28 and 14 < sizes[0] < 28
    with pytest.raises(optimal_alloc.InputError, match="choose from train"):
        optimal_alloc.load("set", "training")
    with pytest.raises(optimal_alloc.InputError, match="manifest"):
        optimal_alloc.load("programs")


def test_the_graph_of_a_known_instance(root, command):
    # x, y, z = def; p = use2 y, x; q = use2 z, x
    command("label --format npz --regret --out set", root / "instances/cases/shared-register.json")
    [graph], [record] = optimal_alloc.load_graphs("set"), optimal_alloc.load("set")
    assert graph["features"].shape == (5, 12)
    assert list(graph["features"][:, 3]) == [2, 1, 1, 0, 0]
    assert graph["interference"].tolist() == [[0, 1], [0, 2], [0, 3], [1, 2], [2, 3]]
    affinities = zip(graph["affinity"].tolist(), graph["affinity_distance"], strict=True)
    assert sorted((a, b, step) if step > 0 else (b, a, -step) for (a, b), step in affinities) == [(1, 0, 1), (2, 0, 1)]
    assert (graph["status"], graph["cost"], list(graph["spilled"])) == (0, 1, [0] * 5)
    assert list(graph["spill_regret"][:3]) == [numpy.inf] * 3
    assert set(record["regret"][0]) == optimal_alloc.Regret.__required_keys__


def test_a_shard_that_was_cut_short_is_refused(label):
    label("--out set")
    [shard] = Path("set/data").iterdir()
    shard.write_text("".join(shard.read_text().splitlines(keepends=True)[:-1]))
    with pytest.raises(optimal_alloc.InputError, match="has changed since"):
        list(optimal_alloc.load("set"))


def test_spilled_agrees_with_the_regrets(command):
    command("generate --target int-float --count 3 --size 14 --pressure 9 --loops 15 --calls 25 --out programs")
    command("label programs --format npz --regret --effort 20000 --out set")
    counts = [
        (sum(own["chosen"] for own in record["regret"] if own["choice"] == "spilled"), sum(graph["spilled"]))
        for record, graph in zip(optimal_alloc.load("set"), optimal_alloc.load_graphs("set"), strict=True)
        if record["regret"]
    ]
    assert all(chosen == marked for chosen, marked in counts) and any(chosen for chosen, _ in counts)


def test_a_set_without_arrays_says_so(label):
    label("--out set")
    with pytest.raises(optimal_alloc.InputError, match="--format npz"):
        optimal_alloc.load_graphs("set")


def test_the_learned_example_beats_the_first_form(root, command):
    example = [sys.executable, str(root / "examples/learned_banks.py")]
    command("generate --target address-data --count 300 --seed 1 --out seen")
    command("generate --target address-data --count 6 --seed 2 --out unseen")
    command("label seen --banks --out labels")
    subprocess.run([*example, "train", "labels", "model"], check=True)
    command(
        "compare unseen --banks --out report --engines fast --external", f"learned={shlex.join(example)} choose model"
    )
    with open("report/results.csv") as file:
        rows = list(csv.DictReader(file))
    totals = {name: sum(float(row["cost"]) for row in rows if row["engine"] == name) for name in ["learned", "fast"]}
    assert 0 < totals["learned"] < totals["fast"]


def test_predicted_spills_become_allocations_of_an_unseen_project(root, command):
    for number, path in enumerate(sorted((root / "instances/functions/medium").glob("*.json"))[:12]):
        instance = json.loads(path.read_bytes()) | {"project": "new" if number < 3 else "old"}
        Path("functions").mkdir(exist_ok=True)
        Path("functions", path.name).write_text(json.dumps(instance))
    command("label functions --format npz --effort 3000 --out labels")
    subprocess.run(
        [sys.executable, root / "examples/learned_spills.py", "labels", "unseen", "--hold-out", "new"], check=True
    )
    scores = optimal_alloc.compare("unseen", "report", engines=[], effort=1000)["scores"]
    assert [(own["engine"], own["solved"]) for own in scores] == [("auto", 3), ("learned", 3)]
