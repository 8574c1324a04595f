"""HMMER's -A: for each profile, a multiple alignment of its included domains in Stockholm format."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from gpubio.hmmsearch.data.sequences import Query
from gpubio.hmmsearch.method.multiple import Alignment, Member, aligned, members_of
from gpubio.hmmsearch.method.rounds import Rounds
from gpubio.hmmsearch.method.selection import Selection
from gpubio.hmmsearch.writing.sections import HMMER_VERSION, Provenance, byte_length, pad_right

_BLOCK_COLUMNS = 200

# The probability that each mark of a posterior line stands for.
_MARKS = np.frombuffer(b"0123456789*", np.uint8)
_PROBABILITY = np.zeros(256, np.float32)
_PROBABILITY[_MARKS] = [0.01, *np.arange(1, 11) / 10]


def multiple_alignments(selection: Selection, provenance: Provenance, *, wrap: bool) -> Iterator[str]:
    profiles = selection.raw.profiles[["name", "accession", "description", "length"]].tolist()
    for (*about, nodes), members in zip(profiles, members_of(selection), strict=True):
        if members:
            yield from _stockholm(about, members, aligned(members, nodes), provenance, wrap)


def of_rounds(rounds: Rounds, rows: Iterable[int], provenance: Provenance, *, wrap: bool) -> Iterator[str]:
    """Yield jackhmmer's alignment for each of these rounds. The query is its first row."""
    for row in rows:
        query = rounds.query_of(row)
        members = rounds.members[row]
        about = f"{query.name}-i{rounds.numbers[row]}", query.accession, query.description
        alignment = aligned(members, len(query.residues)).below(query.residues)
        yield from _stockholm(about, [query, *members], alignment, provenance, wrap)


def _stockholm(
    about: Iterable[str], rows: Sequence[Member | Query], alignment: Alignment, provenance: Provenance, wrap: bool
) -> Iterator[str]:
    yield "# STOCKHOLM 1.0\n"
    names = [row.name for row in rows]
    if len(set(names)) < len(names):
        names = [f"{place:0{len(str(len(names)))}}|{name}" for place, name in enumerate(names)]
        yield '# WARNING: seq names have been made unique by adding a prefix of "<seq#>|"\n'
    width = max(map(byte_length, names))
    names = [pad_right(name, width) for name in names]
    author = f"gpubio {provenance.run.gpubio_version} {provenance.program.name} (HMMER {HMMER_VERSION})"
    facts = zip(("ID", "AC", "DE", "AU"), (*about, author), strict=True)
    yield "".join(f"#=GF {tag} {fact}\n" for tag, fact in facts if fact)
    for tag, texts in {"AC": [row.accession for row in rows], "DE": [row.description for row in rows]}.items():
        if any(texts):
            yield "\n" + "".join(f"#=GS {name} {tag} {text}\n" for name, text in zip(names, texts, strict=True) if text)
    yield from _blocks(names, alignment, wrap)
    yield "//\n"


def _blocks(names: list[str], alignment: Alignment, wrap: bool) -> Iterator[str]:
    residues, posteriors, is_node = alignment
    lines = []
    without_posteriors = [None] * (len(residues) - len(posteriors))  # the query
    for name, row, marks in zip(names, residues, [*without_posteriors, *posteriors], strict=True):
        lines.append((name, row))
        if marks is not None:
            lines.append((f"#=GR {name} PP", marks))
    if len(posteriors):
        lines.append(("#=GC PP_cons", _mean_posteriors(posteriors, is_node)))
    lines.append(("#=GC RF", np.where(is_node, ord("x"), ord(".")).astype(np.uint8)))
    width = max(byte_length(label) for label, _ in lines)
    lines = [(pad_right(label, width), line) for label, line in lines]
    step = _BLOCK_COLUMNS if wrap else len(is_node)
    for start in range(0, len(is_node), step):
        yield "\n"
        for label, line in lines:
            yield f"{label} {line[start : start + step].tobytes().decode('latin-1')}\n"


def _mean_posteriors(posteriors: np.ndarray, is_node: np.ndarray) -> np.ndarray:
    counts = (posteriors != ord(".")).sum(axis=0)
    means = (_PROBABILITY[posteriors].sum(axis=0, dtype=np.float64) / np.maximum(counts, 1)).astype(np.float32)
    marks = _MARKS[((means.astype(np.float64) + 0.05) * 10).astype(np.int64)]
    return np.where(is_node & (counts > 0), marks, ord(".")).astype(np.uint8)
