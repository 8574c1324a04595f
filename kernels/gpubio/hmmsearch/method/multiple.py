"""The multiple alignment of the domains that a profile has included."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpubio.hmmsearch.data.hits import DomainRecord
from gpubio.hmmsearch.method.selection import Selection

_INSERT = re.compile(r"\.+")
_AS_DIGITAL = np.frombuffer(bytes(range(256)).upper().replace(b".", b"-"), np.uint8)


class Member(NamedTuple):
    """An included domain, with the labels of its row."""

    name: str
    accession: str
    description: str
    domain: DomainRecord


class Alignment(NamedTuple):
    """Letters as uint8 rows x columns."""

    residues: np.ndarray
    posteriors: np.ndarray
    """A row for each domain."""
    is_node: np.ndarray
    """Which columns are the profile's nodes."""

    def below(self, query: str) -> "Alignment":
        """Put the query on top, as jackhmmer does. That also writes every letter as a capital and every gap as '-'."""
        first = np.full(len(self.is_node), ord("-"), np.uint8)
        first[self.is_node] = _codes(query)
        return self._replace(residues=_AS_DIGITAL[np.vstack([first, self.residues])])


def members_of(selection: Selection) -> list[list[Member]]:
    """Return each profile's included domains, in the order of the report."""
    raw = selection.raw
    included = selection.included_domain_rows()
    pairs = raw.pairs[["profile", "name", "accession", "description"]][raw.pair_of_domain[included]].tolist()
    domains = map(DomainRecord._make, raw.domains[included].tolist())
    members: list[list[Member]] = [[] for _ in raw.profiles]
    for (profile, name, accession, description), domain in zip(pairs, domains, strict=True):
        place = f"{name}/{domain.ali_from}-{domain.ali_to}"
        members[profile].append(Member(place, accession, f"[subseq from] {description or name}", domain))
    return members


def aligned(members: list[Member], nodes: int) -> Alignment:
    """Align the domains through the profile's nodes. Inserts are in lower case, and are padded with dots."""
    domains = [member.domain for member in members]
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
    return Alignment(rows[:, 0], rows[:, 1], is_node)


def _inserts(consensus: str, first_node: int) -> Iterator[tuple[int, int, int]]:
    """Yield the node that each insert follows, and where the insert starts and ends in the pairwise alignment."""
    inserted = 0
    for start, end in (run.span() for run in _INSERT.finditer(consensus)):
        yield first_node - 1 + start - inserted, start, end
        inserted += end - start


def _codes(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("latin-1"), np.uint8)
