"""`c++` and `llc`, and the IR that rustc emits. Each result is run."""

import json
import subprocess
from pathlib import Path

from measuring.compiling.machines import llvm_tool

HERE = Path(__file__).parent
QUICK = "--no-cache --threads 1 --effort 1500"
LIBRARY = """
#include <iostream>
#include <map>
#include <stdexcept>
#include <string>
int main(int count, char **) {
  std::map<std::string, int> ages{{"a", count}, {"b", 2}};
  for (std::string name : {"b", "c", "a"})
    try {
      std::cout << name + std::to_string(ages.at(name));
    } catch (const std::out_of_range &) {
      std::cout << name << "?";
    }
}
"""
RUST = """
use std::panic::catch_unwind;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
static DROPPED: AtomicU64 = AtomicU64::new(0);
struct Noisy(u64);
impl Drop for Noisy {
    fn drop(&mut self) {
        DROPPED.store(DROPPED.load(Relaxed).wrapping_mul(31).wrapping_add(self.0), Relaxed);
    }
}
#[inline(never)]
fn walk(steps: &[usize], start: usize) -> u128 {
    let (mut at, mut sum, mut seen) = (start, 1u128, Vec::new());
    for trip in 0..9 {
        seen.push(Noisy(at as u64 + trip));
        sum = sum * 1_000_003 % 0xffff_ffff_ffff_fffb + at as u128;
        at = steps[at];
    }
    sum
}
fn main() {
    std::panic::set_hook(Box::new(|_| {}));
    let steps: Vec<usize> = (0..std::hint::black_box(20)).map(|n| n * n % 23).collect();
    for start in 0..24 {
        println!("{:?} {}", catch_unwind(|| walk(&steps, start)).ok(), DROPPED.load(Relaxed));
    }
}
"""


def run(*words):
    return subprocess.run(words, capture_output=True, text=True, check=True).stdout


def allocated(reports):
    assert [own for own in reports.values() if own["internal_error"] or own["obstacle"]] == []
    return {name for name, own in reports.items() if own["our_cost"] is not None}


def read_reports():
    return {own["function"]: own for own in map(json.loads, Path("report").read_bytes().splitlines())}


def test_the_cxx_driver_links_the_standard_library_and_measures_code_that_unwinds(command):
    Path("ages.cc").write_text(LIBRARY, encoding="utf-8")
    command(f"c++ {QUICK} --report report -O2 ages.cc")
    assert run("./a.out") == "b2c?a1"
    reports = read_reports()
    assert "main" in allocated(reports)
    assert reports["main"]["our_code"]["bytes"] > 0 and reports["main"]["greedy_cost"] is not None


def test_llc_loads_the_plugin(command):
    clang = llvm_tool("clang")
    run(clang, "-O1", "-c", HERE / "harness.c")
    run(clang, "-O2", "-w", "-S", "-emit-llvm", HERE / "widths.c")
    run(clang, "-O2", "widths.ll", "harness.o", "-o", "clangs")
    command(f"llc {QUICK} --keep-ours --report report -relocation-model=pic -verify-machineinstrs widths.ll -o ours.s")
    run(clang, "ours.s", "harness.o", "-o", "ours")
    assert run("./ours") == run("./clangs")
    assert len(allocated(read_reports())) == 4
    assert "allocates by itself" in command("llc -O0 widths.ll -o plain.s").stderr
    assert "one of clang's" in command("llc --report ours.s widths.ll -o=ours.s", status=2).stderr


def test_rustcs_ir_is_allocated_and_still_unwinds(command, monkeypatch):
    monkeypatch.setenv("LLVM_CONFIG", "llvm-config-22")
    Path("walk.rs").write_text(RUST, encoding="utf-8")
    run("rustc", "-O", "-C", "prefer-dynamic", "-C", "codegen-units=1", "--emit=llvm-ir,link", "walk.rs")
    libraries = Path(run("rustc", "--print", "target-libdir").strip())
    monkeypatch.setenv("LD_LIBRARY_PATH", str(libraries))
    command(f"llc {QUICK} --keep-ours --report report -relocation-model=pic -filetype=obj walk.ll")
    run("cc", "walk.o", *libraries.glob("libstd-*.so"), "-o", "ours")
    expected = run("./walk")
    assert "None" in expected and "Some" in expected
    assert run("./ours") == expected
    assert any("walk4walk" in name for name in allocated(read_reports()))


def test_no_copy_after_a_call_sinks_into_its_landing_pad(command):
    # The zero goes to its slot by way of x0, in which the pad gets the exception.
    draws, uses = (
        " ".join(text.format(number) for number in range(10)) for text in ["long k{} = draw();", "use(k{});"]
    )
    source = f"""
    long draw() noexcept; void use(long) noexcept; void risk();
    int f(int c) {{
      {draws} long late = 0;
      if (c) try {{ risk(); }} catch (int e) {{ use(e); {uses} return e; }} else late = draw();
      while (draw()) {{ {uses} }}
      use(late);
      return 0;
    }}"""
    Path("f.cc").write_text(source, encoding="utf-8")
    reserved = ",".join(f"X{number}" for number in range(8, 19))
    flags = f"-mllvm -machine-sink-split=false -mllvm -reserve-regs-for-regalloc={reserved}"
    command(f"c++ {QUICK} --keep-ours --target=aarch64_be-linux-gnu -O2 -S f.cc {flags} -mllvm -verify-machineinstrs")
    code = Path("f.s").read_text(encoding="utf-8")
    assert "x0, xzr" in code
    assert "x0, " not in code[code.index(".Ltmp2:") : code.index("__cxa_begin_catch")]
