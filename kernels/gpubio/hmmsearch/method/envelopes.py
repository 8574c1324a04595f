"""HMMER's definition of domains, for many pairs at once.

Posterior decoding finds the regions of a target that belong to a domain. A region that seems to hold one domain is its
envelope. From a crowded one, alignments are sampled and clustered into envelopes. Each envelope is then scored and
aligned by itself.
"""

import itertools
import secrets
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpubio.hmmsearch.backend import Domains
from gpubio.hmmsearch.data.hits import DOMAIN_DTYPE, PAIR_DTYPE, Found, runs
from gpubio.hmmsearch.data.sequences import AMINO_ACIDS
from gpubio.hmmsearch.data.spans import (
    FAILED,
    LONGEST_SAMPLED,
    REGION,
    SAMPLES,
    SEGMENT,
    SPAN,
    SpanInputs,
    Workers,
    in_slices,
    vectors_for,
)
from gpubio.hmmsearch.method import hit_scores
from gpubio.hmmsearch.method.clustering import FEWEST_SAMPLES, find_envelopes
from gpubio.hmmsearch.method.scores import null_scores
from gpubio.hmmsearch.method.striping import StripedProfiles
from gpubio.hmmsearch.options import DomainOptions

MOST_CELLS = 2**21
"""A pair with a larger region is left to pyhmmer, whose matrices are smaller. Ours take up to 96 bytes a cell."""
FEWEST_PER_WORKER = 64  # regions to cluster. Other steps take less time for each item, and so get more.
SEGMENTS_AT_ONCE = 2**24
RESIDUES_PER_REGION = 32  # there is room for a region in this many residues, or in a short profile's length
SPARE_DOMAINS = 1.5  # there is room for this many more sampled domains than a region is expected to hold


class Candidates(NamedTuple):
    """Pairs that passed the filters. Each has a copy of its target."""

    profiles: StripedProfiles
    profile_of_pair: np.ndarray
    codes: np.ndarray
    lengths: np.ndarray


def define_domains(
    kernels: Domains, candidates: Candidates, options: DomainOptions, workers: Workers
) -> tuple[Found, np.ndarray]:
    """Return the hits, and the pairs that must be left to pyhmmer.

    A hit's ``target`` is the index of its pair. Its ``profile`` and the text about its target are still to be set.
    """
    profiles = candidates.profiles.rows[candidates.profile_of_pair]
    targets = np.zeros(len(profiles), SPAN)
    targets["pair"] = np.arange(len(targets))
    targets["table"] = profiles["table"]
    targets["nodes"] = profiles["nodes"]
    targets["vectors"] = vectors_for(profiles["nodes"])
    targets["residues"] = np.cumsum(candidates.lengths) - candidates.lengths
    targets["length"] = targets["target_length"] = candidates.lengths
    inputs = kernels.load(SpanInputs(candidates.profiles.tables, candidates.codes))

    room = targets["length"] // np.minimum(targets["nodes"] + 1, RESIDUES_PER_REGION) + 4
    regions = np.zeros(_make_room(targets, room), REGION)
    kernels.find_regions(inputs, targets, regions)
    has_failed = (targets["count"] == FAILED) & (targets["nats"] != -np.inf)  # a target of stop codons is just no hit
    region_counts = np.maximum(targets["count"], 0)
    regions = regions[runs(targets["items"], region_counts)]
    spans = _parts(np.repeat(targets, region_counts), regions["first"], regions["last"])
    is_crowded = regions["is_crowded"] > 0
    is_too_large = spans["length"] * np.int64(4) * spans["vectors"] > MOST_CELLS
    is_too_large |= is_crowded & (np.maximum(spans["length"], spans["nodes"]) > LONGEST_SAMPLED)
    has_failed[spans["pair"][is_too_large]] = True
    is_wanted = ~has_failed[spans["pair"]]

    null2 = np.zeros(len(candidates.codes), np.float32)
    crowded = spans[is_wanted & is_crowded]
    expected = regions["expected"][is_wanted & is_crowded]
    random = _first_random(options.seed)

    def sample(part: np.ndarray, segments: np.ndarray, odds: np.ndarray) -> None:
        kernels.sample(inputs, part, random, segments, odds)

    sampled = _sampled_envelopes(sample, crowded, expected, null2, workers)
    has_failed[crowded["pair"][crowded["count"] == FAILED]] = True

    envelopes = np.concatenate([spans[is_wanted & ~is_crowded], sampled])
    columns = np.empty(_make_room(envelopes, envelopes["length"] + envelopes["nodes"]), np.uint8)
    envelopes["odds"] = np.arange(len(envelopes)) * AMINO_ACIDS
    odds = np.ones(len(envelopes) * AMINO_ACIDS, np.float32)
    if len(envelopes):
        kernels.align(inputs, envelopes, columns, odds)
    is_broken = (envelopes["count"] == FAILED) | ~np.isfinite(odds.reshape(-1, AMINO_ACIDS).sum(axis=1))
    has_failed[envelopes["pair"][is_broken]] = True
    alone = envelopes[: len(envelopes) - len(sampled)]
    in_slices(
        workers,
        lambda part: hit_scores.fill_null2(alone[part], candidates.codes, odds, null2),
        len(alone),
        8 * FEWEST_PER_WORKER,
    )

    envelopes = envelopes[~has_failed[envelopes["pair"]]]
    envelopes = envelopes[np.argsort(envelopes["residues"])]
    found = _hits(candidates, targets, envelopes, columns, null2, options.null2, workers)
    found.pairs["clustered_regions"] = np.bincount(crowded["pair"], minlength=len(targets))[found.pairs["target"]]
    return found, np.flatnonzero(has_failed)


def _make_room(spans: np.ndarray, room: np.ndarray) -> int:
    """Give each span room for so many items, and return the total."""
    spans["room"] = room
    spans["items"] = np.cumsum(room) - room
    return int(room.sum())


def _parts(spans: np.ndarray, first: np.ndarray, last: np.ndarray) -> np.ndarray:
    """Narrow each span to the residues from ``first`` to ``last``, which count from 1."""
    spans["residues"] += first - 1
    spans["length"] = last - first + 1
    return spans


def _first_random(seed: int) -> int:
    """Return the state in which Easel's generator starts: Jenkins' hash of the seed and two constants."""
    words = [seed or secrets.randbits(32), 87654321, 12345678]
    for step, shift in enumerate((13, 8, 13, 12, 16, 5, 3, 10, 15)):
        a, b, c = words
        words = [b, c, ((a - b - c) ^ (c << shift if step % 3 == 1 else c >> shift)) % 2**32]
    return words[2] or 42


def _sampled_envelopes(
    sample: Callable[..., None], crowded: np.ndarray, expected: np.ndarray, null2: np.ndarray, workers: Workers
) -> np.ndarray:
    """Each of the ``crowded`` regions gets the count of its envelopes."""
    room = np.ceil((expected + SPARE_DOMAINS) * (SAMPLES / FEWEST_SAMPLES)).astype(np.int64) * FEWEST_SAMPLES

    def envelopes_of(regions: np.ndarray, room: np.ndarray) -> np.ndarray:
        segments = np.empty(_make_room(regions, room), SEGMENT)
        regions["odds"] = np.cumsum(regions["length"]) - regions["length"]
        odds = np.zeros(regions["length"].sum(), np.float32)
        sample(regions, segments, odds)
        ends = np.empty((len(segments) // FEWEST_SAMPLES, 3), np.int64)
        in_slices(
            workers,
            lambda part: find_envelopes(regions[part], segments, odds, ends, null2),
            len(regions),
            FEWEST_PER_WORKER,
        )
        counts = np.maximum(regions["count"], 0)
        first, last, _ = ends[runs(regions["items"] // FEWEST_SAMPLES, counts)].T
        return _parts(np.repeat(regions, counts), first, last)

    parts = [envelopes_of(crowded[part], room[part]) for part in slices_of_size(room, SEGMENTS_AT_ONCE)]
    return np.concatenate([crowded[:0], *parts])


def slices_of_size(sizes: np.ndarray, size: int) -> list[slice]:
    """Cut a list of items, which have these sizes, into parts of about this size."""
    firsts = np.flatnonzero(np.diff((np.cumsum(sizes) - sizes) // size, prepend=-1)).tolist()
    return list(itertools.starmap(slice, itertools.pairwise([*firsts, len(sizes)])))


def _hits(
    candidates: Candidates,
    targets: np.ndarray,
    envelopes: np.ndarray,
    columns: np.ndarray,
    null2: np.ndarray,
    has_null2: bool,
    workers: Workers,
) -> Found:
    """``envelopes`` is sorted by pair and position."""
    with_hit, counts = np.unique(envelopes["pair"], return_counts=True)
    targets = targets[with_hit]
    profiles = candidates.profiles.rows[candidates.profile_of_pair[with_hit]]
    nulls = null_scores(targets["length"])
    pairs = np.zeros(len(targets), hit_scores.PAIR_NUMBERS)
    pairs["target"] = with_hit
    pairs["length"] = targets["length"]
    pairs["expected_domains"] = targets["expected"]
    pairs["regions"] = targets["count"]
    pairs["domains"] = pairs["envelopes"] = counts
    domains = np.zeros(len(envelopes), hit_scores.DOMAIN_NUMBERS)
    first_domains = np.append(0, np.cumsum(counts))
    letter_starts = np.repeat(profiles["letters"], counts)
    annotation_counts = np.repeat(np.bitwise_count(profiles["annotations"]), counts).astype(np.int64)
    text_starts = np.append(0, np.cumsum((annotation_counts + 4) * (envelopes["count"] + 1)))
    text = np.zeros(text_starts[-1], np.uint8)
    _, tables, letters = candidates.profiles

    def finish(part: slice) -> None:
        own = slice(first_domains[part.start], first_domains[part.stop])
        hit_scores.score_hits(
            targets[part], nulls[part], profiles[part], envelopes[own], null2, has_null2, pairs[part], domains[own]
        )
        of_profile = letter_starts[own], annotation_counts[own]
        hit_scores.write_alignments(
            envelopes[own], *of_profile, columns, candidates.codes, tables, letters, text[text_starts[own.start] :]
        )

    in_slices(workers, finish, len(pairs), 4 * FEWEST_PER_WORKER)
    found = Found(np.zeros(len(pairs), PAIR_DTYPE), np.zeros(len(domains), DOMAIN_DTYPE))
    for rows, numbers in zip(found, (pairs, domains), strict=True):
        rows[list(numbers.dtype.names or ())] = numbers
    found.domains["lines"] = str(text.data, "latin-1").split(chr(hit_scores.END_OF_ALIGNMENT))[:-1]
    return found
