"""NVIDIA's driver, called directly. This needs no heavy import, so a command can start the GPU before all else."""

import ctypes
import functools
import sys
import threading

LIBRARY = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"


def is_installed() -> bool:
    try:
        ctypes.CDLL(LIBRARY)
    except OSError:
        return False
    return True


def card_number(spec: str) -> int:
    return int(spec[4:]) if spec[4:].isdigit() else 0


@functools.cache
def start_in_background(spec: str) -> None:
    """Have the driver make the card's context, which CuPy then finds ready. Any failure shows again there."""

    def start() -> None:
        library = ctypes.CDLL(LIBRARY)
        if library.cuInit(0) == 0:
            library.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), card_number(spec))

    if spec != "cpu" and is_installed():
        threading.Thread(target=start, name="gpubio-driver").start()
