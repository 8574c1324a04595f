"""Every CUDA file compiles for the oldest and a recent architecture. NVRTC needs no GPU."""

import re
from pathlib import Path

import pytest

import gpubio
from gpubio.runtime.cuda_kernels import COMPILE_OPTIONS, REAL_TYPES, full_source

PACKAGE = Path(gpubio.__file__).parent
SOURCES = sorted(PACKAGE.rglob("*.cu"))


@pytest.fixture(scope="module")
def nvrtc():
    pytest.importorskip("cupy", reason="CuPy is not installed; NVIDIA's compiler exists for Linux and Windows only")
    from cupy.cuda import nvrtc

    return nvrtc


@pytest.mark.parametrize("architecture", ["sm_75", "sm_90"])
@pytest.mark.parametrize("dtype", REAL_TYPES, ids=str)
@pytest.mark.parametrize("path", SOURCES, ids=lambda path: str(path.relative_to(PACKAGE)))
def test_compiles_without_warnings(nvrtc, path, dtype, architecture):
    program = nvrtc.createProgram(full_source(path, dtype), path.name, [], [])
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
