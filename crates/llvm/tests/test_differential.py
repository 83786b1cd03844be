"""Programs print the same from `cc` as from clang alone, and reach every entry of modelled.json."""

import copy
import json
import os
import re
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from measuring.compiling import kernels
from measuring.compiling.assembly import bodies
from measuring.compiling.builds import fault_in
from measuring.compiling.machines import LINKING, LLVM_CONFIG, VECTORS, VERIFYING, llvm_tool
from measuring.instances import ROOT

HERE = Path(__file__).parent
MODELLED = json.loads((ROOT / "crates/llvm/plugin/modelled.json").read_bytes())


@dataclass(frozen=True)
class Target:
    architecture: str
    flags: str
    # Without one, nothing here can run its code.
    runner: str = ""
    linking: tuple[str, ...] = LINKING


ARM = "--target=arm-linux-gnueabihf -march=armv8.2-a+fp16 -mfpu=neon-fp-armv8"
BIG_ARM = ARM.replace("arm-", "armeb-") + " -ffreestanding"
BARE = ("-static", "-nostdlib", "-fuse-ld=lld")
TARGETS = {
    "aarch64": Target("aarch64", "--target=aarch64-linux-gnu -march=armv8.2-a+fp16", "qemu-aarch64"),
    "x86-64": Target("x86_64", "--target=x86_64-linux-gnu -mavx2", "qemu-x86_64 -cpu max"),
    "i686": Target("i386", "--target=i686-linux-gnu -mavx2", "qemu-i386 -cpu max"),
    "rv64": Target("riscv64", "--target=riscv64-linux-gnu", "qemu-riscv64"),
    "rv32": Target("riscv32", "--target=riscv32-linux-gnu -ffreestanding", "qemu-riscv32", BARE),
    "arm32": Target("arm", ARM, "qemu-arm"),
    "thumb": Target("thumb", f"{ARM} -mthumb", "qemu-arm"),
    "thumb1": Target("thumb", "--target=arm-linux-gnueabi -march=armv5te -mthumb", "qemu-arm"),
    "aarch64_be": Target(
        "aarch64_be", "--target=aarch64_be-linux-gnu -march=armv8.2-a+fp16 -ffreestanding", "qemu-aarch64_be", BARE
    ),
    "armeb": Target("armeb", BIG_ARM, "qemu-armeb", BARE),
    "thumbeb": Target("thumbeb", f"{BIG_ARM} -mthumb", "qemu-armeb", BARE),
    # The linker would shorten calls, past which LLVM 19's branches do not move.
    "avr": Target("avr", "--target=avr -mmcu=atmega1284p", "simavr -m atmega1284p", ("-mno-relax",)),
    "rv64gcv": Target("riscv64", " ".join(VECTORS.flags), " ".join(VECTORS.qemu)),
    "avx512": Target("x86_64", "--target=x86_64-linux-gnu -march=sapphirerapids"),
    "zfh": Target("riscv64", "--target=riscv64-linux-gnu -march=rv64gc_zfh"),
    "gfx90a": Target("amdgcn", " ".join(kernels.flags("gfx90a"))),
}
SCALAR = ["aarch64", "x86-64", "i686", "rv64", "rv32", "arm32", "thumb", "thumb1", "avr"]
WITH_VECTORS = ["aarch64", "x86-64", "i686", "arm32", "thumb", "rv64gcv"]
FLAG_SETS = ["-O1 -fPIC", "-O3 -ffast-math", "-Os -fstack-protector-all"]
SINGLE_FLAGS = [
    "-O1",
    "-O2",
    "-O3",
    "-Os",
    "-Oz",
    "-O2 -ffast-math",
    "-O2 -fPIC",
    "-O2 -fstack-protector-all",
    "-O2 -g",
]


@dataclass(frozen=True)
class Case:
    source: str
    target: str
    flags: str = "-O2"
    reorder: bool = False

    def __str__(self):
        return f"{self.source} {self.target} {self.flags}" + (" reordered" if self.reorder else "")

    @property
    def words(self):
        # LLVM 22 has none for AVR.
        protector = ["-fno-stack-protector"] if self.target == "avr" else []
        return [*TARGETS[self.target].flags.split(), *self.flags.split(), *protector, "-w"]


CLASSES = [Case("classes.c", name) for name in [*SCALAR, "avx512", "zfh"]]
FEATURES = [Case("features.c", name, flags) for name in SCALAR for flags in FLAG_SETS]
INTRINSICS = [Case("intrinsics.c", name, FLAG_SETS[index % 3]) for index, name in enumerate(WITH_VECTORS)]
PHASES = [Case("vectors.c", "rv64gcv"), Case("accumulators.cl", "gfx90a")]
# The coalescer hardly ever leaves a SUBREG_TO_REG.
UNCOALESCED = [Case("features.c", "x86-64", "-O2 -mllvm -join-liveintervals=false")]
# Without LLVM's scheduler, more orders gain.
REORDERED = [
    Case(source, name, f"{flags} -mllvm -enable-misched=false -mllvm -pre-RA-sched=source", reorder=True)
    for name in ["aarch64", "x86-64", "rv64", "arm32"]
    for source, flags in [("ordering.c", "-O2 -g -fno-slp-vectorize"), ("features.c", "-O2")]
]
BIG_ENDIAN = [
    Case(source, name, flags)
    for name, flags in zip(["aarch64_be", "armeb", "thumbeb"], FLAG_SETS, strict=True)
    for source in ["classes.c", "widths.c"]
]
UNWINDING = [
    Case("unwinding.cpp", name, flags)
    for name, flags in zip(["x86-64", "aarch64", "rv64", "arm32", "thumb"], ["-O2 -g", "-O2", *FLAG_SETS], strict=True)
]
CASES = UNCOALESCED + CLASSES + FEATURES + INTRINSICS + PHASES + BIG_ENDIAN + UNWINDING


def pytest_generate_tests(metafunc):
    if "case" in metafunc.fixturenames:
        plain = dict.fromkeys(replace(case, flags="") for case in CASES + REORDERED)
        more = [replace(case, flags=flags) for case in plain for flags in SINGLE_FLAGS]
        more += [replace(case, reorder=True) for case in CASES]
        cases = dict.fromkeys(CASES + REORDERED + (more if metafunc.config.getoption("long") else []))
        metafunc.parametrize("case", cases, ids=str)


def run(*words, seconds=600):
    environment = os.environ | {"LLVM_CONFIG": LLVM_CONFIG}
    ended = subprocess.run(words, env=environment, capture_output=True, text=True, timeout=seconds)
    assert ended.returncode == 0, ended.stderr
    return ended


@dataclass
class Built:
    folder: Path
    reports: dict

    @property
    def ours(self):
        return {name for name, own in self.reports.items() if not own["obstacle"] and own["engine"] != "llvm-greedy"}

    def words(self, case):
        """They compile the case's IR as it is, which spares parsing its headers again."""
        return [*case.words, "-Xclang", "-disable-llvm-passes", str(self.folder / "program.bc")]


@pytest.fixture(scope="session")
def built(binary, tmp_path_factory):
    """Compiles a case once, to `clangs.s` and `ours.s`."""
    known, headers = {}, tmp_path_factory.mktemp("headers")
    # Other targets must not see the rest of this machine's headers.
    (headers / "simde").symlink_to("/usr/include/simde")

    def build(case):
        if case not in known:
            own = Built(tmp_path_factory.mktemp("built"), {})
            clang, report, words = llvm_tool("clang"), own.folder / "report", own.words(case)
            run(clang, *case.words, f"-I{headers}", "-emit-llvm", "-c", HERE / case.source, "-o", words[-1])
            run(clang, *words, "-S", "-o", own.folder / "clangs.s")
            cc = [binary, "cc", "--no-cache", "--threads", "1", "--keep-ours", "--report", report]
            cc += ["--effort", "30000", "--reorder"] if case.reorder else ["--effort", "1500"]
            cc += ["--cost", "size"] if "-Os" in case.flags else []
            # On these, LLVM's later passes leave code that its own verifier rejects.
            is_outlined = (case.source, case.target, case.flags) == ("ordering.c", "aarch64", "-Oz")
            is_rejected = is_outlined or TARGETS[case.target].architecture.startswith(("arm", "thumb", "avr"))
            verifying = () if is_rejected else VERIFYING
            run(*cc, *words, *verifying, "-S", "-o", own.folder / "ours.s")
            own.reports = {line["function"]: line for line in map(json.loads, report.read_bytes().splitlines())}
            known[case] = own
        return known[case]

    return build


def printed_by(listing, case):
    target, clang = TARGETS[case.target], llvm_tool("clang")
    objects = [] if case.source == "vectors.c" else ["harness.o"]
    if objects and not Path("harness.o").exists():
        run(clang, *target.flags.split(), "-O1", "-c", HERE / "harness.c")
    if case.source.endswith(".cpp"):
        objects.append("--driver-mode=g++")
    # ARM's `.fpu` would turn off the halves that the flags turn on.
    Path("program.s").write_bytes(re.sub(rb"\t\.fpu\t.*", b"", listing.read_bytes()))
    run(clang, *target.flags.split(), "-w", "program.s", *objects, *target.linking, "-o", "program")
    ended = run(*target.runner.split(), "./program", seconds=20)
    # The simulator shows the serial port on standard error.
    return ended.stderr if case.target == "avr" else ended.stdout


def test_a_program_prints_what_clangs_build_does(case, built):
    own = built(case)
    assert not any(map(fault_in, own.reports.values())), own.reports
    left = {name: report["obstacle"] for name, report in own.reports.items() if report["obstacle"]}
    # On ARM, the coalescer makes a tuple of three halves in the first, and the second has exclusive loads.
    assert left.keys() <= ({"transpose", "across_updates"} if case.target.startswith(("arm", "thumb")) else set()), left
    assert len(own.ours) >= len(own.reports) / 3
    assert case not in REORDERED or any(report["reordered_blocks"] for report in own.reports.values())
    clangs, ours = (own.folder / name for name in ["clangs.s", "ours.s"])
    if TARGETS[case.target].runner:
        expected = printed_by(clangs, case)
        assert len(expected) > 10
        assert printed_by(ours, case) == expected
    code, clangs_code = (bodies(listing.read_text(encoding="latin-1")) for listing in [ours, clangs])
    assert all("Reload" in code[name] for name in own.ours if name.startswith("keep_"))
    kept = {name for name in own.reports if not {name, f"{name}.vectors"} & own.ours and "." not in name}
    for name in kept if "-g" not in case.words else []:
        assert code[name] == clangs_code[name]


@pytest.mark.parametrize(
    ("target", "name", "store", "load"),
    [
        ("avx512", "half", r"vmovsh\s+%xmm", "vmovsh"),
        ("avx512", "float", r"vmovss\s+%xmm", "vmovss"),
        ("avx512", "double", r"vmovsd\s+%xmm", "vmovsd"),
        ("avx512", "xmm", r"vmov[au]ps\s+%xmm", r"vmov[au]ps.*%xmm"),
        ("avx512", "ymm", r"vmov[au]ps\s+%ymm", r"vmov[au]ps.*%ymm"),
        ("avx512", "zmm", r"vmov[au]ps\s+%zmm", r"vmov[au]ps.*%zmm"),
        ("avx512", "mask8", "kmovw", "kmovw"),
        ("avx512", "mask16", "kmovw", "kmovw"),
        ("avx512", "mask32", "kmovd", "kmovd"),
        ("avx512", "mask64", "kmovq", "kmovq"),
        ("zfh", "half", "fsh", "flh"),
        ("zfh", "float", "fsw", "flw"),
        ("zfh", "double", "fsd", "fld"),
    ],
)
def test_what_cannot_be_run_here_is_spilled_whole(target, name, store, load, built):
    own = built(Case("classes.c", target))
    assert f"keep_{name}" in own.ours
    code = bodies((own.folder / "ours.s").read_text(encoding="utf-8"))[f"keep_{name}"]
    # Callee-saved registers are stored before the first assembly and loaded after the last. A pointer spills too.
    body = code[code.index("#APP") : code.rindex("#APP")]
    for word, pattern in [("Spill", store), ("Reload", load)]:
        lines = [
            line.strip() for line in body.splitlines() if word in line and not re.match(r"\s+(movq|sd|ld)\s", line)
        ]
        assert len(lines) >= 3
        assert all(re.match(pattern, line) for line in lines), lines


def entries():
    yield from ((None, "instructions", name) for name in MODELLED["instructions"])
    for index, target in enumerate(MODELLED["targets"]):
        for key in ["architectures", "classes"]:
            yield from ((index, key, name) for name in target[key])


@pytest.mark.parametrize(("index", "key", "name"), list(entries()))
def test_each_entry_of_the_lists_is_needed_by_a_function_that_we_allocated(index, key, name, built, meddle, reports):
    lists = copy.deepcopy(MODELLED)
    entry = lists if index is None else lists["targets"][index]
    architectures = [name] if key == "architectures" else entry.get("architectures")
    entry[key].remove(name)
    cases = [own for own in CASES if not architectures or TARGETS[own.target].architecture in architectures]
    # Those that reach the most come first.
    cases.sort(key=lambda own: own.target not in ("aarch64", "x86-64"))
    meddle(modelled=lists, rivals=[], script="")
    for case in cases:
        own = built(case)
        left = reports(f"--no-cache {' '.join(own.words(case))} -S -o left.s")
        if own.ours & left.keys():
            assert all("not modelled" in report["obstacle"] for report in left.values())
            return
    pytest.fail("no test has it")
