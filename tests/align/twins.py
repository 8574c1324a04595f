"""The aligner's kernels on strings, a base at a time. '#' is a place outside all sequences."""

import collections
import re

from gpubio.align.data.seed_tables import BOTTOM, CANONICAL, TOP

COMPLEMENTS, WORD = str.maketrans("ACGT", "TGCA"), 2**64


def reverse_complement(bases):
    return bases.translate(COMPLEMENTS)[::-1]


def laid_out(genome, sequences):
    text = ["#"] * genome.places
    for start, bases in zip(genome.starts, sequences.values(), strict=True):
        text[start : start + len(bases)] = bases.upper()
    return "".join(text)


def hash64(word):
    word = (word + 0x9E3779B97F4A7C15) % WORD
    for factor in (0xFF51AFD7ED558CCD, 0xC4CEB9FE1A85EC53):
        word = (word ^ word >> 33) * factor % WORD
    return word ^ word >> 33


def hashed(bases, view):
    def code(word):
        return sum((base in "CT") << at | (base in "GT") << 32 + at for at, base in enumerate(word))

    forward, backward = (
        code(word if view == CANONICAL else word.replace("C", "T")) for word in (bases, reverse_complement(bases))
    )
    is_reverse = {CANONICAL: backward < forward, TOP: False, BOTTOM: True}[view]
    return hash64(backward if is_reverse else forward), is_reverse


def seeds(text, seeding, views, step=1):
    """Each one's offset, hash, and whether it is turned."""
    k, s = seeding.k, seeding.s
    for view in (view for view in range(3) if views >> view & 1):
        for offset in range(0, len(text) - k + 1, step):
            if set(kmer := text[offset : offset + k]) <= set("ACGT"):
                hashes = [hashed(kmer[at : at + s], view)[0] for at in range(k - s + 1)]
                if hashes[(k - s) // 2] == min(hashes):
                    yield offset, *hashed(kmer, view)


def lists(text, seeding, bits):
    """Sorted locations, by the top bits of their hash."""
    found = collections.defaultdict(list)
    for place, value, is_reverse in seeds(text, seeding, seeding.views, seeding.step):
        found[value >> 40 - bits].append(2 * place + is_reverse)
    return {key: sorted(found[key]) for key in sorted(found)}


def worth(ours, theirs, strand_code, costs):
    if theirs == "#":
        return -200
    if ours not in "ACGT" or theirs not in "ACGT":
        return -1
    return costs.match if ours == theirs or theirs + ours == ("", "CT", "GA")[strand_code >> 1] else -costs.mismatch


UNEVEN_SCORES = {
    "gap_open": 3,
    "gap_extend": 2,
    "insertion_open": 8,
    "insertion_extend": 1,
    "clip": 9,
    "clip_3prime": 2,
}


def clip(bases, is_last, strand_code, costs):
    opening = costs.clip_3prime if is_last != strand_code & 1 else costs.clip_5prime
    return opening + bases * costs.clip_extend if bases else 0


def align_ungapped(text, read, diagonal, strand_code, costs):
    """(start, score, merit, first, last, span, frame)"""
    read, sums = reverse_complement(read) if strand_code & 1 else read, [0]
    for ours, theirs in zip(read, text[diagonal:][: len(read)], strict=True):
        sums.append(sums[-1] + worth(ours, theirs, strand_code, costs))
    best, opening = (-(10**6), 0, 0), (0, 0)
    left, right = (clip(1, is_last, strand_code, costs) - costs.clip_extend for is_last in (False, True))
    for end in range(1, len(read) + 1):
        best = max(best, (sums[end] + opening[0] - right * (end < len(read)), -end, opening[1]))
        opening = max(opening, (-sums[end] - left, end))
    first, last = best[2], -best[1]
    score = sums[last] - sums[first]
    return (
        diagonal + first,
        score,
        score - clip(first, False, strand_code, costs) - clip(len(read) - last, True, strand_code, costs),
        first,
        last,
        last - first,
        strand_code,
    )


def seeded(text, by_hash, table, read, name_hash, views, seed_pass, costs):
    """A read's hits, and the bases that its capped seeds cover."""
    k, found = table.seeding.k, seeds(read, table.seeding, views)
    found = [
        (at, is_reverse, by_hash[key])
        for at, value, is_reverse in found
        if (key := value >> 40 - table.bits) in by_hash
    ]
    room, keys, skipped = 1024, set(), set()
    for offset, is_reverse, locations in sorted(found[:256], key=lambda seed: len(seed[2])):
        count = len(locations)
        taken = min(room, count, seed_pass.cap) if seed_pass.samples or count <= seed_pass.cap else 0
        room, skipped = room - taken, skipped | set(range(offset, offset + k * (taken < count)))
        for location in (locations[(pick * count + (name_hash >> 32) % count) // taken] for pick in range(taken)):
            strand = (location & 1) ^ is_reverse
            diagonal = location // 2 - (len(read) - k - offset if strand else offset)
            keys.add(4 * diagonal + 2 * (location & table.seeding.bisulfite) + strand)
    hits = {key: align_ungapped(text, read, key // 4, key % 4 + 2 * table.seeding.bisulfite, costs) for key in keys}
    order = sorted(hits, key=lambda key: (hits[key][1], hash64(name_hash ^ key) >> 53, key), reverse=True)[:64]
    floor = max(19 * costs.match, 2 * hits[order[0]][1] - 8 * len(read) * costs.match // 5) if order else 0
    return [hits[key] for key in order if hits[key][1] >= floor], len(skipped)


def scanned(text, read, diagonal, width, strand_code, costs):
    strand, votes = reverse_complement(read) if strand_code & 1 else read, []
    for start in range(diagonal, diagonal + width):
        marks = "".join("01"[worth(ours, text[start + at], strand_code, costs) > 0] for at, ours in enumerate(strand))
        votes.append((sum(marks[at : at + 7] == "1111111" for at in range(len(read)) if at % 64 <= 57), start))
    best = max(votes)
    second = max((vote for vote in votes if abs(vote[1] - best[1]) > 16), default=(0, 0))
    return [
        align_ungapped(text, read, vote[1], strand_code, costs)
        for vote in [best, second][: 1 + (2 * second[0] > best[0])]
    ]


def extended(text, read, diagonal, strand_code, width, costs):
    """Cells are (score, first row, first place), by the place that they have reached."""
    read, never, best = reverse_complement(read) if strand_code & 1 else read, (-(10**6), 0, 0), None
    cells, insertions = {}, {}

    def gap(longer, opened, opening, extending):
        return max((longer[0] - extending, *longer[1:]), (opened[0] - opening - extending, *opened[1:]))

    for row, ours in enumerate(read):
        above, inserted, cells, insertions, deleting, ends = cells, insertions, {}, {}, never, []
        for place in range(diagonal + row - width // 2, diagonal + row + width // 2):
            before = max(above.get(place - 1, never), (-clip(row, False, strand_code, costs), row, place))
            aligned = before[0] + worth(ours, text[place], strand_code, costs), *before[1:]
            insertions[place] = gap(
                inserted.get(place, never), above.get(place, never), costs.insertion_open, costs.insertion_extend
            )
            deleting = gap(deleting, cells.get(place - 1, never), costs.deletion_open, costs.deletion_extend)
            cells[place] = max(aligned, insertions[place], deleting)
            ends.append((aligned, -place))
        (score, first, start), end = max(ends)
        net_score = score - clip(len(read) - 1 - row, True, strand_code, costs)
        if best is None or net_score > best[2] - costs.end_to_end:
            best = (
                start,
                score + clip(first, False, strand_code, costs),
                net_score,
                first,
                row + 1,
                1 - end - start,
                strand_code,
            )
    return best


def score_of_cigar(cigar, costs):
    """Of a CIGAR that tells matches (=) from mismatches (X). Clips cost nothing."""
    gaps = {"I": (-costs.insertion_open, -costs.insertion_extend), "D": (-costs.deletion_open, -costs.deletion_extend)}
    prices = {"=": (0, costs.match), "X": (0, -costs.mismatch), "S": (0, 0)} | gaps
    return sum(prices[kind][0] + int(length) * prices[kind][1] for length, kind in re.findall(r"(\d+)(\D)", cigar))
