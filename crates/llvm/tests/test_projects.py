"""From a compilation database to a data set, and from a loss back to the source."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from measuring.compiling.machines import llvm_tool

AARCH64 = "--target aarch64-linux-gnu"
# LLVM spills around the call, and there is a cheaper way.
LOSER = """
int g(int);
int f(int *p, int n) {
  int a = p[0], b = p[1], c = p[2];
  if (n > 9)
    a = g(a);
  return a * b + c * n;
}
int fine(int a) { return a + 1; }
"""


@pytest.fixture
def project():
    files = {
        "include/scale.h": "#define SCALE (FACTOR * 3)\n",
        "src/one.c": '#include "scale.h"\nstatic int g(int a) { return a; }\nint f(int a) { return g(a) * SCALE; }\n',
        "src/two.cpp": "int h(int); int f(int a, int b) { try { return h(a) + b; } catch (...) { return b; } }\n",
        "src/broken.c": "int f( {\n",
        "src/empty.c": "int unused;\n",
        "build/one.o": "kept",
        "build/one.d": "kept",
        "build/flags.rsp": "-I../include",
    }
    for name, text in files.items():
        Path("my app", name).parent.mkdir(parents=True, exist_ok=True)
        Path("my app", name).write_text(text, encoding="utf-8")
    writing = "-MD -MF one.d -o one.o --coverage -ftime-trace -fstack-usage -gsplit-dwarf -save-temps -Wp,-MD,one.d"
    one = f'ccache gcc @flags.rsp "-DFACTOR=(1 + 1)" -O0 -flto -fconserve-stack -Werror {writing} -c ../src/one.c'
    entries = [
        {"file": "../src/one.c", "command": one},
        {"file": "../src/one.c", "command": "gcc -c ../src/one.c"},
        {"file": "../src/two.cpp", "arguments": ["/usr/bin/aarch64-linux-gnu-g++-12", "-c", "../src/two.cpp"]},
        *({"file": f"../src/{name}", "command": "cc"} for name in ["broken.c", "empty.c", "gone.c", "start.S"]),
    ]
    database = [entry | {"directory": str(Path("my app/build").resolve())} for entry in entries]
    Path("my app/build/compile_commands.json").write_text("\ufeff" + json.dumps(database), encoding="utf-8")
    Path("build").symlink_to("my app/build")


def tree(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_a_compilation_database_becomes_a_set_with_llvms_decisions(project, command):
    before = tree("my app")
    ended = command("import build/compile_commands.json --out functions")
    assert tree("my app") == before
    assert "wrote 2 of 2 functions" in ended.stdout and "project: my app\n2 files left out" in ended.stdout
    assert "broken.c` was left out" in ended.stderr and "gone.c` was left out" in ended.stderr
    assert sorted(path.name for path in Path("functions/my_app").iterdir()) == ["one_c", "two_cpp"]
    written = tree("functions")
    command("import build --out functions --jobs 1")
    assert tree("functions") == written
    assert not any(str(Path.cwd()).encode() in text for text in written.values())

    command("label functions --out labels")
    command("check labels")
    (shard,) = Path("labels/data").iterdir()
    records = list(map(json.loads, shard.read_bytes().splitlines()))
    assert [(own["name"], own["project"]) for own in records] == [("f", "my app"), ("_Z1fii", "my app")]
    assert "aarch64" in records[1]["instance"]["comment"]
    for own in records:
        assert own["stored"]["llvm-greedy"]["cost"] == own["heuristics"]["llvm-greedy"] >= own["cost"]


@pytest.mark.parametrize(
    ("text", "words"),
    [("{}", "no compilation database"), ('[{"file": "a.c"}]', "`directory` is missing"), ("[]", "has no C")],
)
def test_a_bad_database_is_refused(text, words, command):
    Path("compile_commands.json").write_text(text, encoding="utf-8")
    assert words in command("import . --out functions", status=2).stderr


def test_positions_are_shown_and_change_no_hash(command):
    Path("f.c").write_text(LOSER, encoding="utf-8")
    command(f"import f.c {AARCH64} --out plain")
    command(f"import f.c {AARCH64} --out debug -- -g")
    assert "1 dropped as duplicates" in command("label plain/f.json debug/f.json --out labels").stdout
    assert re.search(r"= BL.* ; f\.c:6", command("solve debug/f.json").stdout)
    assert "f.c:" in command("explain debug/f.json").stdout
    assert "f.c:" in command("explain debug/f.json --against debug/f.llvm-greedy.solution.json").stdout
    command("compare debug/f.json --engines greedy --out report")
    assert "f.c:7" in Path("report/report.html").read_text(encoding="utf-8")


def test_ir_is_reduced_for_as_long_as_llvm_loses(command):
    Path("f.c").write_text(LOSER, encoding="utf-8")
    said = command(f"reduce f.c {AARCH64} --engine llvm-greedy --function f -o small.ll").stderr
    before, after = map(int, re.search(r"reduced from (\d+) to (\d+)", said).groups())
    assert after < before
    subprocess.run([llvm_tool("llc"), "small.ll"], check=True)
    command("import small.ll --out small")
    theirs = json.loads(Path("small/f.llvm-greedy.solution.json").read_bytes())["cost"]
    assert json.loads(command("solve small/f.json --json").stdout)["cost"] < theirs


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("--engine llvm-greedy --function fine", "which is optimal"),
        ("--engine llvm-greedy --function fime", "did you mean `fine`?"),
        ("--engine priority --function f", "none of LLVM's allocators"),
        ("--engine llvm-greedy", "`--function`"),
        ("--engine llvm-greedy --function f -o f.c", "the source itself"),
    ],
)
def test_what_cannot_be_reduced_is_refused(words, reason, command):
    Path("f.c").write_text(LOSER, encoding="utf-8")
    assert reason in command(f"reduce f.c {words}", status=2).stderr
