"""Nothing here can run a kernel, so the tests end with LLVM's verifier and assembler."""

import json
import re
from pathlib import Path

import pytest

from measuring.compiling import kernels
from measuring.compiling.assembly import GPU_COPY, gpu_figure, gpu_traffic
from measuring.compiling.builds import fault_in

OWN = Path(__file__).with_name("accumulators.cl")
on_each_processor = pytest.mark.parametrize("processor", kernels.PROCESSORS)


@pytest.fixture
def compiled(cc, tmp_path):
    def run(source, processor):
        result = kernels.compile_file(source, processor, tmp_path, cc)
        assert result.fault == ""
        assert result.code
        assert not any(report["obstacle"] or fault_in(report) for report in result.reports.values()), result.reports
        return result

    return run


@on_each_processor
@pytest.mark.parametrize("name", ["dot", "gemm"])
def test_real_kernels_are_allocated_and_assemble(name, processor, compiled):
    reports = compiled(kernels.extract()[name], processor).reports.values()
    assert all(report["greedy_cost"] >= report["lower_bound"] for report in reports)


@pytest.mark.parametrize("processor", ["gfx900", "gfx942", "gfx1030"])
def test_other_processors_are_taken(processor, compiled):
    assert any(own["engine"] == "auto" for own in compiled(kernels.extract()["dot"], processor).reports.values())


@on_each_processor
@pytest.mark.parametrize("limit", ["amdgpu_num_vgpr(12)", "amdgpu_num_sgpr(32)"])
def test_spilled_kernels_assemble_and_move_no_vector_before_the_mask_is_restored(limit, processor, compiled):
    limits = f"#define __kernel __kernel __attribute__(({limit}))\n"
    Path("tight.cl").write_text(limits + kernels.extract()["col2im"].read_text(encoding="utf-8"), encoding="utf-8")
    for code in compiled(Path("tight.cl").resolve(), processor).code.values():
        assert gpu_traffic(code).spills > 0
        prologues = re.findall(r"^\.LBB\w+:.*\n((?:\t.*\n)*?)\ts_or_b\d+ exec", code, re.M)
        assert prologues
        moves = [opcode for own in prologues for opcode in GPU_COPY.findall(own) if opcode.startswith("v_")]
        assert not moves


def test_accumulators_are_a_file_and_no_tuple_is_listed(command, compiled):
    assert gpu_figure(compiled(OWN, "gfx90a").code["multiply"], "NumAgprs") >= 32
    command(f"import {OWN} --out imported -- {' '.join(kernels.flags('gfx90a'))}")
    target = json.loads(Path("imported/multiply.json").read_bytes())["target"]
    assert {"sreg", "vgpr", "agpr"} <= target["files"].keys()
    assert target["files"]["vgpr"]["occupancy_cost"]
    product = next(op for name, op in target["ops"].items() if name.startswith("V_MFMA"))
    assert len(product["defs"]) == 32
    assert not any("|" in operand for operand in product["defs"] + product["uses"])
    assert target["classes"][product["defs"][0].partition(": ")[2]]["align"] == 2

    blocks = json.loads(Path("imported/diverge.json").read_bytes())["program"]["blocks"]
    for block in blocks:
        restores = [line for line, text in enumerate(block["code"]) if re.match(r"S_OR_B64|.* = S_OR_SAVEEXEC", text)]
        assert not restores or block["frozen"] == [{"files": ["agpr", "vgpr"], "before": restores[-1]}]
        if any("S_MOV_B64_term" in text for text in block["code"]):
            assert all(edge["frozen"] == ["agpr", "vgpr"] for edge in block["next"])
    assert any("frozen" in block for block in blocks)
