"""The tests run the release binary in a scratch folder, with one cache for all."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from measuring.compiling import corpus
from measuring.compiling.machines import llvm, llvm_tool
from measuring.instances import ROOT

MEDDLER = """
import json, os, sys
path = os.environ["OPTIMAL_ALLOC_EXCHANGE"] + "/request.json"
request, changes = json.load(open(path)), json.loads(os.environ["CHANGES"])
if "script" in changes:
    changes["command"] = ["/bin/sh", "-c", changes.pop("script"), "sh", *request["command"]]
json.dump(request | changes, open(path, "w"))
"""


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="try each compiler flag by itself, on every program")


@pytest.fixture(scope="session")
def binary():
    return ROOT / "target/release/optimal-alloc"


@pytest.fixture(scope="session")
def programs():
    return {program.name: program for program in corpus.fetch()}


@pytest.fixture(autouse=True)
def _scratch(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPTIMAL_ALLOC_CACHE", str(tmp_path_factory.getbasetemp() / "cache"))
    Path("example.c").write_bytes((ROOT / "corpus/example.c").read_bytes())


@pytest.fixture
def cc(binary):
    return [binary, "cc", "--no-cache", "--threads", "1", "--effort", "6000", "--keep-ours"]


@pytest.fixture
def command(binary):
    def run(words, status=0):
        ended = subprocess.run([binary, *words.split()], capture_output=True, text=True, timeout=600)
        assert ended.returncode == status, ended.stdout + ended.stderr
        return ended

    return run


@pytest.fixture
def meddle(tmp_path, monkeypatch):
    """Puts a clang in the way that changes what the plugin is asked to do. A `script` stands in for the command that
    the plugin runs, which it gets as its arguments."""
    folder = tmp_path / "meddling"
    folder.mkdir()
    answers = [llvm("--version"), str(folder), llvm("--includedir"), llvm("--cxxflags"), llvm("--assertion-mode")]
    scripts = {
        "llvm-config": shlex.join(["printf", "%s\\n", *answers]),
        "clang": f'[ -z "$OPTIMAL_ALLOC_EXCHANGE" ] || {shlex.join([sys.executable, "-S", "-c", MEDDLER])}\n'
        f'exec {shlex.quote(str(llvm_tool("clang")))} "$@"',
    }
    for name, script in scripts.items():
        (folder / name).write_text(f"#!/bin/sh\n{script}\n", encoding="utf-8")
        (folder / name).chmod(0o755)

    def change(**changes):
        monkeypatch.setenv("LLVM_CONFIG", str(folder / "llvm-config"))
        monkeypatch.setenv("CHANGES", json.dumps(changes))

    return change


@pytest.fixture
def by_clang():
    """Returns the bytes of the file that clang alone makes."""

    def run(words):
        subprocess.run([llvm_tool("clang"), *words.split(), "-o", "clangs"], check=True)
        return Path("clangs").read_bytes()

    return run


@pytest.fixture
def reports(command):
    """Runs `cc`, and returns its report of each function."""

    def run(words, status=0):
        Path("report").unlink(missing_ok=True)
        command(f"cc --report report {words}", status)
        return {own["function"]: own for own in map(json.loads, Path("report").read_bytes().splitlines())}

    return run
