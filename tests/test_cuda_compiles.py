"""Every CUDA file compiles for the oldest and a recent architecture. NVRTC needs no GPU."""

import importlib
import re
from pathlib import Path

import pytest

import gpubio
from gpubio import pbn
from gpubio.bench.pbn import dynamics_of
from gpubio.pbn.gpu import simulate
from gpubio.pbn.method.compiler import compile_model
from gpubio.runtime.compute.cuda_kernels import COMPILE_OPTIONS, full_source

PACKAGE = Path(gpubio.__file__).parent
SOURCES = sorted(PACKAGE.rglob("*.cu"))


@pytest.fixture(scope="module")
def nvrtc():
    pytest.importorskip("cupy", reason="CuPy is not installed; NVIDIA's compiler exists for Linux and Windows only")
    from cupy.cuda import nvrtc

    return nvrtc


def variants():
    for path in SOURCES:
        name = ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
        for variant in importlib.import_module(name).KERNELS.variants:
            yield pytest.param(path, variant, id=f"{name}-{variant}")
    for name, shape in generated_shapes().items():
        yield pytest.param(simulate.KERNELS.path, shape, id=f"pbn-{name}")


def generated_shapes():
    shapes = {}
    for nodes, update, noise, shared_bytes in [
        (12, "sync", "exclusive", 2**16),
        (130, "sync", "after", 0),
        (12, "async", "rule", 2**16),
        (130, "async", "after", 2**16),
    ]:
        dynamics = dynamics_of(pbn.random_network(nodes), update=update, noise=noise)
        circuit = dynamics.model._circuit.copy()
        queries = [*map(circuit.variable, range(nodes)), circuit.differ(circuit.variable(1), circuit.variable(2))]
        program = compile_model(dynamics, circuit, queries, with_changes=noise == "after").program
        shapes[f"{update}-{noise}"] = simulate.Shape.of(program, shared_bytes)
    return shapes


@pytest.mark.parametrize("architecture", ["sm_75", "sm_90"])
@pytest.mark.parametrize(("path", "variant"), list(variants()))
def test_compiles_without_warnings(nvrtc, path, variant, architecture):
    program = nvrtc.createProgram(full_source(path, variant), path.name, [], [])
    try:
        nvrtc.compileProgram(program, [*COMPILE_OPTIONS, f"-arch={architecture}"])
    except nvrtc.NVRTCError:
        pytest.fail(nvrtc.getProgramLog(program))
    assert nvrtc.getProgramLog(program).strip("\0\n ") == ""
    binary = nvrtc.getCUBIN(program)
    nvrtc.destroyProgram(program)
    launched = re.findall(r'launch\(\s*(?:job, )?"(\w+)"', path.with_suffix(".py").read_text())
    assert launched
    assert all(name.encode() in binary for name in launched)
