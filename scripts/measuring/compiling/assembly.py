"""Counts moves and cycles in the assembly that a compiler printed, without regard to who allocated it."""

import re
from dataclasses import dataclass
from pathlib import Path

from .. import tools
from .machines import Machine, llvm_tool

FUNCTION = re.compile(r"^\s*\.type\s+([^,\s]+),\s*@function\n(.*?)(?=^\s*\.type\s+\S+\s*@function|\Z)", re.M | re.S)
BODY = re.compile(r"^(\w+):[^\n]*\n((?:(?!^\w+:).)*?)^\.Lfunc_end", re.M | re.S)
GPU_REGISTER = r"(?:[sva]\d+|[sva]\[\d+:\d+\]|vcc(?:_lo|_hi)?|v\d+\.[lh])"
GPU_COPY = re.compile(
    rf"\b(s_mov_b32|s_mov_b64|v_mov_b\d+\w*|v_dual_mov_b32|v_pk_mov_b32|v_accvgpr_\w+) {GPU_REGISTER}, {GPU_REGISTER}"
)
AARCH64_MOVE = re.compile(
    r"^\s*(?:fmov|[us]?mov|dup)\s+(?:[wx]\d+, [hsdv]\d+|[hsdv]\d+(?:\.\w+(?:\[\d+\])?)?, [wx]\d+)", re.M
)


@dataclass(frozen=True)
class Traffic:
    """In single registers, so that a move of a group of four counts four times."""

    copies: int
    spills: int
    reloads: int


def functions(text: str) -> dict[str, str]:
    """Each function's code, with the comments after it."""
    return dict(FUNCTION.findall(text))


def bodies(text: str) -> dict[str, str]:
    """Each function's code alone, without the numbers of labels that are counted through the whole file."""
    return dict(BODY.findall(re.sub(r"\.L(tmp|pcrel_hi|PC|CPI)[\d_]+", r".L\1", text)))


def cycles(listing: Path, function: str, machine: Machine, processor: str) -> int:
    """By `llvm-mca`, which runs every instruction once in each of its 100 trips."""
    code = bodies(listing.read_text(encoding="utf-8"))[function]
    alone = listing.with_suffix(".mca")
    alone.write_text("".join(re.findall(r"^\t[a-z].*\n", code, re.M)), encoding="utf-8")
    model = [machine.flags[0].replace("--target", "-mtriple"), f"-mcpu={processor}"]
    report = tools.require([llvm_tool("llvm-mca"), *model, alone], "llvm-mca failed")
    return int(re.findall(r"Total Cycles: +(\d+)", report)[0])


def vector_traffic(code: str) -> Traffic:
    """Of RISC-V. A copy may also be a `vmv.v.v`, which counts as the group that was last configured."""
    copies, group = sum(map(int, re.findall(r"\bvmv(\d)r\.v\b", code))), 1
    for configured, copy in re.findall(r"\bvseti?vli\s.*, m(f?\d),|(\bvmv\.v\.v\b)", code):
        group = (1 if "f" in configured else int(configured)) if configured else group
        copies += group if copy else 0
    spills, reloads = (
        sum(map(int, re.findall(rf"\bv{letter}(\d)r(?:e\d+)?\.v\s.*Folded {word}", code)))
        for letter, word in [("s", "Spill"), ("l", "Reload")]
    )
    return Traffic(copies, spills, reloads)


def gpu_traffic(code: str) -> Traffic:
    """A scalar's spill is a write to a lane."""
    copies = sum(2 if "b64" in opcode or "pk" in opcode else 1 for opcode in GPU_COPY.findall(code))
    spills, reloads = (
        sum(int(size) // 4 for size in re.findall(rf"(\d+)-byte Folded {word}", code)) + code.count(opcode)
        for opcode, word in [("v_writelane", "Spill"), ("v_readlane", "Reload")]
    )
    return Traffic(copies, spills, reloads)


def gpu_figure(code: str, name: str) -> int:
    """One that the compiler states, such as `NumVgprs`."""
    return sum(map(int, re.findall(rf"^; {name}: (\d+)", code, re.M)))


def cross_bank_moves(code: str) -> int:
    """Of AArch64: the instructions that only take bits between general and vector registers."""
    return len(AARCH64_MOVE.findall(code))
