"""How much memory and time a network will take."""

import math

import numpy as np

from gpubio.runtime.devices import Device
from gpubio.runtime.limits import Estimate

# The values, their scores, an imputed copy, the sorted order, and the sort's own buffers.
BYTES_PER_VALUE = 56
RESERVE_BYTES = {"cpu": 100e6, "gpu": 500e6}


def estimate(
    device: Device, threads: int, genes: int, samples: int, mode: str, dtype: np.dtype, rescored: float
) -> Estimate:
    # Every step is put as the matrix-product operations that take as long.
    per_pair = samples + 4000 + (genes if mode == "weighted" else genes / 8) + rescored * samples * 500
    seconds = 0.1 + genes**2 * per_pair / device.matrix_rate(dtype, threads)
    memory = 2 * genes**2 * dtype.itemsize + BYTES_PER_VALUE * genes * samples + RESERVE_BYTES[device.kind]
    size = f"{genes:,} genes x {samples:,} samples"
    return Estimate(size, device.name, int(memory), device.free_memory(), seconds)


def rescored_share(values: np.ndarray, mode: str, correlation: str) -> float:
    """Roughly the share of pairs that missing values force Spearman or bicor to score anew."""
    if mode == "threshold" or correlation == "pearson":
        return 0.0
    return 1 - (1 - np.isnan(values[:: max(1, len(values) // 200)]).any(axis=1).mean()) ** 2


def most_genes(device: Device, free_memory: int, samples: int, dtype: np.dtype) -> int:
    """The largest network that fits, rounded down to two digits."""
    a, b, room = 2 * dtype.itemsize, BYTES_PER_VALUE * samples, max(0, free_memory - RESERVE_BYTES[device.kind])
    genes = int((math.sqrt(b * b + 4 * a * room) - b) / (2 * a))
    return genes - genes % 10 ** max(0, len(str(genes)) - 2)


def admit(device: Device, cost: Estimate, samples: int, dtype: np.dtype, allow_long: bool) -> None:
    if not cost.fits:
        most = most_genes(device, cost.free_memory, samples, dtype)
        raise cost.too_big(f"Up to {most:,} genes fit: pass keep={most} (--keep {most}) to use the most variable.")
    if cost.is_long and not allow_long:
        raise cost.too_long("Half as many genes (keep=0.5) take about an eighth of the time.")
