"""What `cc` is judged by: the instructions, bytes and frames that come out, and what a debugger sees."""

import re
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from measuring.compiling.assembly import bodies, gpu_figure
from measuring.compiling.binaries import coverage
from measuring.compiling.builds import build
from measuring.compiling.machines import LINKING, MACHINES, VECTORS, llvm_tool
from measuring.compiling.profiles import with_profile

HERE = Path(__file__).parent
AARCH64 = "--target=aarch64-linux-gnu -O2"
on_each_machine = pytest.mark.parametrize("machine", MACHINES, ids=lambda machine: machine.name)
# A rare call rejoins the fast path.
REJOINING = """
long slow(long);
void bump(long *p) { long x = *p; if (__builtin_expect(x < 0, 0)) x = slow(x); *p = x + 1; }
"""
THREE_LOOPS = "\n".join(
    f"int {name}(int *p, int n) {{ int s = 0; {loops} s = s * 31 + p[i]; return s; }}"
    for name, loops in {
        "cold": "int i = n;",
        "warm": "for (int i = 0; i < n; i++)",
        "hot": "for (int k = 0; k < n; k++) for (int j = 0; j < k; j++) for (int i = 0; i < j; i++)",
    }.items()
)


@pytest.fixture
def compiled(reports):
    """Returns the reports, and the instructions of each function."""

    def run(source, words):
        own = reports(f"--no-cache --keep-ours {words} -S {source} -o out.s")
        assert not any(report["obstacle"] for report in own.values())
        code = bodies(Path("out.s").read_text(encoding="utf-8"))
        return own, {name: re.findall(r"^\t([a-z].*)", text, re.M) for name, text in code.items()}

    return run


def sizes(path):
    lines = subprocess.run([llvm_tool("llvm-nm"), "-S", path], capture_output=True, text=True, check=True).stdout
    symbols = [words for words in map(str.split, lines.splitlines()) if len(words) == 4 and words[2] in "tT"]
    return {name: int(size, 16) for _, size, _, name in symbols}


def test_an_early_return_has_no_frame(compiled):
    code = compiled(HERE / "prices/cold-calls.c", AARCH64)[1]["finish"]
    assert [line.split()[0] for line in code[:2]] == ["ldr", "cbz"]
    assert re.search(rf"^{code[1].split()[-1]}:.*\n\tret", Path("out.s").read_text(encoding="utf-8"), re.M)
    assert not any("x19" in line for line in code)


def test_a_slow_path_pays_for_its_saves_at_its_own_frequency(compiled):
    code = compiled(HERE / "prices/slow-path.c", AARCH64)[1]["f"]
    assert len(code) - code.index("ret") - 1 <= 24


def test_a_fast_path_has_no_frame_where_a_rare_call_rejoins_it(compiled):
    Path("f.c").write_text(REJOINING, encoding="utf-8")
    code = compiled("f.c", AARCH64)[1]["bump"]
    assert not any("sp" in line for line in code[: code.index("ret")])


@pytest.mark.parametrize("cost", ["size", "speed"])
def test_risc_v_gets_its_compressed_forms(cost, command):
    command(f"cc --keep-ours --cost {cost} --target=riscv64-linux-gnu -Os -c {HERE / 'prices/compressed.c'}")
    assert sizes("compressed.o")["total"] == 34


def test_masks_wait_in_other_registers(compiled):
    code = compiled(HERE / "prices/masks.c", "--target=x86_64-linux-gnu -O2 -march=x86-64-v4 -ffreestanding")[1]
    assert not any("%rsp" in line or "push" in line for line in code["blend_rows"])


def test_vectors_wait_in_accumulators(compiled):
    target = "--target=amdgcn-amd-amdhsa -mcpu=gfx90a -nogpulib -O2"
    report = compiled(HERE / "prices/gpu-overflow.cl", f"--effort 300000 {target}")[0]["decay"]
    assert 0 < report["lower_bound"] <= report["cost"] < report["greedy_cost"]
    assert gpu_figure(Path("out.s").read_text(encoding="utf-8"), "ScratchSize") == 0


def test_a_group_of_vectors_moves_at_once(compiled):
    source = "typedef __rvv_int32m4_t V; V second(V a, V b) { return b; }"
    Path("f.c").write_text(source, encoding="utf-8")
    code = compiled("f.c", f"{' '.join(VECTORS.flags)} -O2")[1]["second"]
    assert [line.split()[0] for line in code if line.startswith("vmv")] == ["vmv4r.v"]


@on_each_machine
@pytest.mark.parametrize("cost", ["size", "speed"])
def test_the_code_is_what_the_report_says_and_no_worse_than_clangs(machine, cost, reports, by_clang):
    words = f"{' '.join(machine.flags)} -Os -mno-outline -w -ffunction-sections -c {HERE / 'features.c'}"
    own = reports(f"--no-cache --effort 1500 --cost {cost} {words}")
    by_clang(words)
    ours, clangs = sizes("features.o"), sizes("clangs")
    measured = {name: report for name, report in own.items() if report["our_code"]}
    assert len(measured) > len(own) / 2
    # Inline assembly is not measured, and a linker may still shorten RISC-V's code.
    agreeing = [name for name, report in measured.items() if report["greedy_code"]["bytes"] == clangs[name]]
    assert len(agreeing) > len(measured) / 2
    for name, report in measured.items():
        if report["engine"] != "llvm-greedy":
            measure = "bytes" if cost == "size" else "instructions"
            assert report["our_code"][measure] <= report["greedy_code"][measure] + 0.001
        assert cost == "speed" or ours[name] <= clangs[name]


def debugged(steps):
    debugger = ["gdb", "-q", "-nx", "-batch", *(word for step in steps for word in ("-ex", step)), "./a.out"]
    return set(subprocess.run(debugger, capture_output=True, text=True, timeout=60).stdout.splitlines())


def test_a_debugger_sees_a_loops_variables(command):
    command(f"cc --keep-ours -O2 -g {HERE / 'prices/variables.c'}")
    assert {"i = 1", "sum = 33", "n = 3"} <= debugged(["break 5", "run", "continue", "info locals", "info args"])


def test_a_debugger_sees_no_wrong_value_on_an_edge(command):
    command(f"cc --keep-ours --target=i686-linux-gnu -O2 -g -fno-pic {' '.join(LINKING)} {HERE / 'prices/edges.c'}")
    shown = debugged(["break rotate", "run", *["nexti", "info locals"] * 25])
    assert {line for line in shown if re.match(r"v\d = -?\d", line)} == {"v0 = 10", "v1 = 20", "v2 = 30"}


@on_each_machine
def test_variables_are_as_visible_as_in_clangs_code(machine, programs, cc, tmp_path):
    program = replace(programs["fonts"], flags=(*programs["fonts"].flags, "-g"))
    ours, clangs = build(program, machine, tmp_path / "ours", cc), build(program, machine, tmp_path / "clang")
    assert ours.output == clangs.output != ""
    own, theirs = coverage([ours]), coverage([clangs])
    assert all(own[kind] > theirs[kind] - 0.05 for kind in theirs), (own, theirs)


@on_each_machine
def test_debug_information_changes_no_code(machine, command):
    texts = []
    for flag in ["-g0", "-g"]:
        command(f"cc --no-cache --effort 1000 {' '.join(machine.flags)} -O2 -w {flag} -c {HERE / 'features.c'}")
        subprocess.run([llvm_tool("llvm-objcopy"), "--dump-section=.text=text", "features.o"], check=True)
        texts.append(Path("text").read_bytes())
    assert texts[0] == texts[1]


def test_a_files_time_goes_to_its_hot_functions(reports):
    # The hot function is so long that it needs the whole limit, however fast the machine is.
    before, _, after = THREE_LOOPS.rpartition("s = s * 31 + p[i];")
    body = "".join(f"s = s * 31 ^ p[i + {number}];" for number in range(400))
    Path("f.c").write_text(f"{before} {{ {body} }} {after}", encoding="utf-8")
    short = reports("--no-cache --file-time-limit 3 -O2 -fno-unroll-loops -c f.c")
    assert short["hot"]["our_cost"] is not None
    assert short["cold"]["notes"] == ["the file's time limit left it no share"]
    Path("f.c").write_text(THREE_LOOPS, encoding="utf-8")
    assert all(own["our_cost"] is not None for own in reports("--no-cache --file-time-limit 60 -O2 -c f.c").values())


def test_a_profile_says_which_functions_are_hot(reports, programs, tmp_path):
    machine = MACHINES[0]
    program = with_profile(programs["fonts"], machine, tmp_path / "training")
    words = " ".join([*machine.flags, *program.flags, "-O2", "-w", "-c", str(program.sources[1])])
    own = reports(f"--no-cache --time-limit 0.1 --file-time-limit 600 {words}")
    assert own["stbtt_Rasterize"]["our_cost"] is not None
    assert own["stbtt_GetGlyphSVG"]["our_cost"] is None


@pytest.mark.parametrize("flags", ["-fstack-usage", "--target=x86_64-windows-msvc -g -gcodeview"])
def test_measuring_writes_nothing_to_clangs_outputs(flags, command):
    names = [f"function_{'x' * 200}_{number}" for number in range(40)]
    Path("f.c").write_text("".join(f"int {name}(int a) {{ return 3 * a; }}\n" for name in names), encoding="utf-8")
    command(f"cc --effort 100 -O2 {flags} -S f.c")
    assert re.findall(r"^(function_\w+):", Path("f.s").read_text(encoding="utf-8"), re.M) == names
    if flags == "-fstack-usage":
        assert re.findall(r"function_\w+", Path("f.su").read_text(encoding="utf-8")) == names


@pytest.mark.parametrize(("bits", "register"), [(16, "xmm"), (32, "ymm"), (64, "zmm")])
def test_a_mask_waits_in_a_vector_with_a_byte_for_each_bit(bits, register, compiled):
    general = ["rax", "rbx", "rcx", "rdx", "rsi", "rdi", "rbp", *(f"r{number}" for number in range(8, 16))]
    lost = ", ".join(f'"{name}"' for name in [*general, *(f"k{number}" for number in range(8))])
    source = f"""
        typedef char Vector __attribute__((vector_size({bits})));
        void f(Vector v) {{
            __UINT{bits}_TYPE__ mask;
            asm volatile("" : "=k"(mask) : "v"(v)); asm volatile("" ::: {lost}); asm volatile("" :: "k"(mask));
        }}"""
    Path("f.c").write_text(source, encoding="utf-8")
    code = compiled("f.c", "--target=x86_64-linux-gnu -O2 -march=x86-64-v4 -mllvm -verify-machineinstrs")[1]["f"]
    assert [line.split()[0] for line in code if register in line] == ["vpmovm2b", "vpmovb2m"]


def test_a_conditional_return_is_counted(reports):
    source = "void g(void); void f(int a) { if (__builtin_expect_with_probability(a, 0, 0.75)) { g(); g(); g(); } }"
    Path("f.c").write_text(source, encoding="utf-8")
    code = reports("--target=armv7a-linux-gnueabihf -O2 -S f.c")["f"]["greedy_code"]
    listing = Path("f.s").read_text(encoding="utf-8")
    before, after = (len(re.findall(r"^\t[a-z]", part, re.M)) for part in listing.split("bxeq\tlr"))
    assert code["instructions"] == pytest.approx(before + 1 + after / 4, abs=0.01)
