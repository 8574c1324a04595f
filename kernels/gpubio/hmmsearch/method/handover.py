"""Handing pyhmmer the rare pairs that the kernels leave: those too near a filter's threshold, or too large.

pyhmmer filters them again, and keeps every hit, since the thresholds need the size of the whole database.
"""

import gc
import math
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
from pyhmmer.easel import Alphabet, DigitalSequence, DigitalSequenceBlock
from pyhmmer.plan7 import HMM, Hit, Pipeline

from gpubio.hmmsearch.data.hits import ANNOTATIONS, FILTERS, DomainRecord, HitRecord
from gpubio.hmmsearch.options import DomainOptions, FilterOptions
from gpubio.runtime.compute import denormals

MOST_CELLS_KEPT = 2**22  # after a larger domain, whose matrices take over 100 MB, the pipeline is freed

_AMINO = Alphabet.amino()
_PASSED_COUNTERS = ("n_past_msv", "n_past_bias", "n_past_vit", "n_past_fwd")

# HMMER's serialised hit is the only place that has ln P and the counts of regions. Each part starts with its own size.
_HIT = struct.Struct(">I12xff4xd16xf5i12xi")
_DOMAIN = struct.Struct(">I4q24xfffd")
_ALIGNMENT = struct.Struct(">I3i20xqB")
_FLOAT32 = struct.Struct("f")
_BITS_PER_NAT = 1 / math.log(2)
_ANY_ANNOTATION = sum(ANNOTATIONS.values())

# A pipeline refers to itself, so only the garbage collector can free it, and that cannot see its megabytes of matrices.
# Pipelines are therefore reused from one search to the next.
_idle_pipelines: list[Pipeline] = []


def search(
    hmm: HMM, targets: Sequence[Any], filters: FilterOptions, options: DomainOptions
) -> tuple[list[HitRecord], np.ndarray]:
    """Return the hits, whose ``target`` is an index into ``targets``, and which filters each target passed."""
    try:
        pipeline = _idle_pipelines.pop()
    except IndexError:
        pipeline = Pipeline(_AMINO)
    pipeline.F1 = filters.F1
    pipeline.F2 = filters.F2
    pipeline.F3 = filters.F3
    pipeline.bias_filter = filters.bias_filter
    pipeline.null2 = options.null2
    pipeline.seed = options.seed  # type: ignore[attr-defined, unused-ignore]
    pipeline.Z = 1  # which lets every hit through
    profile = hmm.to_profile(pipeline.background).to_optimized()
    records = []
    passed = np.zeros((len(targets), len(FILTERS)), np.int64)
    for index, codes in enumerate(targets):
        block = DigitalSequenceBlock(_AMINO, [DigitalSequence(_AMINO, name="target", sequence=codes)])
        with denormals.flushed():
            found: Any = pipeline.search_hmm(profile, block)
        counters = found.__getstate__()["pipeline"]
        passed[index] = [counters[name] for name in _PASSED_COUNTERS]
        records += [record_of(hit, 0, index, "", "") for hit in found]
        pipeline.clear()
    longest = max((domain.env_to - domain.env_from for record in records for domain in record.domains), default=0)
    if longest * hmm.M <= MOST_CELLS_KEPT:
        _idle_pipelines.append(pipeline)
    else:
        del pipeline
        gc.collect()
    return records, passed


def record_of(hit: Hit, profile: int, target: int, name: str, description: str) -> HitRecord:
    """Copy pyhmmer's hit into plain values. ``profile`` and ``target`` count from 0. The hit's own name is not used."""
    state = bytes(memoryview(hit.__getstate__()))  # type: ignore[arg-type]
    offset, score, uncorrected, ln_p, expected, *region_counts, domain_count, best = _HIT.unpack_from(state)
    regions, clustered, overlaps, envelopes = region_counts
    domains = []
    length = 0
    for _ in range(domain_count):
        size, env_from, env_to, ali_from, ali_to, nats, correct, bits, domain_ln_p = _DOMAIN.unpack_from(state, offset)
        offset += size
        size, columns, profile_from, profile_to, length, flags = _ALIGNMENT.unpack_from(state, offset)
        annotations = flags & _ANY_ANNOTATION
        start = offset + _ALIGNMENT.size
        lines = state[start : start + (4 + annotations.bit_count()) * (columns + 1) - 1].decode("latin-1")
        offset += size
        accuracy = correct / (env_to - env_from + 1)
        ends = profile_from, profile_to, ali_from, ali_to, env_from, env_to
        domains.append(DomainRecord(bits, nats * _BITS_PER_NAT, domain_ln_p, *ends, accuracy, annotations, lines))
    (bias,) = _FLOAT32.unpack(_FLOAT32.pack(uncorrected - score))
    counts = regions, clustered, overlaps, envelopes
    return HitRecord(
        profile, target, name, description, length, score, bias, ln_p, expected, *counts, best, tuple(domains)
    )
