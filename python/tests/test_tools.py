import json
import math
import os
import pickle
import shutil
import signal
import threading
import time
from pathlib import Path

import pytest
from distributed import LocalCluster

import optimal_alloc
from optimal_alloc import InputError, InternalError, _results

ENDLESS = 10**15
CROWDED = {"reserve": "x9..x28"}
needs_llvm = pytest.mark.skipif(not any(map(shutil.which, ["llvm-config-19", "llvm-config-22"])), reason="needs LLVM")


@pytest.fixture
def cases(root):
    return root / "instances/cases"


@pytest.fixture
def case(cases):
    return cases / "shared-register.json"


@pytest.fixture
def hard(root):
    return root / "instances/functions/huge/stbsp_vsprintfcb.json"


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("OPTIMAL_ALLOC_CACHE", str(tmp_path / "cache"))


def assert_typed(document, name):
    assert set(document) == getattr(_results, name).__required_keys__


def test_explain_gives_what_the_command_prints(cases, case, command):
    infeasible = cases / "offset-no-room.json"
    explanation = optimal_alloc.explain(infeasible, effort=10**6)
    assert explanation == json.loads(command("explain --json --effort 1000000", infeasible, status=3).stdout)
    assert explanation["remedies"][0] == {"kind": "registers", "file": "r", "more": 1}
    assert optimal_alloc.solve(explanation["conflict"]["instance"])["status"] == "infeasible"
    [copy] = optimal_alloc.explain(case)["inserted"]
    assert (copy["cost"], copy["without"]) == (1, "infeasible")
    assert_typed(explanation, "Explanation")
    assert_typed(explanation["conflict"], "Conflict")
    assert_typed(explanation["conflict"]["instructions"][0], "ConflictMember")
    assert_typed(copy, "Insertion")


def test_sweep_gives_what_the_command_prints(case, command):
    curve = optimal_alloc.sweep(case, "r", from_=1, to=8)
    assert curve == json.loads(command("sweep --json --file r --from 1 --to 8", case).stdout)
    first, *_, last = curve["curve"]
    assert (first["from"], first["status"], last["to"], last["cost"]) == (1, "infeasible", 8, 1)
    assert_typed(curve, "Curve")
    assert_typed(last, "Stretch")


def test_explain_says_where_a_solution_loses(cases):
    instance = cases / "calls-hot-and-cold.json"
    other = optimal_alloc.solve(instance, engine="linear-scan")
    explanation = optimal_alloc.explain(instance, against=other)
    assert_typed(explanation["against"], "Losses")
    assert_typed(explanation["against"]["by_value"][0], "Loss")
    assert explanation["against"]["cost"] == other["cost"] > explanation["cost"]


def test_every_question_takes_reorder(tmp_path):
    ops = {"def": {"defs": ["d: r"], "effects": {}}, "use": {"uses": ["a: r"], "effects": {"writes": ["out"]}}}
    program = {"blocks": [{"code": ["x = def", "y = def", "use x", "use y"]}]}
    target = {"files": {"r": {"count": 1}}, "moves": [], "ops": ops}
    path = tmp_path / "f.json"
    path.write_text(json.dumps({"format": 1, "target": target, "program": program}), encoding="utf-8")
    assert optimal_alloc.explain(path)["status"] == "infeasible"
    [block] = optimal_alloc.explain(path, reorder=True)["orders"]
    assert_typed(block, "BlockOrder")
    assert block["order"] == [0, 2, 1, 3]
    assert optimal_alloc.sweep(path, "r", reorder=True)["curve"][-1]["status"] == "optimal"
    optimal_alloc.label(path, tmp_path / "set", reorder=True)
    [shard] = (tmp_path / "set/data").iterdir()
    assert json.loads(shard.read_bytes())["status"] == "optimal"
    optimal_alloc.label(path, tmp_path / "arrays", reorder=True, format="npz")
    [graph] = optimal_alloc.load_graphs(tmp_path / "arrays")
    assert len(graph["interference"]) == 0
    assert (graph["names"], graph["hash"]) == (["x", "y"], next(optimal_alloc.load(tmp_path / "arrays"))["hash"])
    optimal_alloc.compare(path, out=tmp_path / "out", engines=["greedy"], reorder=True, effort=1000, threads=1)
    assert "may be reordered" in (tmp_path / "out/report.html").read_text(encoding="utf-8")


def test_capacity(case, command):
    table = optimal_alloc.capacity("arm32")
    assert table == json.loads(command("capacity arm32 --json").stdout)
    assert_typed(table["classes"][0], "CapacityRow")
    assert_typed(table["classes"][0]["files"][0], "CapacityFile")
    assert optimal_alloc.capacity(json.loads(case.read_text()), "r") == 4096
    assert optimal_alloc.capacity("arm32", "qreg") == 16
    assert optimal_alloc.capacity("arm32", "qreg", beside={"sreg": 5}) == 14
    assert optimal_alloc.capacity("arm32", "qreg", beside={"sreg": 33}) == "infeasible"


def test_export(cases, command):
    instance = cases / "offset-no-room.json"
    for form in ["lp", "mps", "wcnf"]:
        assert optimal_alloc.export(instance, format=form) + "\n" == command(f"export --format {form}", instance).stdout


def test_generate_gives_and_writes_what_the_command_writes(command):
    command("generate --target arm32 --target all --count 3 --seed 7 --size 10..12 --calls 0 --out theirs")
    made = list(optimal_alloc.generate(["arm32", "all"], count=3, seed=7, size=(10, 12), calls=0, out="ours"))
    assert len(made) == 3
    for instance in made:
        ours, theirs = (Path(folder, instance["name"] + ".json").read_text() for folder in ["ours", "theirs"])
        assert ours == theirs
        assert json.loads(ours) == instance
    with pytest.raises(InputError, match="holds another instance"):
        optimal_alloc.generate("arm32", seed=7, size=30, out="ours")
    assert len(os.listdir("ours")) == 3


def test_compare_needs_no_command_on_the_path(cases, monkeypatch):
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    Path("broken.json").write_text("{")
    paths = [cases.parent / "banks/shared-copy.json", "broken.json"]
    comparison = optimal_alloc.compare(paths, "out", banks=True, engines="dp", external={"mine": "exit 1"})
    solved, broken = comparison["instances"]
    runs = [(run["engine"], run["outcome"], run["cost"]) for run in solved["runs"]]
    assert runs == [("optimal", "solved", 3), ("dp", "solved", 4), ("mine", "crashed", None)]
    assert [score["total_excess"] for score in comparison["scores"]] == [0, 1 / 3, None]
    assert broken["error"].startswith("line 1")
    assert "dp,solved" in Path("out/results.csv").read_text()
    assert_typed(comparison, "Comparison")
    assert_typed(comparison["scores"][0], "EngineScore")
    assert_typed(solved, "ComparedInstance")
    assert_typed(solved["runs"][0], "EngineRun")


def test_a_cost_above_an_optimum_of_0_is_an_infinite_excess(case):
    instance = json.loads(case.read_text()) | {"program": {"blocks": [{"code": ["x = def"]}]}}
    Path("free.json").write_text(json.dumps(instance))
    steps = [{"instruction": 0, "destinations": ["r0"]}, {"move": "mov", "sources": ["r0"], "destinations": ["r1"]}]
    Path("wasteful").write_text(json.dumps({"format": 1, "blocks": [{"steps": steps}]}))
    _, score = optimal_alloc.compare("free.json", "out", engines=[], external={"mine": "cat wasteful"})["scores"]
    assert (score["total_excess"], score["median_excess"], score["missed_zero"]) == (math.inf, math.inf, 1)


def test_reduce(cases):
    reduction = optimal_alloc.reduce(cases / "pointer-plus-constant.json", engine="fast", banks=True)
    assert reduction["instructions"] < reduction["original_instructions"]
    assert optimal_alloc.banks(reduction["instance"], engine="fast")["cost"] == reduction["run"]["cost"]
    assert optimal_alloc.banks(reduction["instance"])["cost"] == reduction["best"]["cost"] < reduction["run"]["cost"]
    assert optimal_alloc.check(reduction["instance"], reduction["best"])["valid"]
    assert_typed(reduction, "Reduction")


def test_label_makes_a_set_that_the_command_resumes(case, command):
    Path("broken.json").write_text("{")
    with pytest.warns(UserWarning, match="^broken.json was left out"):
        labelling = optimal_alloc.label([case, "broken.json"], "set", project="mine")
    assert (labelling["labelled"], labelling["statuses"], labelling["complete"]) == (1, {"optimal": 1}, True)
    assert [own["path"] for own in labelling["left_out"]] == ["broken.json"]
    assert [(record["cost"], record["project"]) for record in optimal_alloc.load("set")] == [(1, "mine")]
    assert "1 labelled earlier" in command("label --out set --project mine", case).stdout
    assert_typed(labelling, "Labelling")
    assert_typed(labelling["left_out"][0], "LeftOutFile")


def test_label_on_a_cluster(case):
    with LocalCluster(n_workers=1, processes=True, host="127.0.0.1", dashboard_address=None) as cluster:
        assert optimal_alloc.label(case, "set", scheduler=cluster.scheduler_address)["labelled"] == 1
    assert [record["cost"] for record in optimal_alloc.load("set")] == [1]


@pytest.mark.parametrize(("function", "name"), [("compare", "report.html"), ("label", "README.md")])
def test_a_users_file_is_not_replaced(case, function, name):
    Path("out").mkdir()
    Path("out", name).write_text("mine")
    with pytest.raises(InputError):
        getattr(optimal_alloc, function)(case, "out")
    assert {path.name: path.read_text() for path in Path("out").iterdir()} == {name: "mine"}


@needs_llvm
def test_import_functions():
    Path("two.c").write_text("int f(int a, int b) { return a * b; }\nint NAME(int a) { return -a; }")
    Path("f.json").write_text("mine")
    f, g = optimal_alloc.import_functions("two.c", ".", target="aarch64-linux-gnu", clang_arguments=["-DNAME=g"])
    assert (f["name"], g["name"], g["instance"]) == ("f", "g", "./g.json")
    assert Path("f.json").read_text() == "mine"
    assert [optimal_alloc.check(f["instance"], own["path"])["cost"] for own in f["solutions"]] == [0, 0, 0]
    assert_typed(f, "ImportedFunction")
    assert_typed(f["solutions"][0], "LlvmSolution")


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda case: optimal_alloc.explain(case, reserve="q9"), "q9"),
        (lambda case: optimal_alloc.sweep(case, "q"), "unknown file"),
        (lambda case: optimal_alloc.sweep(case, "r", to=2**32), "`to` must be a whole number"),
        (lambda case: optimal_alloc.export(case, format="xml"), "choose from lp"),
        (lambda case: optimal_alloc.capacity("arm23"), "did you mean `arm32`"),
        (lambda case: optimal_alloc.capacity("arm32", beside={"sreg": 1}), "needs a `type`"),
        (lambda case: optimal_alloc.generate([]), "no target"),
        (lambda case: optimal_alloc.generate("arm32", size=(9, 3)), "size is out of range"),
        (lambda case: optimal_alloc.compare(case, "out", engines=["best"]), "unknown engine `best`"),
        (lambda case: optimal_alloc.compare({"format": 1}, "out"), "`paths` must be a path"),
        (lambda case: optimal_alloc.compare(case, ""), "`out` is an empty path"),
        (lambda case: optimal_alloc.reduce(case, engine="auto"), "cannot lose to itself"),
        (lambda case: optimal_alloc.reduce(case, engine="greedy", external="false"), "not both"),
        (lambda case: optimal_alloc.label(case, "out", format="csv"), "choose from jsonl"),
        (lambda case: optimal_alloc.label(case, "out", shard=(3, 2)), "no part 3 of 2"),
        (lambda case: optimal_alloc.label(case, "out", shard="1/2"), "`shard` must be a pair"),
        (lambda case: optimal_alloc.import_functions("a.c", "out", clang_arguments="-O3"), "list of words"),
        (lambda case: optimal_alloc.import_functions("a.c", "out", clang_arguments=None), "list of words"),
        (lambda case: optimal_alloc.compare(case, "out", external="./a {}"), "`external` must be a dictionary"),
        (lambda case: optimal_alloc.capacity("arm32", "dreg", beside="sreg=5"), "`beside` must be a dictionary"),
        (lambda case: optimal_alloc.explain([case]), "`instance` must be a path"),
        (lambda case: optimal_alloc.explain(""), "`instance` is an empty path"),
    ],
)
def test_bad_arguments_name_their_cause_and_write_nothing(case, call, cause):
    with pytest.raises(InputError, match=cause):
        call(case)
    assert os.listdir() == []


@pytest.mark.parametrize(
    ("name", "core", "arguments", "document"),
    [
        ("explain", "explain", [], {"internal_error": "oops"}),
        ("sweep", "sweep", ["r"], {"internal_error": "oops"}),
        ("reduce", "reduce", [], {"internal_error": "oops"}),
        ("compare", "compare", ["out"], {"scores": [], "contradictions": ["oops"]}),
        ("label", "label_files", ["out"], {"left_out": [{"path": "f", "reason": "oops", "internal": True}]}),
        ("import_functions", "import_functions", ["out"], [{"internal_error": None}, {"internal_error": "oops"}]),
    ],
)
def test_an_internal_error_is_raised_with_the_result(case, monkeypatch, name, core, arguments, document):
    reply = (json.dumps(document), []) if "out" in arguments else json.dumps(document)
    monkeypatch.setattr(optimal_alloc._core, core, lambda *_: reply)
    with pytest.raises(InternalError, match="oops") as caught:
        getattr(optimal_alloc, name)(case, *arguments)
    assert pickle.loads(pickle.dumps(caught.value)).result == document


@pytest.mark.parametrize(
    "call",
    [
        pytest.param(lambda hard: optimal_alloc.explain(hard, effort=ENDLESS, **CROWDED), id="explain"),
        pytest.param(lambda hard: optimal_alloc.sweep(hard, "x", effort=ENDLESS, **CROWDED), id="sweep"),
        pytest.param(lambda hard: optimal_alloc.reduce(hard, external="sleep 600", time_limit=600), id="reduce"),
        pytest.param(lambda hard: optimal_alloc.compare(hard, "out", time_limit=600, **CROWDED), id="compare"),
        pytest.param(lambda hard: optimal_alloc.label(hard, "out", regret=True, effort=ENDLESS), id="label"),
        pytest.param(lambda _: optimal_alloc.generate("arm32", count=10**7, size=2000, out="out"), id="generate"),
        pytest.param(
            lambda hard: optimal_alloc.import_functions(hard.parents[3] / "corpus/example.c", "out"),
            id="import",
            marks=needs_llvm,
        ),
    ],
)
def test_ctrl_c_ends_the_call(hard, call):
    # A shell starts a background job with this signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT])
    start = time.monotonic()
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        call(hard)
    timer.join()
    # A busy machine may take longer than the second that is promised.
    assert time.monotonic() - start < 10
