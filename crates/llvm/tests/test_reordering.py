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
from measuring.compiling.machines import AARCH64, MACHINES, llvm, llvm_tool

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
    # By LLVM 22's model of the processor, that order is slower.
    expected = 50 if llvm("--version").startswith("19") else 62
    assert int(re.findall(r"(\w+) T step", symbols.stdout)[0], 16) == expected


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


def test_a_copied_dispatch_loads_after_its_handler_has_stored(command):
    command(f"cc --reorder --no-cache --keep-ours --effort 300000 -O2 {HERE / 'dispatch.c'}")
    assert subprocess.run("./a.out", capture_output=True, check=True).stdout == b"5397132058520\n"

    command(f"import {HERE / 'dispatch.c'} --reorder --out out -- {' '.join(MACHINES[3].flags)}")
    blocks = json.loads(Path("out/striding.json").read_bytes())["program"]["blocks"]
    [handler] = [block for block in blocks if any("VSTRS" in line for line in block["code"])]
    lines = [number for number, line in enumerate(handler["code"]) if "VSTRS" in line or "VLDRS" in line]
    assert lines in handler["dependences"]


def test_assembly_does_not_come_between_thumbs_comparison_and_its_branch(command):
    source = """volatile int out;
        int f(unsigned a, unsigned b) { int c = a; asm("lsls %0, %0, #1" : "+l"(c)); if (a < b) out = 1; return c; }"""
    Path("f.c").write_text(source, encoding="utf-8")
    command("cc --reorder --keep-ours --target=thumbv6m-none-eabi -O2 -S f.c")
    code = Path("f.s").read_text(encoding="utf-8")
    assert code.index("lsls") < code.index("cmp")


def test_avr_keeps_its_order_and_nothing_is_inserted_while_a_product_waits(command):
    Path("f.c").write_text("volatile char out; void f(char a, char b) { out = a * b; out = a; }", encoding="utf-8")
    command("import f.c --reorder --out out -- --target=avr -mmcu=atmega1284p")
    instance = json.loads(Path("out/f.json").read_bytes())
    assert all(op.get("pure") or "effects" not in op for op in instance["target"]["ops"].values())
    [block] = instance["program"]["blocks"]
    [region] = block["frozen"]
    assert "MUL" in block["code"][region["after"]]
    assert block["code"][region["before"]].startswith("STSKRr")
    assert region["before"] < len(block["code"]) - 1
