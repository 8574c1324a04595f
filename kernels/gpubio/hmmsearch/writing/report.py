"""HMMER's main report: a banner, and for each query its hits, domains, alignments and statistics."""

import itertools
from collections.abc import Iterator, Sequence, Set

import numpy as np

from gpubio.hmmsearch.data.hits import PASSED_COLUMNS, RawHits
from gpubio.hmmsearch.method.rounds import Rounds
from gpubio.hmmsearch.method.selection import Columns, Selection
from gpubio.hmmsearch.options import FilterOptions
from gpubio.hmmsearch.writing import blocks
from gpubio.hmmsearch.writing.banner import banner
from gpubio.hmmsearch.writing.printf import formatted
from gpubio.hmmsearch.writing.sections import (
    Layout,
    Lines,
    Provenance,
    Section,
    byte_lengths,
    domain_table,
    for_each_row,
    hit_table,
    one_line,
    sections,
)

_SHORTEST_DESCRIPTION = 32
_BRACKETS = np.array(["..", ".]", "[.", "[]"], object)
_TARGET_COLUMNS = (
    *("evalue", "score", "bias", "best_domain_evalue", "best_domain_score", "best_domain_bias"),
    *("expected_domains", "reported_domains"),
)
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
    """Yield, for each query, its list of hits and their domains. ``labels`` name the queries in the alignments.

    Each must be read to its end before the next is taken.
    """
    is_scan = selection.is_scan
    parts = sections(selection)
    hits = hit_table(selection)
    names = _hit_names(hits, layout)
    widths = [
        max(part.longest_accession_or_name if layout.accessions else part.longest_name, len("Sequence"))
        for part in parts
    ]
    listing = Lines(selection, hits, _hit_lines(hits, names, for_each_row(hits, widths), layout, included_before))
    titles = formatted(">> %s  %.*s\n", names, _room(layout, byte_lengths(names) + 5), hits["hit_description"])
    domains = domain_table(selection)
    rows = _domain_lines(domains)
    shown = _alignments(selection, domains, for_each_row(domains, labels, object), layout)
    heading = f"for each {'model' if is_scan else 'sequence'}{' (and alignments)' if layout.alignments else ''}"

    def annotation(count: int) -> str:
        if not count:
            return next(titles) + _NO_DOMAINS
        table = "".join([next(titles), _DOMAIN_HEADER, *itertools.islice(rows, count), "\n"])
        if not layout.alignments:
            return table
        return "".join([table, "  Alignments for each domain:\n", *itertools.islice(shown, count)])

    def body(section: Section) -> Iterator[str]:
        own = listing.rows(section)
        yield _target_list(listing.of(section), hits["included"][own].tolist(), widths[section.number], is_scan)
        yield f"\n\nDomain annotation {heading}:\n"
        yield from map(annotation, hits["reported_domains"][own].tolist())
        if own.start == own.stop:
            yield "\n   [No targets detected that satisfy reporting thresholds]\n"

    return ((section, body(section)) for section in parts)


def _query(section: Section, provenance: Provenance) -> str:
    facts = {
        "Query:": f"{section.name}  [{provenance.program.length_label}={section.length}]",
        "Accession:": section.accession,
        "Description:": section.description,
    }
    return "".join(f"{label:12} {fact}\n" for label, fact in facts.items() if fact)


def _hit_names(table: Columns, layout: Layout) -> np.ndarray:
    return np.where(layout.accessions & table["hit_accession"].astype(bool), table["hit_accession"], table["hit"])


def _room(layout: Layout, used: np.ndarray) -> np.ndarray | int:
    """Return the bytes that are left for a description, or -1 for any number."""
    return np.maximum(layout.width - used, _SHORTEST_DESCRIPTION) if layout.width else -1


def _hit_lines(
    hits: Columns, names: np.ndarray, widths: np.ndarray, layout: Layout, included_before: Sequence[Set[str]] | None
) -> Iterator[str]:
    """``included_before`` has the names that the round before included. A hit that joins or leaves them is marked."""
    changes = np.zeros(len(names), int)
    if included_before is not None:
        earlier = [name in included_before[query] for name, query in zip(hits["hit"], hits["query_index"], strict=True)]
        changes = hits["included"] - np.array(earlier, int)
    marks = np.array([" ", "+", "-"], object)[changes]
    about = widths, names, _room(layout, widths + 61), hits["hit_description"]
    return formatted(f"%s{_TARGET_NUMBERS}  %-*s  %.*s\n", marks, *(hits[name] for name in _TARGET_COLUMNS), *about)


def _target_list(lines: list[str], included: list[bool], width: int, is_scan: bool) -> str:
    if not all(included):
        lines.insert(included.index(False), "  ------ inclusion threshold ------\n")
    listing = "".join(lines) or "\n   [No hits detected that satisfy reporting thresholds]\n"
    sequences, kind = ("sequence", "Model") if is_scan else ("sequences", "Sequence")
    return _TARGET_HEADER.format(sequences=sequences, kind=kind, padding=" " * (width - len("Sequence"))) + listing


def _domain_lines(domains: Columns) -> Iterator[str]:
    columns = [domains["domain"], np.array(["?", "!"], object)[domains["included"].astype(int)]]
    columns += [domains[name] for name in ("score", "bias", "c_evalue", "i_evalue")]
    for span, whole in (("profile", "profile"), ("ali", "target"), ("env", "target")):
        start = domains[f"{span}_from"]
        end = domains[f"{span}_to"]
        columns += [start, end, _BRACKETS[2 * (start == 1) + (end == domains[f"{whole}_length"])]]
    return formatted(f" %3d %s %6.1f %5.1f %9.2g %9.2g{' %7d %7d %s' * 3} %4.2f\n", *columns, domains["accuracy"])


def _alignments(selection: Selection, domains: Columns, queries: np.ndarray, layout: Layout) -> Iterator[str]:
    names = queries, _hit_names(domains, layout)
    profiles, targets = names[::-1] if selection.is_scan else names
    title = "  == domain %d  score: %.1f bits;  conditional E-value: %.2g\n"
    titles = formatted(title, domains["domain"], domains["score"], domains["c_evalue"])
    laid_out = blocks.alignments(selection.raw.domains, selection.domain_rows, profiles, targets, layout.width)
    return map("{}{}\n".format, titles, laid_out)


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
    profile, target = (np.array([name], object) for name in (raw.profiles["name"][pair["profile"]], pair["name"]))
    return next(blocks.alignments(raw.domains, np.array([index]), profile, target, width))
