"""The report that hmmsearch prints."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from gpubio.hmmsearch.candidates import STAGES
from gpubio.hmmsearch.records import DomainRecord
from gpubio.hmmsearch.reports import alignments
from gpubio.hmmsearch.reports.banner import FILTER_DEFAULTS, Layout, banner
from gpubio.hmmsearch.reports.sections import Origin, Rows, Section, one_line, sections
from gpubio.hmmsearch.reports.text import left, shortened, size
from gpubio.hmmsearch.selection import Selection

Row = tuple[Any, ...]

_SHORTEST_DESCRIPTION = 32
_TARGET_COLUMNS = """target description included target_length evalue score bias best_domain_evalue best_domain_score
    best_domain_bias expected_domains reported_domains"""
_TARGET_NUMBERS = "  %9.2g %6.1f %5.1f  %9.2g %6.1f %5.1f  %5.1f %2d"
_TARGET_HEADER = """Scores for complete sequences (score includes all domains):
   --- full sequence ---   --- best 1 domain ---    -#dom-
    E-value  score  bias    E-value  score  bias    exp  N  Sequence{0} Description
    ------- ------ -----    ------- ------ -----   ---- --  --------{0} -----------
"""
_DOMAIN_HEADER = """\
   #    score  bias  c-Evalue  i-Evalue hmmfrom  hmm to    alifrom  ali to    envfrom  env to     acc
 ---   ------ ----- --------- --------- ------- -------    ------- -------    ------- -------    ----
"""
_NO_DOMAINS = "   [No individual domains that satisfy reporting thresholds (although complete target did)]\n\n"


def report(selection: Selection, origin: Origin, layout: Layout) -> Iterator[str]:
    found = selection.candidates
    target_rows = Rows(selection, selection.hit_columns(), _TARGET_COLUMNS)
    domain_columns = selection.domain_columns() | {"record": found.domains[selection.domain_rows]}
    domain_rows = Rows(selection, domain_columns, "record included c_evalue i_evalue")
    yield banner(origin, selection.thresholds, layout)
    endings = zip(_summaries(selection, origin), _alignment_notes(selection, origin), strict=True)
    for section, ending in zip(sections(selection), endings, strict=True):
        targets = target_rows.of(section)
        domains = iter(domain_rows.of(section))
        yield _query(section) + _target_list(section, targets, layout.width)
        yield f"\n\nDomain annotation for each sequence{' (and alignments)' if layout.alignments else ''}:\n"
        for target in targets:
            yield _annotation(section, target, list(itertools.islice(domains, target[-1])), layout)
        if not targets:
            yield "\n   [No targets detected that satisfy reporting thresholds]\n"
        yield from ending
    yield "[ok]\n"


def _query(section: Section) -> str:
    facts = {"Query:": f"{section.name}  [M={section.length}]"}
    facts |= {"Accession:": section.accession, "Description:": section.description}
    return "".join(f"{label:12} {fact}\n" for label, fact in facts.items() if fact)


def _target_list(section: Section, targets: list[Row], width: int) -> str:
    names = max(section.longest_name, len("Sequence"))
    lines = [
        f"{_TARGET_NUMBERS % row[4:]}  {left(row[0], names)}  {_fit(row[1], width, names + 61)}\n" for row in targets
    ]
    if (included := [row[2] for row in targets]).count(False):
        lines.insert(included.index(False), "  ------ inclusion threshold ------\n")
    listing = "".join(lines) or "\n   [No hits detected that satisfy reporting thresholds]\n"
    return _TARGET_HEADER.format(" " * (names - len("Sequence"))) + listing


def _annotation(section: Section, target: Row, domains: list[Row], layout: Layout) -> str:
    name, description, _, length = target[:4]
    profile = section.accession if layout.accessions and section.accession else section.name
    table = [
        f">> {name}  {_fit(description, layout.width, size(name) + 5)}\n",
        _DOMAIN_HEADER if domains else _NO_DOMAINS,
    ]
    shown = ["\n  Alignments for each domain:\n" if layout.alignments else "\n"] if domains else []
    for number, (fields, included, c_evalue, i_evalue) in enumerate(domains, 1):
        domain = DomainRecord(*fields)
        table.append(
            f" {number:3} {'!' if included else '?'} {domain.score:6.1f} {domain.bias:5.1f} {c_evalue:9.2g} "
            f"{i_evalue:9.2g} {_span(domain.profile_from, domain.profile_to, section.length)} "
            f"{_span(domain.ali_from, domain.ali_to, length)} {_span(domain.env_from, domain.env_to, length)} "
            f"{domain.accuracy:4.2f}\n"
        )
        if layout.alignments:
            shown.append(
                f"  == domain {number}  score: {domain.score:.1f} bits;  conditional E-value: {c_evalue:.2g}\n"
                f"{alignments.blocks(domain, profile, name, layout.width)}\n"
            )
    return "".join(table + shown)


def _span(start: int, end: int, length: int) -> str:
    return f"{start:7} {end:7} {'[' if start == 1 else '.'}{']' if end == length else '.'}"


def _fit(description: str, width: int, used: int) -> str:
    return shortened(description, max(width - used, _SHORTEST_DESCRIPTION)) if width else description


def _summaries(selection: Selection, origin: Origin) -> Iterator[str]:
    found = selection.candidates
    parameters = origin.run.parameters
    thresholds = selection.thresholds
    F1, F2, F3 = (min(parameters[name], 1) if parameters["filters"] else 1 for name in FILTER_DEFAULTS)
    stages = [("MSV", F1), ("bias", F1), ("Vit", F2), ("Fwd", F3)]
    Z_from = "as set by --Z on cmdline" if thresholds.Z else "actual number of targets"
    domZ_from = "as set by --domZ on cmdline" if thresholds.domZ else "number of targets reported over threshold"
    # All profiles are searched at once, so each is given a share of the time in proportion to its length.
    seconds_per_node = max(sum(origin.run.seconds.values()), 1e-3) / found.profiles["length"].sum()
    for (nodes, *passed), domZ in zip(
        found.profiles[["length", *STAGES]].tolist(), selection.domZ.tolist(), strict=True
    ):
        filters = "".join(
            f"{f'Passed {stage} filter:':28} {count:15}  ({count / max(found.targets, 1):.6g}); "
            f"expected {share * found.targets:.1f} ({share:.6g})\n"
            for (stage, share), count in zip(stages, passed, strict=True)
        )
        minutes, seconds = divmod(round(nodes * seconds_per_node, 2), 60)
        yield (
            "\n\nInternal pipeline statistics summary:\n-------------------------------------\n"
            f"Query model(s):              {1:15}  ({nodes} nodes)\n"
            f"Target sequences:            {found.targets:15}  ({found.residues} residues searched)\n{filters}"
            f"Initial search space (Z):    {selection.Z:15.0f}  [{Z_from}]\n"
            f"Domain search space  (domZ): {domZ:15.0f}  [{domZ_from}]\n"
            f"# CPU time: 0.00u 0.00s 00:00:00.00 Elapsed: {minutes // 60:02.0f}:{minutes % 60:02.0f}:{seconds:05.2f}\n"
            f"# Mc/sec: {found.residues / seconds_per_node / 1e6:.2f}\n//\n"
        )


def _alignment_notes(selection: Selection, origin: Origin) -> list[str]:
    found = selection.candidates
    path = origin.flags.get("alignment")
    if not path:
        return [""] * len(found.profiles)
    profiles = found.pairs["profile"][found.pair_of_domain[selection.included_domain_rows()]]
    return [
        f"# Alignment of {count} hits satisfying inclusion thresholds saved to: {one_line(path)}\n"
        if count
        else "# No hits satisfy inclusion thresholds; no alignment saved\n"
        for count in np.bincount(profiles, minlength=len(found.profiles)).tolist()
    ]
