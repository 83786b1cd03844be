"""What is not modelled, or goes wrong, is left to LLVM, and is then just what clang makes."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from measuring.compiling.assembly import bodies
from measuring.compiling.machines import MACHINES, llvm, llvm_tool

X86, AARCH64, ARM = (f"--target={name}" for name in ["x86_64-linux-gnu", "aarch64-linux-gnu", "armv7a-linux-gnueabihf"])
EXAMPLE = "-O2 -ffreestanding -c example.c"
BUILTIN_SETJMP = """
int puts(const char *), printf(const char *, ...);
void *buffer[5];
__attribute__((noinline)) void leave(void) { puts("leaving"); __builtin_longjmp(buffer, 1); }
__attribute__((noinline)) long f(long a, long b) {
  if (__builtin_setjmp(buffer)) return a * 1000 + b;
  leave();
  return 0;
}
volatile long x = 12, y = 34;
int main(void) { printf("%ld\\n", f(x, y)); }
"""
TILES = """
#include <immintrin.h>
void f(void *pa, void *pb, void *pc) {
  __tile1024i a = {4, 32}, b = {8, 64}, c = {4, 64};
  __tile_loadd(&a, pa, 64); __tile_loadd(&b, pb, 64); __tile_loadd(&c, pc, 64);
  __tile_dpbssd(&c, a, b);
  __tile_stored(pc, 64, c);
}
"""
WIDE_SUM = """
unsigned g(unsigned);
unsigned f(unsigned a, int n) { unsigned long long w = 0; while (n--) w += g(a); return w >> 32; }
"""
CLEANUP = "void g(int *); int f(int a) { int b __attribute__((cleanup(g))) = a; g(&b); return a; }"
ATOMIC = "int f(_Atomic int *p, int a) { return __c11_atomic_fetch_nand(p, a, 5); }"
UNMODELLED = {
    "builtin setjmp": (BUILTIN_SETJMP, X86, "a call that returns twice"),
    "builtin setjmp on arm": (BUILTIN_SETJMP, ARM, "a call that returns twice"),
    "builtin setjmp on i686": (BUILTIN_SETJMP, f"{X86} -m32", "a call that returns twice"),
    "builtin longjmp": ("void f(void **b) { __builtin_longjmp(b, 1); }", X86, "another function's frame"),
    "eh_return": ("void f(long a, void *b) { __builtin_eh_return(a, b); }", X86, "another function's frame"),
    "unwinding by longjmp": (CLEANUP, f"{ARM} -fexceptions -fsjlj-exceptions", "exception handling"),
    "funclet": (CLEANUP, "--target=x86_64-windows-msvc -fexceptions", "exception handling"),
    "asm goto": ('int f(int a) { asm goto("" :: "r"(a) :: out); return a; out: return 1; }', X86, "asm goto"),
    "tiles": (TILES, f"{X86} -march=sapphirerapids", "an earlier allocator has assigned: TILE"),
    "hexagon": (WIDE_SUM, "--target=hexagon", "a target that is not modelled: hexagon"),
    "powerpc": (WIDE_SUM, "--target=powerpc64le-linux-gnu", "a target that is not modelled: powerpc64le"),
    "mips": (WIDE_SUM, "--target=mipsel-linux-gnu", "a target that is not modelled: mipsel"),
    "sve": ("__SVInt8_t f(__SVInt8_t a, __SVInt8_t b) { return a + b; }", f"{AARCH64} -march=armv9-a", "modelled: ZPR"),
    "mmx": ('void f(long long *p) { asm("" : "+y"(*p)); }', X86, "class that is not modelled: VR64"),
    "x87 doubles": ("double f(double a) { return a * a; }", f"{X86} -m32 -mno-sse", "not modelled: RFP64"),
    "x87 assembly": ('long double f(long double a) { asm("fsin" : "+t"(a)); return a; }', X86, "inline assembly"),
    "high registers": (
        'int f(int a) { asm("" : "+h"(a)); return a; }',
        "--target=thumbv6m-none-eabi",
        "modelled: hGPR",
    ),
    "exclusive load": (ATOMIC, f"{AARCH64} -mno-outline-atomics", "exclusive load"),
    "exclusive load on arm": (ATOMIC, ARM, "exclusive load"),
    "helium": (
        "typedef int V __attribute__((vector_size(16))); V f(V a, V b) { return a * b; }",
        "--target=thumbv8.1m.main-none-eabihf -mcpu=cortex-m55",
        "M-profile vector",
    ),
    "streaming mode": (
        "void g(void) __arm_streaming; int f(int a) { g(); return a; }",
        f"{AARCH64} -march=armv9-a+sme",
        "a kind of instruction that is not modelled",
    ),
}
# Nine addresses, and fewer registers.
MEMORY_OPERANDS = """
long f(long a, long b, long c, long d, long e, long g, long h, long i) {
  long sum;
  __asm__ volatile("" : "=m"(sum) : "m"(a), "m"(b), "m"(c), "m"(d), "m"(e), "m"(g), "m"(h), "m"(i) : CLOBBERS);
  return sum;
}
""".replace("CLOBBERS", ", ".join(f'"x{number}"' for number in range(26) if number != 18))
FIXED_POINT = """
#include <arm_neon.h>
int32x4_t f(int32x4_t v, float x) { return vsetq_lane_s32(vcvts_n_s32_f32(x, 12), v, 1); }
int g(int a) { return a + 1; }
"""
FOLDER = '"$OPTIMAL_ALLOC_EXCHANGE"'
# Stand-ins for the command that the plugin runs, and what is said of them.
MISHAPS = {
    "a panic": (f"""sed -i 's/"to":[0-9]*/"to":999/' {FOLDER}/function.json; exec "$@" """, "a panic"),
    "a crash": ("kill -SEGV $$", "ended early"),
    "no description": (f'rm {FOLDER}/function.json; exec "$@"', "failed to describe"),
}


def write(source):
    Path("f.c").write_text(source, encoding="utf-8")


@pytest.mark.parametrize("name", UNMODELLED)
def test_what_is_not_modelled_is_reported_and_is_clangs(name, reports, by_clang):
    source, flags, reason = UNMODELLED[name]
    write(source)
    words = f"{flags} -O2 -w -ffreestanding -S f.c"
    report = reports(words)["f"]
    assert reason in report["obstacle"]
    assert (report["internal_error"], report["status"], report["cost"]) == (None, None, None)
    ours, clangs = Path("f.s").read_bytes(), by_clang(words)
    assert ours == clangs if source != BUILTIN_SETJMP else bodies(ours.decode())["f"] == bodies(clangs.decode())["f"]


def test_values_survive_a_builtin_longjmp(command):
    write(BUILTIN_SETJMP)
    command(f"cc {X86} -O2 -static f.c")
    assert subprocess.run(["qemu-x86_64", "./a.out"], capture_output=True).stdout == b"leaving\n12034\n"


def test_a_float_is_not_spilled_as_a_half(reports):
    write("void g(void); float f(float a, float b) { float r = 1 / __builtin_sqrtf(b); g(); return r + a; }")
    report = reports(f"{X86} -O2 -march=sapphirerapids -ffast-math -S f.c")["f"]
    assert (report["obstacle"], report["engine"]) == (None, "auto")
    assert set(re.findall(r"\t(\w+)\t.*Spill", Path("f.s").read_text(encoding="utf-8"))) == {"vmovss"}


def test_an_infeasible_function_is_said_to_be_so_and_why(command):
    write(MEMORY_OPERANDS)
    said = command(f"cc --report report {AARCH64} -O2 -c f.c", status=1).stderr
    report = json.loads(Path("report").read_bytes())
    assert report["status"] == "infeasible"
    assert re.search("proved infeasible: `INLINEASM` needs 9 registers .* leave [56]$", report["obstacle"])
    assert report["obstacle"] in said


def test_banks_that_globalisel_throws_away_are_reported(command):
    write(FIXED_POINT)
    remarks = command(f"cc --report report --banks {AARCH64} -O2 -c f.c -Rpass-missed=gisel").stderr
    f, g = map(json.loads, Path("report").read_bytes().splitlines())
    assert (g["obstacle"], g["status"]) == (None, "optimal")
    if "cannot select" not in remarks.partition("optimal-alloc: note")[0]:
        assert llvm("--version").startswith("22."), "only LLVM 22 can select it"
        assert f["obstacle"] is None
        return
    assert "fell back to SelectionDAG" in f["obstacle"]
    assert (f["status"], f["cost"]) == (None, None)


@pytest.mark.parametrize("name", ["sve", "landing pad", "asm goto"])
def test_the_other_fallbacks_of_banks_are_reported(name, reports):
    write(CLEANUP if name == "landing pad" else UNMODELLED[name][0])
    assert reports(f"--banks {AARCH64} -march=armv9-a -fexceptions -O2 -c f.c")["f"]["obstacle"]


@pytest.mark.parametrize("machine", MACHINES, ids=lambda machine: machine.name)
def test_the_final_code_decides_where_llvms_allocation_has_no_price(machine, meddle, reports):
    meddle(script=f"""sed -i 's/"id":[0-9]*,//g' {FOLDER}/greedy.json; exec "$@" """)
    own = reports(f"{' '.join(machine.flags)} {EXAMPLE}").values()
    assert all(report["greedy_obstacle"] and report["our_code"] and report["greedy_code"] for report in own)
    assert any(report["engine"] == "auto" for report in own)


@pytest.mark.parametrize("machine", MACHINES, ids=lambda machine: machine.name)
def test_better_code_of_llvms_is_kept_as_clang_makes_it(machine, reports, by_clang):
    words = f"{' '.join(machine.flags)} -O2 -S {Path(__file__).with_name('features.c')}"
    kept = {name: own for name, own in reports(f"--effort 0 {words}").items() if own["engine"] == "llvm-greedy"}
    assert kept
    assert all("LLVM's code is kept, since ours" in own["notes"][-1] for own in kept.values())
    ours, clangs = (bodies(own.decode()) for own in [Path("features.s").read_bytes(), by_clang(words)])
    assert [ours[name] for name in kept] == [clangs[name] for name in kept]


def test_ours_is_used_where_llvms_allocator_fails(reports):
    here = Path(__file__).parent
    words = f"--target=avr -mmcu=atmega1284p -mno-relax -O2 -w {here / 'crowded.c'} {here / 'harness.c'}"
    alone = subprocess.run([llvm_tool("clang"), *words.split()], capture_output=True, text=True)
    assert "registers" in alone.stderr
    assert alone.returncode
    report = reports(f"--time-limit 0 {words}")["crowded"]
    assert "an allocator that fails" in report["greedy_obstacle"]
    assert report["obstacle"] is None
    assert report["engine"] != "llvm-greedy"
    assert b"right" in subprocess.run(["simavr", "-m", "atmega1284p", "a.out"], capture_output=True, timeout=60).stderr


@pytest.mark.parametrize("name", MISHAPS)
def test_an_internal_error_is_reported_and_the_code_is_clangs(name, meddle, command, by_clang):
    script, message = MISHAPS[name]
    meddle(script=script)
    said = command(f"cc --report report {EXAMPLE}").stderr
    assert Path("example.o").read_bytes() == by_clang(EXAMPLE)
    assert "warning: `sort` is left to LLVM, because of an internal error" in said
    reports = [json.loads(line) for line in Path("report").read_bytes().splitlines()]
    assert len(reports) == 3
    assert all(message in own["internal_error"] and own["obstacle"] for own in reports)

    said = command("import example.c --out imported -- -ffreestanding", status=5).stderr
    assert "`sort` was left out, because of an internal error" in said


@pytest.mark.parametrize("option", ["", "--keep-ours", "--banks"])
def test_edits_that_fail_are_not_made(option, meddle, reports):
    words = f"--no-cache --effort 1000 {option} {AARCH64} {EXAMPLE}"
    meddle(script="")
    assert not reports(words)
    untouched = Path("example.o").read_bytes()
    spoil = f"""sed -i -E 's/"(register|id)":[0-9]+/"\\1":1/g' {FOLDER}/edits.json"""
    meddle(script=f'"$@"; {spoil} || true')
    edited = [own for own in reports(words).values() if own["obstacle"] or own["engine"] != "llvm-greedy"]
    assert edited
    for report in edited:
        assert "the edits failed" in report["internal_error"]
        assert report["engine"] in (None, "llvm-greedy")
        assert report["lower_bound"] is None
    assert Path("example.o").read_bytes() == untouched


def test_a_bound_that_llvm_refutes_is_an_internal_error(reports, tmp_path_factory):
    words = f"{X86} -O2 -c {Path(__file__).with_name('features.c')}"
    cache = tmp_path_factory.getbasetemp() / "cache/allocations"
    older = set(cache.glob("*.json"))
    worse = {name for name, own in reports(f"--effort 1 {words}").items() if own["engine"] == "llvm-greedy"}
    for path in set(cache.glob("*.json")) - older:
        solution = json.loads(path.read_bytes())
        path.write_text(json.dumps(solution | {"status": "optimal", "lower_bound": solution["cost"]}), encoding="utf-8")
    refuted = {name: own for name, own in reports(f"--effort 1 {words}").items() if own["internal_error"]}
    assert refuted
    assert refuted.keys() <= worse
    for own in refuted.values():
        assert "refutes" in own["internal_error"]
        assert (own["status"], own["engine"], own["lower_bound"]) == ("feasible", "llvm-greedy", None)
        assert own["cost"] == own["greedy_cost"]


def test_the_time_limit_ends_work_that_never_asks_for_the_time(meddle, reports, by_clang):
    write("int f(int a) { return a + 1; }")
    meddle(script=f'rm {FOLDER}/function.json; mkfifo {FOLDER}/function.json; exec "$@"')
    assert reports("--time-limit 0.1 -O2 -c f.c")["f"]["obstacle"] == "the time limit"
    assert Path("f.o").read_bytes() == by_clang("-O2 -c f.c")
