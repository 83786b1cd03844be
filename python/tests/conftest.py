"""The tests run against the installed wheel, in a scratch folder."""

import subprocess
import sysconfig
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def _outside_the_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def root():
    return Path(__file__).resolve().parents[2]


@pytest.fixture
def program():
    return Path(sysconfig.get_path("scripts"), "optimal-alloc")


@pytest.fixture
def command(program):
    def run(words, *more, status=0):
        ended = subprocess.run([program, *words.split(), *more], capture_output=True, text=True, timeout=600)
        assert ended.returncode == status, ended.stdout + ended.stderr
        return ended

    return run
