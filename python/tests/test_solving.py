import json
import os
import pickle
import signal
import threading

import pytest

import optimal_alloc

# No search of the hard instance ends by itself within this.
ENDLESS = 10**15


@pytest.fixture
def case(root):
    return root / "instances/cases/shared-register.json"


@pytest.fixture
def hard(root):
    return root / "instances/functions/huge/stbsp_vsprintfcb.json"


def test_a_path_a_dictionary_and_text_give_what_the_command_prints(case, command):
    printed = json.loads(command("solve --json --effort 100000", case).stdout)
    assert (printed["status"], printed["cost"]) == ("optimal", 1)
    for source in [case, str(case), case.read_text(), json.loads(case.read_text())]:
        assert optimal_alloc.solve(source, effort=100_000) == printed


def test_the_types_name_the_keys(case):
    solution = optimal_alloc.solve(case)
    verdict = optimal_alloc.check(case, solution)
    assert set(solution) == optimal_alloc.Solution.__required_keys__
    assert set(verdict) == optimal_alloc.Verdict.__required_keys__
    assert set(verdict["breakdown"]) == optimal_alloc.Breakdown.__required_keys__


@pytest.mark.parametrize("name", ["solve", "banks"])
def test_an_internal_error_is_raised_with_the_best_allocation(case, monkeypatch, name):
    search = getattr(optimal_alloc, name)
    spoilt = search(case) | {"status": "feasible", "lower_bound": None, "internal_error": "a panic: oops"}
    monkeypatch.setattr(optimal_alloc._core, name, lambda *_: json.dumps(spoilt))
    with pytest.raises(optimal_alloc.InternalError, match="a panic: oops") as caught:
        search(case)
    assert not isinstance(caught.value, optimal_alloc.InputError)
    assert pickle.loads(pickle.dumps(caught.value)).solution == spoilt
    assert optimal_alloc.check(case, caught.value.solution)["valid"]
    assert optimal_alloc.InternalError("before any search").solution is None


def test_check_tells_what_it_verified_from_what_is_claimed(case):
    verdict = optimal_alloc.check(case, optimal_alloc.solve(case))
    assert verdict["verified"] == {"status": "feasible", "cost": 1}
    assert verdict["claimed"] == {"status": "optimal", "cost": 1, "lower_bound": 1}


def test_check_finds_a_missing_move(case):
    solution = optimal_alloc.solve(case)
    assert optimal_alloc.check(case, solution)["cost"] == 1
    block = solution["blocks"][0]
    block["steps"] = [step for step in block["steps"] if "move" not in step]
    assert optimal_alloc.check(case, solution)["fault"]["kind"] == "missing_value"


def test_banks(root):
    instance = root / "instances/banks/shared-copy.json"
    assert [optimal_alloc.banks(instance, engine=engine)["cost"] for engine in ["optimal", "DP"]] == [3, 4]


def test_infeasible_is_a_status(root):
    assert optimal_alloc.solve(root / "instances/cases/offset-no-room.json")["status"] == "infeasible"


def test_a_start_is_kept(case):
    solution = optimal_alloc.solve(case, start=optimal_alloc.solve(case), effort=0)
    assert (solution["status"], solution["cost"]) == ("feasible", 1)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"engine": "best"}, "choose from auto"),
        ({"effort": 1, "time_limit": 1}, "not both"),
        ({"time_limit": float("nan")}, "0 or more"),
        ({"threads": 0}, "`threads` must be a whole number from 1"),
        ({"effort": -1}, "`effort` must be a whole number"),
        ({"seed": 0.5}, "`seed` must be a whole number"),
        ({"memory_limit": "1GiB"}, "`memory_limit` must be a number"),
        ({"reserve": ["r0"]}, "`reserve` must be one string"),
        ({"pin": ["x=r0"]}, "`pin` must be a dictionary"),
        ({"gap": 101}, "0 to 100"),
        ({"reserve": "q9"}, "q9"),
        ({"start": "missing.json"}, "cannot open"),
    ],
)
def test_bad_options_name_their_cause(case, options, cause):
    with pytest.raises(optimal_alloc.InputError, match=cause):
        optimal_alloc.solve(case, **options)


def test_text_and_numbers_as_people_have_them(case):
    assert optimal_alloc.solve("\ufeff" + case.read_text(), effort=1e5)["cost"] == 1


def test_bad_input_has_a_hint(case):
    with pytest.raises(optimal_alloc.InputError, match="did you mean `use2`"):
        optimal_alloc.solve(case.read_text().replace("= use2 z", "= use3 z"))


def test_another_thread_runs_and_its_ctrl_c_ends_the_search(hard):
    # A shell starts a background job with this signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT])
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        optimal_alloc.solve(hard, reserve="x9..x28", effort=ENDLESS)
    timer.join()


def test_the_command_keeps_its_exit_statuses(root, command):
    assert optimal_alloc.__version__ in command("--version").stdout
    command("solve", root / "instances/cases/offset-no-room.json", status=3)
    assert "cannot open" in command("solve missing.json", status=2).stderr


def test_a_certificate_is_written_and_confirmed(root, tmp_path):
    instance, certificate = root / "instances/cases/shared-register.json", tmp_path / "proof.json"
    for search in (optimal_alloc.solve, optimal_alloc.banks):
        solution = search(instance, certificate=certificate)
        verdict = optimal_alloc.check(instance, solution, certificate=certificate)
        assert solution["certified"] and verdict["certified"]
        assert verdict["certified_bound"] == solution["cost"]
    false = json.loads(certificate.read_text()) | {"claim": {"thousandths": 10**6}}
    assert optimal_alloc.check(instance, solution, certificate=false)["fault"]["kind"] == "certificate"
    assert optimal_alloc.label(instance, tmp_path / "set", certify=True)["certified"] == 1


def test_a_reordered_solution_records_its_problem(case):
    solution = optimal_alloc.solve(case, reorder=True)
    assert solution["problem"]["reorder"] is True
    assert optimal_alloc.check(case, solution)["valid"]
