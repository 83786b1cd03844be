import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

EXAMPLE = "-O2 -ffreestanding -c example.c"
JUMPING = """
#include <setjmp.h>
jmp_buf back;
__attribute__((noinline)) void leave(int code) { longjmp(back, code); }
int main(void) { int code = setjmp(back); if (!code) leave(7); return code; }
"""


def test_an_allocation_is_cached_under_its_costs_and_budget(reports):
    def compiled(options):
        cached = {report["cached"] for report in reports(f"{options} {EXAMPLE}").values()}
        return cached, Path("example.o").read_bytes()

    cached, code = compiled("--effort 1001")
    assert cached == {False}
    assert compiled("--effort 1001") == ({True}, code)
    assert compiled("--effort 1001 --no-cache") == ({False}, code)
    assert compiled("--effort 1002")[0] == compiled("--effort 1001 --cost size")[0] == {False}


def test_a_damaged_cache_is_not_believed(reports, tmp_path_factory):
    before = reports(f"--effort 1003 {EXAMPLE}")
    for path in tmp_path_factory.getbasetemp().glob("cache/allocations/*.json"):
        path.write_text('{"format": 1, "status": "optimal", "cost": 0, "blocks": []}', encoding="utf-8")
    for name, report in reports(f"--effort 1003 {EXAMPLE}").items():
        assert (report["cached"], report["cost"]) == (False, before[name]["cost"])


def test_a_function_that_cannot_be_expressed_is_named_and_left_to_llvm(command):
    Path("jumping.c").write_text(JUMPING, encoding="utf-8")
    notes = command("cc -O2 jumping.c -o jumping").stderr
    assert "`main` is left to LLVM, because of a call that returns twice" in notes
    assert "`leave`" not in notes
    assert subprocess.run(["./jumping"]).returncode == 7


def test_what_needs_no_allocation_is_clangs(command):
    assert "clang version" in command("cc --version").stdout
    assert "uint32_t checksum(" in command("cc -E -ffreestanding example.c").stdout
    assert "without optimisation" in command("cc -ffreestanding -c example.c").stderr
    assert "no such file" in command("cc -O2 -c missing.c", status=1).stderr


def test_an_unwritable_report_is_refused_before_clang_runs(command):
    assert "bug report" not in command(f"cc --report missing/report {EXAMPLE}", status=2).stderr


@pytest.mark.parametrize(
    "words",
    [
        f"--report ./example.c {EXAMPLE}",
        f"--report link.c {EXAMPLE}",
        f"--report example.o {EXAMPLE}",
        f"--report ./out {EXAMPLE} -o out",
        f"--report example.d {EXAMPLE} -MD",
        f"--report own.h {EXAMPLE} -include own.h",
        f"--report included.h {EXAMPLE}",
        "--report own.o -O2 example.c own.o",
        f"--report flags {EXAMPLE} @flags",
        f"--cost costs.json --report costs.json {EXAMPLE}",
        f"--cost costs.json {EXAMPLE} -o ./costs.json",
    ],
)
def test_an_output_that_is_another_of_the_files_is_refused(words, command):
    for name, text in {"own.h": "", "own.o": "", "flags": "-w", "costs.json": '{"format": 1}'}.items():
        Path(name).write_text(text, encoding="utf-8")
    Path("included.h").write_text("\nint f(void);\n", encoding="utf-8")
    Path("link.c").symlink_to("example.c")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert "name a file of its own" in command(f"cc {words}", status=2).stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_report_is_appended_to_even_if_it_is_named_like_one_of_clangs_words(command):
    for _ in range(2):
        command(f"cc --effort 100 --report c {EXAMPLE}")
    assert len(Path("c").read_bytes().splitlines()) == 6


def test_another_build_does_not_take_the_cached_allocations(binary):
    def is_cached(program):
        words = [program, "cc", "--effort", "1004", "--report", "/dev/stdout", *EXAMPLE.split()]
        lines = subprocess.run(words, capture_output=True, check=True).stdout.splitlines()
        return {json.loads(line)["cached"] for line in lines}

    other = shutil.copy(binary, "./other")
    assert [is_cached(binary), is_cached(other)] == [{False}, {True}]
    with Path(other).open("ab") as file:
        file.write(b"another build")
    assert is_cached(other) == {False}


def test_a_damaged_plugin_is_built_again(command, tmp_path_factory):
    command(f"cc --effort 100 {EXAMPLE}")
    code = Path("example.o").read_bytes()
    (plugin,) = tmp_path_factory.getbasetemp().glob("cache/plugins/*.so")
    damaged = bytearray(plugin.read_bytes())
    damaged[len(damaged) // 2] ^= 1
    plugin.write_bytes(damaged)
    assert "building the plugin" in command(f"cc --effort 100 {EXAMPLE}").stderr
    assert Path("example.o").read_bytes() == code
    assert "building the plugin" not in command(f"cc --effort 100 {EXAMPLE}").stderr


def test_values_that_are_never_live_together_share_a_slot(reports):
    general = ["rax", "rbx", "rcx", "rdx", "rsi", "rdi", "rbp", *(f"r{number}" for number in range(8, 16))]
    lost = ", ".join(f'"{name}"' for name in [*general, *(f"xmm{number}" for number in range(16))])
    steps = [
        f'{{ {kind} x = *(volatile {kind} *)cell; asm volatile("" ::: {lost}); *(volatile {kind} *)cell = x * x; }}'
        for kind in ["long", "double", "int", "float"] * 5
    ]
    Path("f.c").write_text(f"static char cell[8]; void f(void) {{ {''.join(steps)} }}", encoding="utf-8")
    assert reports("--target=x86_64-linux-gnu -O2 -S f.c")["f"]["engine"] == "auto"
    spills = re.findall(r"(-?\d*)\(%rsp\).*Spill", Path("f.s").read_text(encoding="utf-8"))
    assert (len(spills), len(set(spills))) == (20, 1)


@pytest.mark.parametrize(
    "target", ["x86_64-linux-gnu -m32", "x86_64-windows-msvc", "arm64-apple-macos", "thumbv7em-none-eabihf"]
)
def test_other_spellings_and_systems_of_the_listed_targets_are_taken(target, reports):
    own = reports(f"--effort 1000 --target={target} -mllvm -verify-machineinstrs {EXAMPLE}").values()
    assert [report["obstacle"] for report in own] == [None] * 3
    assert any(report["engine"] == "auto" for report in own)
