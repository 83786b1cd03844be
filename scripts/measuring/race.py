"""Finds the fastest rival on one model, in as little time as that takes."""

import hashlib
import json
import select
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from pathlib import Path

from . import tools
from .instances import WORK
from .machine import cores, hardware

WORKER = Path(__file__).with_name("rival.py")
LOADING_SECONDS = 600


@dataclass(frozen=True)
class Rival:
    name: str
    package: str
    pin: str
    format: str


HIGHS = Rival("highs", "highspy", "1.16.1", "mps")
RC2 = Rival("rc2", "python-sat", "1.9.dev27", "wcnf")
CP_SAT = Rival("cp-sat", "ortools", "9.15.6755", "mps")
RIVALS = (HIGHS, RC2, CP_SAT)


@dataclass(frozen=True)
class Attempt:
    # `solved`, `stopped` after so many seconds, or `failed`.
    status: str
    seconds: float = 0
    optimum: str = ""


@dataclass(frozen=True)
class Installation:
    python: str
    versions: dict[Rival, str]


def install(python: str | None) -> Installation:
    python = python or str(tools.python_with(f"{rival.package}=={rival.pin}" for rival in RIVALS))
    # Not resolved: a venv's Python is a link to one without its packages.
    python = str(Path(python).absolute()) if "/" in python else python
    script = "import sys, importlib.metadata as m; print(*map(m.version, sys.argv[1:]))"
    packages = [rival.package for rival in RIVALS]
    printed = tools.require([python, "-c", script, *packages], f"{python} is no Python with {', '.join(packages)}")
    return Installation(python, dict(zip(RIVALS, printed.split(), strict=True)))


@dataclass
class Race:
    installation: Installation
    # The exported files, by format.
    models: dict[str, Path]
    limit: float
    attempts: dict[Rival, Attempt] = field(default_factory=dict)

    def run(self) -> dict[Rival, Attempt]:
        paths = {rival: self.stored(rival) for rival in RIVALS}
        self.attempts = {
            rival: Attempt(**json.loads(path.read_bytes())) for rival, path in paths.items() if path.exists()
        }

        def enter(rival: Rival) -> None:
            old = self.attempts.get(rival)
            if old and (old.status == "solved" or old.seconds >= self.time_to_beat()):
                return
            attempt = self.attempts[rival] = self.attempt(rival)
            if attempt.status != "failed":
                paths[rival].parent.mkdir(parents=True, exist_ok=True)
                tools.put(paths[rival], json.dumps(asdict(attempt)))

        with ThreadPoolExecutor(min(cores(), 2)) as pool:
            list(pool.map(enter, (HIGHS, RC2)))
        enter(CP_SAT)
        return {rival: self.attempts[rival] for rival in RIVALS}

    def stored(self, rival: Rival) -> Path:
        """Named by all that decides the time: the model, the solver, its options and the machine."""
        digest = hashlib.sha256(self.models[rival.format].read_bytes())
        digest.update(WORKER.read_bytes() + hardware().encode())
        return WORK / "rivals" / f"{rival.name}-{self.installation.versions[rival]}-{digest.hexdigest()[:32]}.json"

    def time_to_beat(self) -> float:
        # A copy, since the other thread may add its attempt.
        attempts = list(self.attempts.values())
        return min([self.limit, *(attempt.seconds for attempt in attempts if attempt.status == "solved")])

    def attempt(self, rival: Rival) -> Attempt:
        command = [self.installation.python, str(WORKER), rival.name, str(self.models[rival.format])]
        # Unbuffered, so that `select` sees every line that is not read yet.
        with subprocess.Popen(command, stdout=subprocess.PIPE, bufsize=0) as process:
            assert process.stdout
            try:
                if not select.select([process.stdout], [], [], LOADING_SECONDS)[0] or not process.stdout.readline():
                    return Attempt("failed")
                start = time.monotonic()
                while not select.select([process.stdout], [], [], 0.02)[0]:
                    if time.monotonic() - start > (limit := self.time_to_beat()):
                        return Attempt("stopped", limit)
                line = process.stdout.readline()
                return Attempt("solved", **json.loads(line)) if line else Attempt("failed")
            finally:
                process.kill()
