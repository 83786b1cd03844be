"""The tests run the release binary in a scratch folder, with one cache for all."""

import json
import subprocess
from pathlib import Path

import pytest

from measuring.compiling import corpus
from measuring.instances import ROOT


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
    return [binary, "cc", "--no-cache", "--threads", "1", "--effort", "6000"]


@pytest.fixture
def command(binary):
    def run(words, status=0):
        ended = subprocess.run([binary, *words.split()], capture_output=True, text=True, timeout=600)
        assert ended.returncode == status, ended.stdout + ended.stderr
        return ended

    return run


@pytest.fixture
def reports(command):
    """Runs `cc`, and returns its report of each function."""

    def run(words):
        Path("report").unlink(missing_ok=True)
        command(f"cc --report report {words}")
        return {own["function"]: own for own in map(json.loads, Path("report").read_bytes().splitlines())}

    return run
