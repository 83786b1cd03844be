import subprocess
from pathlib import Path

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


def test_debug_information_changes_no_allocation(reports):
    plain, debugged = (reports(f"--effort 1000 {flag} -mllvm -verify-machineinstrs {EXAMPLE}") for flag in ["", "-g"])
    for name, report in debugged.items():
        assert (report["obstacle"], report["cost"]) == (None, plain[name]["cost"])


def test_an_unwritable_report_is_refused_before_clang_runs(command):
    assert "bug report" not in command(f"cc --report missing/report {EXAMPLE}", status=2).stderr
