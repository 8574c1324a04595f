"""HMMER's main report: a banner, and for each query its hits, domains, alignments and statistics."""

import itertools
from collections.abc import Iterator, Sequence, Set
from typing import Any

import numpy as np

from gpubio.hmmsearch.data.hits import ANNOTATIONS, PASSED_COLUMNS, DomainRecord, RawHits
from gpubio.hmmsearch.method.rounds import Rounds
from gpubio.hmmsearch.method.selection import Selection
from gpubio.hmmsearch.options import FilterOptions
from gpubio.hmmsearch.writing.banner import banner
from gpubio.hmmsearch.writing.sections import (
    Layout,
    Provenance,
    Rows,
    Section,
    byte_length,
    domain_table,
    hit_table,
    one_line,
    pad_left,
    pad_right,
    sections,
    shortened,
)

Row = tuple[Any, ...]

_FEWEST_COLUMNS = 40
_SHORTEST_DESCRIPTION = 32
_TARGET_COLUMNS = (
    *("hit", "hit_accession", "hit_description", "included", "evalue", "score", "bias"),
    *("best_domain_evalue", "best_domain_score", "best_domain_bias", "expected_domains", "reported_domains"),
)
_DOMAIN_COLUMNS = ("record", "included", "c_evalue", "i_evalue", "profile_length", "target_length")
_TARGET_NUMBERS = " %9.2g %6.1f %5.1f  %9.2g %6.1f %5.1f  %5.1f %2d"
_TARGET_HEADER = """Scores for complete {sequences} (score includes all domains):
   --- full sequence ---   --- best 1 domain ---    -#dom-
    E-value  score  bias    E-value  score  bias    exp  N  {kind:8}{padding} Description
    ------- ------ -----    ------- ------ -----   ---- --  --------{padding} -----------
"""
_DOMAIN_HEADER = """\
   #    score  bias  c-Evalue  i-Evalue hmmfrom  hmm to    alifrom  ali to    envfrom  env to     acc
 ---   ------ ----- --------- --------- ------- -------    ------- -------    ------- -------    ----
"""
_SEARCH_SIZES = """\
Query model(s):              {:15}  ({} nodes)
Target sequences:            {:15}  ({} residues searched)
"""
_SCAN_SIZES = """\
Query sequence(s):           {:15}  ({} residues searched)
Target model(s):             {:15}  ({} nodes)
"""
_ROUND = """\
@@
@@ Round:                  {}
@@ Included in MSA:        {} subsequences (query + {} subseqs from {} targets)
@@ Model size:             {} positions
@@

"""
_OUTCOME = """
@@ New targets included:   {}
@@ New alignment includes: {} subseqs (was {}), including original query
"""
_NO_DOMAINS = "   [No individual domains that satisfy reporting thresholds (although complete target did)]\n\n"


def main_report(selection: Selection, provenance: Provenance, layout: Layout) -> Iterator[str]:
    yield banner(provenance, selection, layout)
    # The profile of a single sequence has no accession.
    as_label = (lambda name, _: name) if provenance.program.builds_profiles else layout.label
    bodies = _bodies(
        selection, layout, [as_label(*query) for query in selection.queries[["name", "accession"]].tolist()]
    )
    endings = zip(_summaries(selection, provenance), _alignment_notes(selection, provenance), strict=True)
    for (section, body), (summary, note) in zip(bodies, endings, strict=True):
        yield _query(section, provenance)
        yield from body
        yield f"{summary}//\n{note}"
    yield "[ok]\n"


def report_of_rounds(rounds: Rounds, provenance: Provenance, layout: Layout) -> Iterator[str]:
    """jackhmmer's report, which has the same parts for each round."""
    selection = rounds.selection
    yield banner(provenance, selection, layout)
    labels = []
    for row, number in enumerate(rounds.numbers.tolist()):
        query = rounds.query_of(row)
        labels.append(layout.label(f"{query.name}-i{number - 1}", query.accession) if number > 1 else query.name)
    bodies = _bodies(selection, layout, labels, [rounds.before(row).included for row in range(len(labels))])
    last_rows = set(rounds.latest().tolist())
    for row, ((section, body), summary) in enumerate(zip(bodies, _summaries(selection, provenance), strict=True)):
        number = rounds.numbers[row]
        before = rounds.before(row)
        after = rounds.progress[row]
        if number == 1:
            yield _query(section, provenance) + "\n"
        else:
            yield _ROUND.format(number, before.aligned, before.aligned - 1, len(before.included), section.length)
        yield from body
        yield summary + _OUTCOME.format(after.new, after.aligned, before.aligned)
        if after.has_converged:
            yield f"@@\n@@ CONVERGED (in {number} rounds). \n@@\n\n"
        if row in last_rows:
            yield _alignment_note(after.aligned, provenance) + "//\n"
        else:
            yield "@@ Continuing to next round.\n\n"
    yield "[ok]\n"


def _bodies(
    selection: Selection, layout: Layout, labels: list[str], included_before: Sequence[Set[str]] | None = None
) -> Iterator[tuple[Section, Iterator[str]]]:
    """Yield, for each query, its list of hits and their domains. ``labels`` name the queries in the alignments."""
    is_scan = selection.is_scan
    target_rows = Rows(selection, hit_table(selection), _TARGET_COLUMNS)
    records = {"record": selection.raw.domains[selection.domain_rows]}
    domain_rows = Rows(selection, domain_table(selection) | records, _DOMAIN_COLUMNS)
    heading = f"for each {'model' if is_scan else 'sequence'}{' (and alignments)' if layout.alignments else ''}"

    def body(section: Section) -> Iterator[str]:
        targets = target_rows.of(section)
        domains = iter(domain_rows.of(section))
        query = labels[section.number]
        earlier = None if included_before is None else included_before[section.number]
        yield f"{_target_list(section, targets, layout, is_scan, earlier)}\n\nDomain annotation {heading}:\n"
        for target in targets:
            name = layout.label(*target[:2])
            own = list(itertools.islice(domains, target[-1]))
            yield _annotation(name, target[2], own, (name, query) if is_scan else (query, name), layout)
        if not targets:
            yield "\n   [No targets detected that satisfy reporting thresholds]\n"

    return ((section, body(section)) for section in sections(selection))


def _query(section: Section, provenance: Provenance) -> str:
    facts = {
        "Query:": f"{section.name}  [{provenance.program.length_label}={section.length}]",
        "Accession:": section.accession,
        "Description:": section.description,
    }
    return "".join(f"{label:12} {fact}\n" for label, fact in facts.items() if fact)


def _target_list(section: Section, targets: list[Row], layout: Layout, is_scan: bool, earlier: Set[str] | None) -> str:
    """``earlier`` holds the names that the round before included. A hit that joins them or leaves them is marked."""
    names = max(section.longest_accession_or_name if layout.accessions else section.longest_name, len("Sequence"))
    marks = [" " if earlier is None or row[3] == (row[0] in earlier) else "+" if row[3] else "-" for row in targets]
    lines = [
        f"{mark}{_TARGET_NUMBERS % row[4:]}  {pad_right(layout.label(*row[:2]), names)}  "
        f"{_fit(row[2], layout.width, names + 61)}\n"
        for mark, row in zip(marks, targets, strict=True)
    ]
    included = [row[3] for row in targets]
    if not all(included):
        lines.insert(included.index(False), "  ------ inclusion threshold ------\n")
    listing = "".join(lines) or "\n   [No hits detected that satisfy reporting thresholds]\n"
    sequences, kind = ("sequence", "Model") if is_scan else ("sequences", "Sequence")
    return _TARGET_HEADER.format(sequences=sequences, kind=kind, padding=" " * (names - len("Sequence"))) + listing


def _annotation(name: str, description: str, domains: list[Row], labels: tuple[str, str], layout: Layout) -> str:
    """``labels`` stand beside the profile and the sequence in the alignments."""
    table = [
        f">> {name}  {_fit(description, layout.width, byte_length(name) + 5)}\n",
        _DOMAIN_HEADER if domains else _NO_DOMAINS,
    ]
    alignments = ["\n  Alignments for each domain:\n" if layout.alignments else "\n"] if domains else []
    for number, (fields, included, c_evalue, i_evalue, nodes, length) in enumerate(domains, 1):
        domain = DomainRecord(*fields)
        table.append(
            f" {number:3} {'!' if included else '?'} {domain.score:6.1f} {domain.bias:5.1f} {c_evalue:9.2g} "
            f"{i_evalue:9.2g} {_span(domain.profile_from, domain.profile_to, nodes)} "
            f"{_span(domain.ali_from, domain.ali_to, length)} {_span(domain.env_from, domain.env_to, length)} "
            f"{domain.accuracy:4.2f}\n"
        )
        if layout.alignments:
            alignments.append(
                f"  == domain {number}  score: {domain.score:.1f} bits;  conditional E-value: {c_evalue:.2g}\n"
                f"{_alignment_blocks(domain, *labels, layout.width)}\n"
            )
    return "".join(table + alignments)


def _span(start: int, end: int, length: int) -> str:
    return f"{start:7} {end:7} {'[' if start == 1 else '.'}{']' if end == length else '.'}"


def _fit(description: str, width: int, used: int) -> str:
    return shortened(description, max(width - used, _SHORTEST_DESCRIPTION)) if width else description


def _summaries(selection: Selection, provenance: Provenance) -> Iterator[str]:
    raw = selection.raw
    thresholds = selection.thresholds
    limits = FilterOptions.from_parameters(provenance.run.parameters).in_force()
    stages = [("MSV", limits.F1), ("bias", limits.F1), ("Vit", limits.F2), ("Fwd", limits.F3)]
    Z_from = "as set by --Z on cmdline" if thresholds.Z else "actual number of targets"
    domZ_from = "as set by --domZ on cmdline" if thresholds.domZ else "number of targets reported over threshold"
    compared = selection.comparisons
    size = int(raw.profiles["length"].sum()) if selection.is_scan else raw.residues
    # All queries are searched at once, so each is given a share of the time in proportion to its length.
    seconds_per_unit = max(sum(provenance.run.seconds.values()), 1e-3) / max(selection.queries["length"].sum(), 1)
    for (length, *passed), domZ in zip(
        selection.queries[["length", *PASSED_COLUMNS]].tolist(), selection.domZ.tolist(), strict=True
    ):
        filters = "".join(
            f"{f'Passed {stage} filter:':28} {count:15}  ({count / max(compared, 1):.6g}); "
            f"expected {share * compared:.1f} ({share:.6g})\n"
            for (stage, share), count in zip(stages, passed, strict=True)
        )
        minutes, seconds = divmod(round(length * seconds_per_unit, 2), 60)
        yield (
            "\n\nInternal pipeline statistics summary:\n-------------------------------------\n"
            f"{(_SCAN_SIZES if selection.is_scan else _SEARCH_SIZES).format(1, length, compared, size)}{filters}"
            f"Initial search space (Z):    {selection.Z:15.0f}  [{Z_from}]\n"
            f"Domain search space  (domZ): {domZ:15.0f}  [{domZ_from}]\n"
            f"# CPU time: 0.00u 0.00s 00:00:00.00 Elapsed: {minutes // 60:02.0f}:{minutes % 60:02.0f}:{seconds:05.2f}\n"
            f"# Mc/sec: {size / seconds_per_unit / 1e6:.2f}\n"
        )


def _alignment_notes(selection: Selection, provenance: Provenance) -> list[str]:
    queries = selection.query_of_pair[selection.raw.pair_of_domain[selection.included_domain_rows()]]
    return [_alignment_note(count, provenance) for count in np.bincount(queries, minlength=len(selection.queries))]


def _alignment_note(rows: int, provenance: Provenance) -> str:
    if not (path := provenance.command.paths.get("alignment")):
        return ""
    if not rows:
        return "# No hits satisfy inclusion thresholds; no alignment saved\n"
    return f"# Alignment of {rows} hits satisfying inclusion thresholds saved to: {one_line(path)}\n"


def alignment_of(raw: RawHits, index: int, width: int) -> str:
    """Return the alignment of the domain in this row of ``raw.domains``, as the report shows it."""
    pair = raw.pairs[raw.pair_of_domain[index]]
    domain = DomainRecord(*raw.domains[index].item())
    return _alignment_blocks(domain, raw.profiles["name"][pair["profile"]], pair["name"], width)


def _alignment_blocks(domain: DomainRecord, profile: str, target: str, width: int) -> str:
    """Lay an alignment out in blocks that fit the width. A width of 0 gives one block."""
    *annotations, consensus, matches, residues, posteriors = domain.lines.split("\0")
    tags = [tag for tag, flag in ANNOTATIONS.items() if domain.annotations & flag]
    tagged = sorted(zip(tags, annotations, strict=True), key=lambda line: line[0] != "CS")
    names = max(byte_length(profile), byte_length(target))
    digits = len(str(max(domain.profile_to, domain.ali_to)))
    profile = pad_left(profile, names)
    target = pad_left(target, names)
    margin = " " * (names + digits + 4)
    step = max(width - names - 2 * digits - 5, _FEWEST_COLUMNS) if width else len(consensus)
    node = domain.profile_from
    position = domain.ali_from
    parts = []
    for start in range(0, len(consensus), step):
        part = slice(start, start + step)
        above = consensus[part]
        below = residues[part]
        next_node = node + len(above) - above.count(".")
        next_position = position + len(below) - below.count("-")
        first, last = (position, str(next_position - 1).ljust(digits)) if next_position > position else ("-", "-")
        parts.append(
            "".join([f"{margin}{line[part]} {tag}\n" for tag, line in tagged])
            + f"  {profile} {node:>{digits}} {above} {next_node - 1:<{digits}}\n{margin}{matches[part]}\n"
            f"  {target} {first:>{digits}} {below} {last:>{digits}}\n{margin}{posteriors[part]} PP\n"
        )
        node = next_node
        position = next_position
    return "\n".join(parts)
