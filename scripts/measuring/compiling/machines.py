"""The targets, and the tools that compile for them and run their programs."""

import functools
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from .. import tools
from ..instances import ROOT, WORK

LLVM_CONFIG = os.environ.get("LLVM_CONFIG", "llvm-config-19")


@dataclass(frozen=True)
class Machine:
    name: str
    flags: tuple[str, ...]
    qemu: tuple[str, ...]
    # Files of which clang alone makes code that its verifier rejects.
    unverifiable: tuple[str, ...] = ()
    # Whether qemu is given the plugin that counts instructions.
    is_counted: bool = True


AARCH64 = Machine("aarch64", ("--target=aarch64-linux-gnu",), ("qemu-aarch64",))
MACHINES = (
    AARCH64,
    Machine("x86-64", ("--target=x86_64-linux-gnu",), ("qemu-x86_64",)),
    Machine("rv64", ("--target=riscv64-linux-gnu",), ("qemu-riscv64",)),
    Machine("arm32", ("--target=arm-linux-gnueabihf", "-mfpu=neon"), ("qemu-arm",)),
)
VECTORS = Machine(
    "rv64gcv",
    ("--target=riscv64-linux-gnu", "-march=rv64gcv"),
    ("qemu-riscv64", "-cpu", "rv64,v=true,vlen=128,vext_spec=v1.0"),
    is_counted=False,
)
GLOBAL_ISEL = Machine(
    "global-isel",
    (
        *AARCH64.flags,
        *("-mllvm", "-global-isel", "-mllvm", "-global-isel-abort=0", "-mllvm", "-regbankselect-greedy"),
        "-foptimization-record-passes=gisel",
    ),
    AARCH64.qemu,
    unverifiable=("lossless.c",),
)
LINKING = ("-static", "-fuse-ld=lld", "-lm")
VERIFYING = ("-mllvm", "-verify-machineinstrs")


@functools.cache
def llvm(question: str) -> str:
    return tools.require([LLVM_CONFIG, question], "LLVM is missing; run scripts/setup-llvm").strip()


def llvm_tool(name: str) -> Path:
    return Path(llvm("--bindir"), name)


def attempt(command: list[str | Path], folder: Path, seconds: float | None = None) -> tuple[str, str]:
    """Returns what the command prints, and what went wrong."""
    environment = os.environ | {"LLVM_CONFIG": LLVM_CONFIG}
    try:
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, timeout=seconds)
    except subprocess.TimeoutExpired:
        return "", "it did not end"
    errors = done.stderr.decode(errors="replace")
    causes = re.findall(r"\*\*\* Bad machine code.*\n.*|.*error.*", errors) or [errors[-200:]]
    fault = " ".join(f"exit status {done.returncode} {causes[0]}".split()) if done.returncode else ""
    return done.stdout.decode(errors="replace"), fault


def qemu_version(machine: Machine) -> int:
    version = tools.require([machine.qemu[0], "--version"], "qemu is missing; run scripts/setup-llvm")
    return int(version.split()[2].split(".")[0])


@functools.cache
def counter() -> Path:
    """The plugin that counts instructions. qemu 9 dropped the first version of its interface."""
    interface = 1 if qemu_version(AARCH64) < 9 else 2
    command: list[str | Path] = ["cc", "-O2", "-shared", "-fPIC", f"-DINTERFACE={interface}", ROOT / "corpus/count.c"]
    tools.require([*command, "-o", WORK / "count.so"], "the qemu plugin did not compile")
    return WORK / "count.so"
