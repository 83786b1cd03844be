"""`seed.py COMMAND` writes the fuzzers' first inputs, and the samples that they solve, from the bundled instances."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

CORPUS = Path(__file__).resolve().parent / "corpus"
FOLDERS = [CORPUS.parents[1] / "instances" / name for name in ("cases", "examples", "banks")]
LONGEST_RECORD = 32_000


def labelled(command: str, *options: str) -> list[str]:
    with tempfile.TemporaryDirectory() as out:
        subprocess.run([command, "label", *FOLDERS, "--certify", "--out", out, *options], check=True)
        shards = sorted(Path(out, "data").iterdir())
        return [line for shard in shards for line in shard.read_text().splitlines() if len(line) < LONGEST_RECORD]


def main(command: str) -> None:
    lines = labelled(command) + labelled(command, "--banks")
    for target in ("instance", "solution", "certificate"):
        (CORPUS / target).mkdir(parents=True, exist_ok=True)
    (CORPUS / "samples.jsonl").write_text("\n".join(lines))
    words = set()
    for number, record in enumerate(map(json.loads, lines)):
        instance, solution, certificate = (json.dumps(record[key]) for key in ("instance", "solution", "certificate"))
        (CORPUS / "instance" / record["hash"]).write_text(instance)
        (CORPUS / "solution" / str(number)).write_bytes(bytes([number]) + solution.encode())
        (CORPUS / "certificate" / str(number)).write_bytes(bytes([number]) + certificate.encode())
        words.update((instance + solution + certificate).split())
    (CORPUS / "words").write_text("\n".join(json.dumps(word) for word in sorted(words) if word.endswith('":')))


if __name__ == "__main__":
    main(sys.argv[1])
