"""Random numbers that are a function of a key, a step, a subject and a purpose.

The generator is Philox 4x32-10 (Salmon et al., SC 2011).
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gpubio.cell.cpu.memory import Integer
from gpubio.runtime.compute.jit import inlined

u32 = np.uint32
u64 = np.uint64
f32 = np.float32
i32 = np.int32
LOW_HALF = u64(0xFFFFFFFF)
HALF = u64(32)


class Rng(NamedTuple):
    """The part of a draw's address that all draws in one step of one replicate share."""

    key: Any
    step: int


@inlined
def draw(rng: Rng, subject: Integer, purpose: int) -> tuple[Any, Any, Any, Any]:
    """Return four random 32-bit words. Each is held in 64 bits, which is how vector units multiply them."""
    a = u64(subject) & LOW_HALF
    b = u64(subject) >> HALF
    c = u64(rng.step) & LOW_HALF
    d = u64(purpose)
    low = rng.key & LOW_HALF
    high = (rng.key ^ u64(rng.step)) >> HALF
    for _ in range(10):
        first = (a & LOW_HALF) * u64(0xD2511F53)
        second = (c & LOW_HALF) * u64(0xCD9E8D57)
        a = (second >> HALF) ^ b ^ low
        b = second
        c = (first >> HALF) ^ d ^ high
        d = first
        low = low + u64(0x9E3779B9)
        high = high + u64(0xBB67AE85)
    return a & LOW_HALF, b & LOW_HALF, c & LOW_HALF, d & LOW_HALF


@inlined
def uniform(word: Any) -> float:
    """A number between 0 and 1, which is never either."""
    return (np.int64(word) + 0.5) * 2.0**-32


@inlined
def fine_uniform(high: Any, low: Any) -> float:
    """A uniform number from two words, for probabilities that are too small for 32 bits."""
    return (np.int64(high) + uniform(low)) * 2.0**-32


@inlined
def random_priority(high: Any, low: Any) -> Integer:
    return max(1, np.int64(high << u64(4) | low >> u64(28)))


@inlined
def gaussian_radius(word: Any) -> Any:
    """Box and Muller's sqrt(-2 ln u). The logarithm is a series, since a call would stop the loop vectorising."""
    bits = f32(f32(u32(word)) + f32(0.5)).view(i32)
    exponent = i32(i32(bits - i32(0x3F3504F3)) >> i32(23))  # That leaves a mantissa from 1/√2 to √2.
    mantissa = i32(bits - i32(exponent << i32(23))).view(f32)
    s = (mantissa - f32(1)) / (mantissa + f32(1))
    series = s * (f32(2) + s * s * (f32(2 / 3) + s * s * (f32(2 / 5) + s * s * f32(2 / 7))))
    return np.sqrt(abs(f32(-2) * (series + f32(i32(exponent - i32(32))) * f32(math.log(2)))))


@inlined
def unit_circle(sixteen_bits: Any) -> tuple[Any, Any]:
    """The cosine and the sine of an angle from -π to π, from the series for half that angle."""
    x = (f32(i32(sixteen_bits)) - f32(32767.5)) * f32(math.pi / 65536)
    y = x * x
    sine = x * (f32(1) - y * (f32(1 / 6) - y * (f32(1 / 120) - y * (f32(1 / 5040) - y * f32(1 / 370000)))))
    cosine = f32(1) - y * (
        f32(1 / 2) - y * (f32(1 / 24) - y * (f32(1 / 720) - y * (f32(1 / 40320) - y * f32(1 / 3696000))))
    )
    return cosine * cosine - sine * sine, f32(2) * sine * cosine
