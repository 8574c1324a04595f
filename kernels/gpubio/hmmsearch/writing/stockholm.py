"""hmmsearch's -A: for each profile, a multiple alignment of its included domains in Stockholm format."""

import re
from collections.abc import Iterator

import numpy as np

from gpubio.hmmsearch.data.hits import DomainRecord
from gpubio.hmmsearch.method.selection import Selection
from gpubio.hmmsearch.writing.sections import HMMER_VERSION, Provenance, Rows, Section, byte_length, pad_right, sections

_BLOCK_COLUMNS = 200
_INSERT = re.compile(r"\.+")

# The probability that each mark of a posterior line stands for.
_MARKS = np.frombuffer(b"0123456789*", np.uint8)
_PROBABILITY = np.zeros(256, np.float32)
_PROBABILITY[_MARKS] = [0.01, *np.arange(1, 11) / 10]


def multiple_alignments(selection: Selection, provenance: Provenance, *, wrap: bool) -> Iterator[str]:
    raw = selection.raw
    included = selection.included_domain_rows()
    pairs = raw.pairs[raw.pair_of_domain[included]]
    columns = {"query_index": pairs["profile"], "name": pairs["name"], "description": pairs["description"]}
    rows = Rows(selection, columns | {"record": raw.domains[included]}, ("name", "description", "record"))
    for section in sections(selection):
        if members := rows.of(section):
            domains = [DomainRecord(*record) for *_, record in members]
            names = [f"{member[0]}/{d.ali_from}-{d.ali_to}" for member, d in zip(members, domains, strict=True)]
            yield "# STOCKHOLM 1.0\n"
            if len(set(names)) < len(names):
                names = [f"{place:0{len(str(len(names)))}}|{name}" for place, name in enumerate(names)]
                yield '# WARNING: seq names have been made unique by adding a prefix of "<seq#>|"\n'
            width = max(map(byte_length, names))
            names = [pad_right(name, width) for name in names]
            yield _about(section, provenance)
            for name, (target, description, _) in zip(names, members, strict=True):
                yield f"#=GS {name} DE [subseq from] {description or target}\n"
            yield from _blocks(names, *_aligned(domains, section.length), wrap)
            yield "//\n"


def _about(section: Section, provenance: Provenance) -> str:
    author = f"gpubio {provenance.run.gpubio_version} hmmsearch (HMMER {HMMER_VERSION})"
    facts = {"ID": section.name, "AC": section.accession, "DE": section.description, "AU": author}
    return "".join(f"#=GF {tag} {fact}\n" for tag, fact in facts.items() if fact) + "\n"


def _blocks(names: list[str], rows: np.ndarray, is_node: np.ndarray, wrap: bool) -> Iterator[str]:
    labels = [label for name in names for label in (f"{name}        ", f"#=GR {name} PP")]
    labels += [pad_right(label, byte_length(labels[0])) for label in ("#=GC PP_cons", "#=GC RF")]
    reference = np.where(is_node, ord("x"), ord(".")).astype(np.uint8)
    lines = [*rows.reshape(-1, len(is_node)), _mean_posteriors(rows[:, 1], is_node), reference]
    step = _BLOCK_COLUMNS if wrap else len(is_node)
    for start in range(0, len(is_node), step):
        yield "\n"
        for label, line in zip(labels, lines, strict=True):
            yield f"{label} {line[start : start + step].tobytes().decode('latin-1')}\n"


def _aligned(domains: list[DomainRecord], nodes: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the letters, as domains x (residues, posteriors) x columns, and which columns are the profile's nodes."""
    lines = [domain.lines.split("\0")[-4:] for domain in domains]
    inserts = [list(_inserts(line[0], domain.profile_from)) for line, domain in zip(lines, domains, strict=True)]
    room = [0] * (nodes + 1)
    for node, start, end in (insert for of_domain in inserts for insert in of_domain):
        room[node] = max(room[node], end - start)
    column_of_node = np.arange(nodes) + np.cumsum(room[:-1])
    is_node = np.zeros(nodes + sum(room), bool)
    is_node[column_of_node] = True
    rows = np.full((len(domains), 2, len(is_node)), ord("."), np.uint8)
    rows[:, 0, is_node] = ord("-")
    for row, domain, (consensus, _, residues, posteriors), of_domain in zip(rows, domains, lines, inserts, strict=True):
        columns = np.empty(len(consensus), np.int64)
        columns[_codes(consensus) != ord(".")] = column_of_node[domain.profile_from - 1 : domain.profile_to]
        for node, start, end in of_domain:
            # Half of an insert's letters stay with the node before it, and the rest go to the node after.
            staying = sum(map(str.isalpha, residues[start:end])) // 2
            first = column_of_node[node - 1] + 1
            columns[start:end] = range(first, first + end - start)
            columns[start + staying : end] += room[node] - (end - start)
        row[:, columns] = _codes(residues), _codes(posteriors)
    return rows, is_node


def _inserts(consensus: str, first_node: int) -> Iterator[tuple[int, int, int]]:
    """Yield the node that each insert follows, and where the insert starts and ends in the pairwise alignment."""
    inserted = 0
    for start, end in (run.span() for run in _INSERT.finditer(consensus)):
        yield first_node - 1 + start - inserted, start, end
        inserted += end - start


def _mean_posteriors(posteriors: np.ndarray, is_node: np.ndarray) -> np.ndarray:
    counts = (posteriors != ord(".")).sum(axis=0)
    means = (_PROBABILITY[posteriors].sum(axis=0, dtype=np.float64) / np.maximum(counts, 1)).astype(np.float32)
    marks = _MARKS[((means.astype(np.float64) + 0.05) * 10).astype(np.int64)]
    return np.where(is_node & (counts > 0), marks, ord(".")).astype(np.uint8)


def _codes(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("latin-1"), np.uint8)
