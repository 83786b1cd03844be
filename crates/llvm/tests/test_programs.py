"""A slice of what `scripts/measure.py llvm csmith` runs."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from measuring.compiling import csmith
from measuring.compiling.builds import build, fault_in
from measuring.compiling.machines import LINKING, MACHINES, VECTORS, VERIFYING, attempt, llvm_tool

on_each_machine = pytest.mark.parametrize("machine", MACHINES, ids=lambda machine: machine.name)


@on_each_machine
def test_a_library_behaves_as_clangs_own_build(machine, programs, cc, tmp_path):
    theirs = build(programs["fonts"], machine, tmp_path / "clang")
    ours = build(programs["fonts"], machine, tmp_path / "ours", cc)
    assert (theirs.fault, ours.fault) == ("", "")
    assert ours.output == theirs.output != ""
    reports = ours.reports.values()
    assert not any(report["obstacle"] or fault_in(report) for report in reports)
    assert sum(report["greedy_cost"] is not None for report in reports) >= 0.9 * len(reports)
    assert sum(report["engine"] == "auto" for report in reports) >= len(reports) / 2
    assert len(ours.executed) >= 0.7 * len(reports)


@on_each_machine
def test_random_programs_print_the_same_checksum(machine, cc):
    outcomes = [outcome for seed in range(1, 4) if (outcome := csmith.compare(seed, machine, cc))]
    assert outcomes
    assert all(not own.fault and own.allocated == own.functions > 0 for own in outcomes), outcomes


def test_a_random_program_that_points_into_a_packed_structure_is_skipped(cc):
    arm32 = next(machine for machine in MACHINES if machine.name == "arm32")
    assert csmith.compare(57, arm32, cc) is None


@pytest.mark.parametrize(
    ("machine", "source"),
    [*((own, "lanes.c") for own in MACHINES if own.name in ("aarch64", "arm32")), (VECTORS, "vectors.c")],
    ids=lambda own: getattr(own, "name", own),
)
def test_parts_lanes_and_groups_of_vectors_survive(machine, source, cc, tmp_path):
    def printed_by(*compiler):
        words = [*machine.flags, "-O2", *VERIFYING, Path(__file__).with_name(source), *LINKING]
        assert attempt([*compiler, *words], tmp_path)[1] == ""
        return attempt([*machine.qemu, "./a.out"], tmp_path)

    expected, fault = printed_by(llvm_tool("clang"))
    assert not fault
    assert printed_by(*cc, "--report", "report") == (expected, "")
    reports = [json.loads(line) for line in Path("report").read_bytes().splitlines()]
    assert not any(report["obstacle"] or fault_in(report) for report in reports)
    assert sum(report["function"].endswith(".vectors") for report in reports) >= (5 if machine == VECTORS else 0)


def test_an_instruction_that_crosses_a_page_is_counted_once(tmp_path):
    body = 'asm volatile(".rept 3000; movabs $1, %%rax; .endr" ::: "rax");'
    Path("f.c").write_text(f"void f(void) {{ {body} }}", encoding="utf-8")
    Path("main.c").write_text("void f(void); int main(void) { f(); }", encoding="utf-8")
    x86 = next(machine for machine in MACHINES if machine.name == "x86-64")
    program = SimpleNamespace(sources=[tmp_path / "f.c"], flags=[], arguments=[], driver=tmp_path / "main.c")
    assert build(program, x86, tmp_path / "built").executed["f", "f"] == 3001
