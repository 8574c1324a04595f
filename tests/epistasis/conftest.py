import functools

import pytest

from gpubio import epistasis


@pytest.fixture(
    params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu), pytest.param("portable", marks=pytest.mark.gpu)]
)
def search(request, monkeypatch):
    """``epistasis.search`` on the CPU, on tensor cores, and with the GPU's popcount twin."""
    if request.param == "portable":
        monkeypatch.setenv("GPUBIO_PORTABLE_KERNELS", "1")
    return functools.partial(epistasis.search, device="cpu" if request.param == "cpu" else "gpu")
