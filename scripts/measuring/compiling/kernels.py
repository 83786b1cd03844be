"""CLBlast's OpenCL kernels, which Debian's library holds as strings, and how they are compiled for AMD's GPUs."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .. import tools
from ..instances import WORK
from . import assembly
from .machines import VERIFYING, attempt, llvm_tool

PROCESSORS = ("gfx90a", "gfx1100")
FOLDER = WORK / "kernels"
# For each file, a function from each of the strings that make it up.
FILES = {
    **{name: (f"X{name}",) for name in ["axpy", "dot", "swap", "scal", "nrm2", "asum", "amax", "had", "gemv", "ger"]},
    **{name: (f"X{name}",) for name in ["her", "her2", "im2col", "col2im"]},
    "pad": ("CopyPadMatrix",),
    "transpose": ("TransposePadMatrix",),
    "gemm_direct": ("XgemmDirect",),
    "gemm": ("GlobalToLocalA", "XgemmBody"),
}
# CLBlast's defaults unroll nothing. These tile the products as its tuner does for such GPUs.
TILING = {
    "gemm": "MWG=64 NWG=64 KWG=16 MDIMC=16 NDIMC=16 MDIMA=16 NDIMB=16 KWI=2 VWM=4 VWN=4 SA=1 SB=1",
    "gemm_direct": "WGD=16 MDIMCD=8 NDIMCD=8 MDIMAD=8 NDIMBD=8 KWID=2 VWMD=2 VWND=2",
}


@dataclass(frozen=True)
class Compiled:
    fault: str
    # By kernel.
    code: dict[str, str]
    reports: dict[str, dict[str, Any]]


def extract() -> dict[str, Path]:
    library = next(Path("/usr/lib").glob("*/libclblast.so.1")).read_bytes()
    strings = [own.decode(errors="replace") for own in library.split(b"\0") if len(own) > 1000]

    def shortest_with(text: str) -> str:
        return min((own for own in strings if text in own), key=len)

    FOLDER.mkdir(parents=True, exist_ok=True)
    for name, functions in FILES.items():
        macros = ["USE_INLINE_KEYWORD=1", *TILING.get(name, "").split()]
        parts = [f"#define {macro.replace('=', ' ')}" for macro in macros]
        parts += [shortest_with("#define PRECISION"), *(shortest_with(f"void {own}(") for own in functions)]
        tools.put(FOLDER / f"{name}.cl", "\n".join(parts))
    return {name: FOLDER / f"{name}.cl" for name in FILES}


def flags(processor: str) -> list[str]:
    builtins = ["-Xclang", "-mlink-builtin-bitcode", "-Xclang", "/usr/lib/clc/amdgcn--amdhsa.bc"]
    target = ["--target=amdgcn-amd-amdhsa", f"-mcpu={processor}", "-mcode-object-version=5", "-nogpulib"]
    return [*target, *builtins, "-cl-std=CL1.2", "-O2", "-w"]


def compile_file(source: Path, processor: str, folder: Path, ours: Sequence[str | Path] = ()) -> Compiled:
    """Through LLVM's machine verifier and its assembler. Without `ours`, clang compiles alone."""
    folder.mkdir(parents=True, exist_ok=True)
    report, listing = folder / f"{source.stem}.jsonl", folder / f"{source.stem}.s"
    report.write_bytes(b"")
    compiler = [*ours, "--report", report] if ours else [llvm_tool("clang")]
    fault = attempt([*compiler, *flags(processor), *VERIFYING, "-S", source], folder)[1]
    fault = fault or attempt([llvm_tool("clang"), *flags(processor), "-c", listing], folder)[1]
    code = {} if fault else assembly.functions(listing.read_text(encoding="utf-8"))
    reports = {own["function"]: own for own in map(json.loads, report.read_bytes().splitlines())}
    return Compiled(fault, {name: own for name, own in code.items() if ".amdhsa_kernel" in own}, reports)
