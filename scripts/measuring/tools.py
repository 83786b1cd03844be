"""Builds and installs the programs that a measurement runs."""

import functools
import json
import os
import shlex
import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from .instances import ROOT, WORK


def require(command: Sequence[str | Path], failure: str) -> str:
    """Returns what the command prints, or ends the measurement."""
    try:
        return subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, encoding="utf-8", check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        sys.exit(failure)


def put(path: Path, text: str) -> None:
    """Writes in one step, so that neither a test that runs beside this one nor a later run sees half a file."""
    draft = path.with_name(f"{path.name}.{os.getpid()}")
    draft.write_text(text, encoding="utf-8")
    draft.replace(path)


def build(with_generator: bool) -> Path:
    command = ["cargo", "build", "--release", "--locked", "--bins", "--message-format=json-render-diagnostics"]
    example = ["--example", "bank_loops"] if with_generator else []
    printed = require([*command, *example], "the build failed; scripts/setup installs the tools that it needs")
    paths = (Path(path) for line in printed.splitlines() if (path := json.loads(line).get("executable")))
    return next(path for path in paths if path.name == "optimal-alloc")


def generator(binary: Path) -> Path:
    return binary.parent / "examples/bank_loops"


@functools.cache
def launcher() -> Path:
    WORK.mkdir(parents=True, exist_ok=True)
    compiler = shlex.split(os.environ.get("CC") or "cc")
    source = Path(__file__).with_name("launch.c")
    require([*compiler, "-O1", "-o", WORK / "launch", source], "launch.c did not compile; scripts/setup installs cc")
    return WORK / "launch"


def python_with(requirements: Iterable[str]) -> Path:
    python = WORK / "venv/bin/python"
    require([sys.executable, "-m", "venv", WORK / "venv"], "no venv could be made; try `scripts/setup python`")
    install = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check", *requirements]
    require([python, *install], "the packages could not be installed; --rivals-python names a Python that has them")
    return python
