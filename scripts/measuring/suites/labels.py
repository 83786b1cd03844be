"""How fast generated instances are labelled, and whether the labels are worth having."""

import json
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from .. import tools
from ..bench import THREADS, Bench, one_line
from ..figures import table
from ..page import Report

COUNT, FEWER = 10_000, 1_000
PATIENCE = 3600
READ_WITH_PANDAS = "import sys, pandas; print(sum(len(pandas.read_json(path, lines=True)) for path in sys.argv[1:]))"

METHOD = f"""\
`generate --target all --seed 1`, then `label --jobs {THREADS}`, with all other options at their defaults. Each set \
is then checked by `check`, and read by pandas. The runs with `--memory-limit 1B` make no exact search, so their \
memory shows what grows with the count."""

COLUMNS = """\
`needs code` is the share of the proved optima with a move or a rematerialisation that costs something. `greedy \
loses` is the share of all instances on which `greedy` costs more than the record's allocation, or finds none."""


@dataclass(frozen=True)
class Label:
    target: str
    instructions: int
    status: str
    needs_code: bool
    beats_greedy: bool


def measure(bench: Bench) -> Report | None:
    if bench.only not in "generated":
        return None
    python = bench.rivals_python or tools.python_with(["pandas"])
    with tempfile.TemporaryDirectory() as scratch:
        for count in (FEWER, COUNT):
            generate(bench, count, Path(scratch, str(count)))
        rows = [
            label(bench, python, Path(scratch, str(count)), options, Path(scratch, f"set-{number}"))
            for number, (count, options) in enumerate(
                [(COUNT, ""), (FEWER, "--memory-limit 1B"), (COUNT, "--memory-limit 1B")]
            )
        ]
        labels = list(read(Path(scratch, "set-0")))
    targets = sorted({own.target for own in labels})
    groups = {target: [own for own in labels if own.target == target] for target in targets} | {"all": labels}
    runs = [{key.replace("peak_mib", "peak MiB"): cell or "none" for key, cell in row.items()} for row in rows]
    return Report(METHOD, [table(runs), table([figures(*group) for group in groups.items()]), COLUMNS], rows)


def generate(bench: Bench, count: int, folder: Path) -> None:
    words = ["generate", "--target", "all", "--seed", "1", "--count", str(count), "--out"]
    tools.require([bench.binary, *words, folder], "generate failed")


def label(bench: Bench, python: str | Path, programs: Path, options: str, out: Path) -> dict[str, str]:
    words = ["--jobs", str(THREADS), *options.split()]
    ending = bench.launch(["label", programs, "--out", out, *words], PATIENCE, out.with_suffix(".txt"))
    checked = subprocess.run([bench.binary, "check", out], capture_output=True, text=True)
    rows = tools.require([python, "-c", READ_WITH_PANDAS, *out.glob("data/*")], "pandas could not read the set")
    return {
        "instance": f"{programs.name} generated",
        "options": options,
        "records in pandas": rows.strip(),
        "seconds": f"{ending.seconds:.1f}",
        "peak_mib": f"{ending.peak_mib:.1f}",
        "fault": ending.fault if ending.code else one_line(checked.stdout) if checked.returncode else "",
    }


def read(folder: Path) -> Iterator[Label]:
    for shard in folder.glob("data/*"):
        for record in map(json.loads, shard.read_bytes().splitlines()):
            costs, greedy = record["solution"]["breakdown"] or {}, record["heuristics"]["greedy"]
            yield Label(
                target=record["name"].rsplit("-", 2)[0],
                instructions=record["instructions"],
                status=record["status"],
                needs_code=any(cost for kind, cost in costs.items() if kind not in ("forms", "saves")),
                beats_greedy=record["cost"] is not None and (greedy is None or greedy > record["cost"]),
            )


def figures(name: str, labels: Sequence[Label]) -> dict[str, object]:
    optima = [own for own in labels if own.status == "optimal"]
    infeasible = sum(own.status == "infeasible" for own in labels)
    return {
        "target": name,
        "instances": len(labels),
        "mean instructions": f"{sum(own.instructions for own in labels) / len(labels):.1f}",
        "optimal": len(optima),
        "infeasible": infeasible,
        "proved": f"{(len(optima) + infeasible) / len(labels):.2%}",
        "needs code": f"{sum(own.needs_code for own in optima) / max(len(optima), 1):.1%}",
        "greedy loses": f"{sum(own.beats_greedy for own in labels) / len(labels):.1%}",
    }
