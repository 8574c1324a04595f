"""gpubio info"""

import contextlib
import platform

import gpubio
from gpubio.runtime.compute import driver

LIBRARIES = ("numpy", "scipy", "pandas", "numba", "cupy", "cupy-cuda12x", "cupy-cuda13x", "jupyterlab", "anndata")


def info() -> None:
    """Show the devices that gpubio can use, and the versions of its libraries."""
    driver.start_in_background("auto")
    from importlib import metadata

    from gpubio.runtime.compute import host
    from gpubio.runtime.compute.devices import choose_device
    from gpubio.runtime.errors import byte_size

    print(f"gpubio {gpubio.__version__}, Python {platform.python_version()}, {platform.platform(terse=True)}")
    print(f"CPU: {host.processor_name()}, {host.usable_cores()} threads, {byte_size(host.available_memory())} free")
    default = choose_device("auto")
    if default.kind == "gpu":
        for index in range(default.xp.cuda.runtime.getDeviceCount()):
            try:
                card = choose_device(f"gpu:{index}")
                print(f"GPU {index}: {card.name}, {byte_size(card.free_memory())} free")
            except gpubio.DeviceError as error:
                print(f"GPU {index}: {error}")
    print(f"Analyses run on the {default.kind.upper()}: {default.reason}.")
    installed = []
    for name in LIBRARIES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            installed.append(f"{name} {metadata.version(name)}")
    print(f"Libraries: {', '.join(installed)}")
