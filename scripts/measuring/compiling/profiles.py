"""Takes a program's profile, on other input than it is measured on."""

import dataclasses
import shutil
from pathlib import Path

from ..instances import ROOT
from .corpus import TRAINING, Program
from .machines import LINKING, Machine, attempt, llvm, llvm_tool

# corpus/profile.c keeps only counts.
NO_VALUES = ("-mllvm", "-disable-vp")


def with_profile(program: Program, machine: Machine, folder: Path) -> Program:
    """The program, with the flags that use its profile."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    clang: list[str | Path] = [llvm_tool("clang"), *machine.flags, *program.flags, "-O2", "-w"]
    objects = [f"{source.stem}.o" for source in program.sources]
    runtime = [f"-I{llvm('--includedir')}", str(ROOT / "corpus/profile.c")]
    commands: list[list[str | Path]] = [
        [*clang, "-fprofile-generate", *NO_VALUES, "-c", *program.sources],
        [*clang, "-DTRAINING", program.driver, *runtime, *objects, *LINKING, "-o", "program"],
        [*machine.qemu, "./program", *(TRAINING[own] for own in program.arguments)],
        [llvm_tool("llvm-profdata"), "merge", "raw.profile", "-o", "profile"],
    ]
    for command in commands:
        if fault := attempt(command, folder)[1]:
            raise SystemExit(f"the profile of {program.name} could not be taken: {fault}")
    return dataclasses.replace(program, flags=(*program.flags, f"-fprofile-use={folder / 'profile'}", *NO_VALUES))
