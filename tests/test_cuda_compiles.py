"""Every CUDA file compiles for the oldest and a recent architecture. NVRTC needs no GPU.

Optimising takes three quarters of the compiler's time. Without --full, only each file's first variant is optimised.
"""

import importlib
import re
from pathlib import Path

import pytest

import gpubio
from gpubio import pbn
from gpubio.pbn.gpu import simulate
from gpubio.pbn.method.compiler import compile_network
from gpubio.pbn.reading.expressions import parse_queries
from gpubio.runtime.compute.cuda_kernels import COMPILE_OPTIONS, full_source
from tests.pbn.small_networks import dynamics_of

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
        model = pbn.random_network(nodes)
        dynamics = dynamics_of(model, update=update, noise=noise, perturbation=0.001)
        queries = parse_queries(model, [*model.nodes, "x1 ^ x2"])
        program = compile_network(dynamics, queries, with_changes=noise == "after").program
        shapes[f"{update}-{noise}"] = simulate.Shape.of(program, shared_bytes)
    return shapes


VARIANTS = list(variants())
FIRST_VARIANTS = dict(each.values for each in reversed(VARIANTS))


@pytest.mark.parametrize("architecture", ["sm_75", "sm_90"])
@pytest.mark.parametrize(("path", "variant"), VARIANTS)
def test_compiles_without_warnings(nvrtc, pytestconfig, path, variant, architecture):
    options = [*COMPILE_OPTIONS, f"-arch={architecture}"]
    if variant != FIRST_VARIANTS[path] and not pytestconfig.getoption("--full") and nvrtc.getVersion() >= (12, 9):
        options.append("--Ofast-compile=max")
    program = nvrtc.createProgram(full_source(path, variant), path.name, [], [])
    try:
        nvrtc.compileProgram(program, options)
    except nvrtc.NVRTCError:
        pytest.fail(nvrtc.getProgramLog(program))
    assert nvrtc.getProgramLog(program).strip("\0\n ") == ""
    binary = nvrtc.getCUBIN(program)
    nvrtc.destroyProgram(program)
    launched = re.findall(r'launch\(\s*(?:job, )?"(\w+)"', path.with_suffix(".py").read_text())
    assert launched
    assert all(name.encode() in binary for name in launched)
