"""What `--reorder` gains in LLVM's code, and what it must leave in order."""

import json
import re
import subprocess
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from measuring.compiling import csmith
from measuring.compiling.assembly import bodies
from measuring.compiling.builds import build, fault_in
from measuring.compiling.machines import AARCH64, MACHINES, llvm_tool

HERE = Path(__file__).parent
# Without its schedulers, LLVM leaves much to gain.
UNSCHEDULED = "-O2 -w -fno-slp-vectorize -mllvm -enable-misched=false -mllvm -pre-RA-sched=source"
NUMBERS = [tens + units for tens in range(10, 80, 10) for units in range(5)]
on_each_machine = pytest.mark.parametrize("machine", MACHINES, ids=lambda machine: machine.name)


def test_an_interpreter_dispatches_without_copies(binary, tmp_path):
    source, driver = HERE / "prices/threaded.c", HERE / "prices/threaded-main.c"
    program = SimpleNamespace(sources=[source], flags=[], arguments=[], driver=driver)
    x86 = next(machine for machine in MACHINES if machine.name == "x86-64")
    ours = build(program, x86, tmp_path / "ours", [binary, "cc", "--reorder", "--effort", "30000"])
    assert ours.output == build(program, x86, tmp_path / "clang").output != ""
    assert 0 < ours.executed["threaded", "interpret"] <= 37_415


def test_every_instruction_is_compressed(command):
    command(f"cc --reorder --cost size --target=riscv64-linux-gnu -Os -c {HERE / 'prices/compressed.c'}")
    symbols = subprocess.run([llvm_tool("llvm-nm"), "-S", "compressed.o"], capture_output=True, text=True, check=True)
    assert int(re.findall(r"(\w+) T step", symbols.stdout)[0], 16) == 50


@on_each_machine
def test_volatile_accesses_atomics_and_assembly_keep_their_order(machine, reports):
    words = f"{' '.join(machine.flags)} {UNSCHEDULED} -mllvm -enable-post-misched=false -S {HERE / 'ordering.c'}"
    own = reports(f"--reorder --no-cache --keep-ours --effort 30000 {words} -mllvm -post-RA-scheduler=false")
    assert not any(map(fault_in, own.values()))
    assert all(own[name]["given_cost"] for name in ["by_volatile", "by_atomics", "by_assembly"])
    assert own["apart"]["our_cost"] < own["apart"]["given_cost"]
    code = bodies(Path("ordering.s").read_text(encoding="utf-8"))
    offsets = [8 * number + shift for shift in (0, 804) for number in NUMBERS]

    def accesses(name):
        found = re.findall(r"(\d+)\((?:%r[ds]i|a[01])\)|\[[xr][01], #(\d+)\]", code[name])
        return [int(first or second) for first, second in found]

    assert accesses("apart") != offsets
    assert accesses("by_volatile") == accesses("by_atomics") == offsets
    marks = [f"{word}{number}" for word in ("read", "write") for number in NUMBERS]
    assert re.findall(r"(?:read|write)\d+", code["by_assembly"]) == marks


def test_an_import_keeps_its_hash_and_gains_dependences(command):
    solutions = {}
    for folder, option in [("plain", ""), ("free", "--reorder")]:
        command(f"import {HERE / 'ordering.c'} --out {folder} {option} -- {' '.join(AARCH64.flags)} {UNSCHEDULED}")
        for name in ["apart", "overlapping"]:
            solved = command(f"solve {folder}/{name}.json --reorder --effort 100000 --json")
            solutions[folder, name] = json.loads(solved.stdout)
    command("label plain/apart.json free/apart.json --effort 100 --out set")
    assert [len(shard.read_bytes().splitlines()) for shard in Path("set/data").iterdir()] == [1]
    assert solutions["free", "apart"]["cost"] < solutions["plain", "apart"]["cost"]
    assert solutions["free", "apart"]["cost"] < solutions["free", "overlapping"]["cost"]


@on_each_machine
def test_a_library_and_a_random_program_behave_as_clangs_builds(machine, programs, cc, tmp_path):
    program = replace(programs["fonts"], flags=(*programs["fonts"].flags, *UNSCHEDULED.split()))
    ours = [*cc, "--reorder"]
    built = build(program, machine, tmp_path / "ours", ours)
    assert built.output == build(program, machine, tmp_path / "clang").output != ""
    assert not any(map(fault_in, built.reports.values()))
    assert any(report.get("reordered_blocks") for report in built.reports.values())
    assert not csmith.compare(2, machine, ours).fault
