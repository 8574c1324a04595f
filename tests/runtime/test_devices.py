import ctypes
import sys
from types import SimpleNamespace

import pytest

from gpubio import DeviceError, InputError
from gpubio.runtime.compute import devices
from gpubio.runtime.compute.devices import choose_device


def cupy_with_one_card(major):
    runtime = SimpleNamespace(
        getDeviceCount=lambda: 1, getDeviceProperties=lambda _: {"name": b"Old card", "major": major, "minor": 1}
    )
    return SimpleNamespace(cuda=SimpleNamespace(runtime=runtime))


@pytest.fixture
def machine(monkeypatch):
    def pretend(driver, cupy):
        def load_library(name):
            if not driver:
                raise OSError(name)

        monkeypatch.setattr(
            "gpubio.runtime.compute.driver.ctypes", SimpleNamespace(**vars(ctypes) | {"CDLL": load_library})
        )
        monkeypatch.setitem(sys.modules, "cupy", cupy)
        monkeypatch.setattr(devices, "_working_card_name", devices._working_card_name.__wrapped__)

    return pretend


@pytest.mark.parametrize(
    ("driver", "cupy", "reason"),
    [
        (False, None, "no NVIDIA driver"),
        (True, None, "CuPy cannot be imported"),
        (True, cupy_with_one_card(6), "Old card has compute capability 6.1"),
        (True, cupy_with_one_card(9), "does not work with this CuPy"),
    ],
)
def test_auto_says_why_and_gpu_never_falls_back(machine, driver, cupy, reason):
    machine(driver, cupy)
    chosen = choose_device("auto")
    assert chosen.kind == "cpu"
    assert reason in chosen.reason
    for spec in ("gpu", "gpu:0"):
        with pytest.raises(DeviceError, match=reason):
            choose_device(spec)


def test_a_card_that_is_not_there(machine):
    machine(True, cupy_with_one_card(9))
    with pytest.raises(DeviceError, match="no GPU number 1: this machine has 1"):
        choose_device("gpu:1")


def test_the_cpu_on_request():
    chosen = choose_device(" CPU ")
    assert (chosen.kind, chosen.spec, chosen.reason) == ("cpu", "cpu", "the CPU was asked for")


@pytest.mark.parametrize("spec", ["cuda", "gpu:", "gpu:-1", "cpu:0", "", None])
def test_unknown_devices(spec):
    with pytest.raises(InputError, match="choose auto, cpu, gpu"):
        choose_device(spec)


@pytest.mark.gpu
def test_auto_takes_a_working_gpu():
    assert choose_device("auto").spec == "gpu:0"
