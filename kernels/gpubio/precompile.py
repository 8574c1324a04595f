"""Compiling the kernels before they are needed. Each analysis is compiled by a process of its own."""

import gc
import importlib
import os
import subprocess
import sys
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed

from gpubio.runtime import ANALYSES, PACKAGE_FOLDER, checks, notes
from gpubio.runtime.compute import host
from gpubio.runtime.errors import DeviceError

_SLOW_TO_COMPILE = ("align", "cell")
_in_background: dict[str, subprocess.Popen[str]] = {}


def compile_in_background(analysis: str) -> None:
    """Start compiling an analysis' kernels in another process, and return at once.

    The lessons call this first, so that the kernels are ready by the time that the introduction has been read.
    """
    analysis = checks.choice("analysis", analysis, ANALYSES)
    if analysis not in _in_background:
        # Whatever fails there will fail again, with its message, in the job that needs the kernel.
        _in_background[analysis] = _start(analysis, "auto", subprocess.DEVNULL)


def compile_all(analyses: Iterable[str], device: str) -> Iterator[str]:
    """Compile several analyses side by side, and yield the name of each when it is ready."""
    names = list(dict.fromkeys(checks.choice("analysis", name, ANALYSES) for name in analyses))
    device = checks.device_spec(device)
    started: list[subprocess.Popen[str]] = []

    def compile_one(name: str) -> str:
        with _start(name, device, subprocess.PIPE) as process:
            started.append(process)
            assert process.stderr
            complaint = process.stderr.read().strip()
            if process.wait():
                raise DeviceError(f"Compiling {name} failed. {complaint}")
        return name

    pool = ThreadPoolExecutor(host.usable_cores())
    try:
        longest_first = sorted(names, key=lambda name: name not in _SLOW_TO_COMPILE)
        for finished in as_completed([pool.submit(compile_one, name) for name in longest_first]):
            yield finished.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        for process in started:
            process.kill()


def _start(analysis: str, device: str, errors: int) -> subprocess.Popen[str]:
    paths = [str(PACKAGE_FOLDER.parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, analysis, device],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)},
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=errors,
        text=True,
    )


def _compile_here(analysis: str, device: str) -> None:
    """Run the analysis' tiny jobs. With "auto" on a machine with a GPU, that is done on both devices."""
    from gpubio.runtime.compute.devices import choose_device

    warm_up = importlib.import_module(f"gpubio.{analysis}.examples.warm_up").warm_up
    specs = dict.fromkeys([choose_device(device).spec, *(["cpu"] if device == "auto" else [])])
    with notes.shown_elsewhere():
        for spec in specs:
            warm_up(spec)


def _end_with_parent() -> None:
    """The parent holds the other end of standard input, which closes however that process ends."""
    os.read(0, 1)
    os._exit(1)


if __name__ == "__main__":
    gc.set_threshold(500_000)  # the compiler makes millions of objects, and few of them are garbage
    threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        _compile_here(*sys.argv[1:])
    except DeviceError as error:
        sys.exit(str(error))
