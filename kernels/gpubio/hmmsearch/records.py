"""All that is known of one profile's hit to one target, as plain values that no threshold has touched."""

import math
import struct
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from pyhmmer.plan7 import Hit

# HMMER's serialised hit is the only place with ln P and the counts of regions. Each part starts with its own size.
_HIT = struct.Struct(">I12xff4xd16xf5i12xi")
_DOMAIN = struct.Struct(">I4q24xfffd")
_ALIGNMENT = struct.Struct(">I3i20xqB")
_FLOAT32 = struct.Struct("f")
_BITS_PER_NAT = 1 / math.log(2)

ANNOTATIONS = {"RF": 1, "MM": 2, "CS": 4}
"""The lines of a profile's own that an alignment may start with, in order, and the flag of each."""
_ANY_ANNOTATION = sum(ANNOTATIONS.values())


class DomainRecord(NamedTuple):
    score: float
    bias: float
    ln_p: float
    profile_from: int
    profile_to: int
    ali_from: int
    ali_to: int
    env_from: int
    env_to: int
    accuracy: float
    annotations: int
    lines: str
    """The annotations, then the consensus, matches, target and posterior probabilities; a NUL between each two."""


class HitRecord(NamedTuple):
    profile: int
    target: int
    name: str
    description: str
    length: int
    score: float
    bias: float
    ln_p: float
    expected_domains: float
    regions: int
    clustered_regions: int
    overlaps: int
    envelopes: int
    best_domain: int
    domains: tuple[DomainRecord, ...]


def record_of(hit: "Hit", profile: int, target: int, name: str, description: str) -> HitRecord:
    """``profile`` and ``target`` count from 0. The hit's own name is not used."""
    state = bytes(memoryview(hit.__getstate__()))  # type: ignore[arg-type]
    at, score, uncorrected, ln_p, expected, regions, clustered, overlaps, envelopes, count, best = _HIT.unpack_from(
        state
    )
    domains = []
    length = 0
    for _ in range(count):
        size, env_from, env_to, ali_from, ali_to, nats, correct, bits, domain_ln_p = _DOMAIN.unpack_from(state, at)
        at += size
        size, columns, first, last, length, flags = _ALIGNMENT.unpack_from(state, at)
        annotations = flags & _ANY_ANNOTATION
        start = at + _ALIGNMENT.size
        lines = state[start : start + (4 + annotations.bit_count()) * (columns + 1) - 1].decode("latin-1")
        at += size
        accuracy = correct / (env_to - env_from + 1)
        ends = first, last, ali_from, ali_to, env_from, env_to
        domains.append(DomainRecord(bits, nats * _BITS_PER_NAT, domain_ln_p, *ends, accuracy, annotations, lines))
    (bias,) = _FLOAT32.unpack(_FLOAT32.pack(uncorrected - score))
    counts = regions, clustered, overlaps, envelopes
    return HitRecord(
        profile, target, name, description, length, score, bias, ln_p, expected, *counts, best, tuple(domains)
    )
