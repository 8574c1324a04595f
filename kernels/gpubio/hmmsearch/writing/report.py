"""hmmsearch's main report: a banner, and for each profile its targets, domains, alignments and statistics."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from gpubio.hmmsearch.data.hits import ANNOTATIONS, PASSED_COLUMNS, DomainRecord, RawHits
from gpubio.hmmsearch.method.selection import Selection
from gpubio.hmmsearch.options import CUTOFF_TAGS, DomainOptions, FilterOptions, Thresholds
from gpubio.hmmsearch.writing.sections import (
    HMMER_RELEASE,
    Provenance,
    Rows,
    Section,
    byte_length,
    one_line,
    pad_left,
    pad_right,
    sections,
    shortened,
)

Row = tuple[Any, ...]

DEFAULT_WIDTH = 120

_RULE = "#" + " -" * 36 + "\n"
_OUTPUTS = {
    "report": "output directed to file",
    "alignment": "MSA of all hits saved to file",
    "tblout": "per-seq hits tabular output",
    "domtblout": "per-dom hits tabular output",
}
_THRESHOLDS = {
    "": "sequence reporting threshold",
    "dom": "domain reporting threshold",
    "inc": "sequence inclusion threshold",
    "incdom": "domain inclusion threshold",
}
_FEWEST_COLUMNS = 40
_SHORTEST_DESCRIPTION = 32
_TARGET_COLUMNS = (
    *(
        "target",
        "description",
        "included",
        "target_length",
        "evalue",
        "score",
    ),
    *(
        "bias",
        "best_domain_evalue",
        "best_domain_score",
        "best_domain_bias",
        "expected_domains",
        "reported_domains",
    ),
)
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


class Layout(NamedTuple):
    alignments: bool
    width: int
    """The width of a line, or 0 for no limit."""
    accessions: bool


def main_report(selection: Selection, provenance: Provenance, layout: Layout) -> Iterator[str]:
    raw = selection.raw
    target_rows = Rows(selection, selection.hit_columns(), _TARGET_COLUMNS)
    domain_columns = selection.domain_columns() | {"record": raw.domains[selection.domain_rows]}
    domain_rows = Rows(selection, domain_columns, ("record", "included", "c_evalue", "i_evalue"))
    yield _banner(provenance, selection.thresholds, layout)
    endings = zip(_summaries(selection, provenance), _alignment_notes(selection, provenance), strict=True)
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
    facts = {
        "Query:": f"{section.name}  [M={section.length}]",
        "Accession:": section.accession,
        "Description:": section.description,
    }
    return "".join(f"{label:12} {fact}\n" for label, fact in facts.items() if fact)


def _target_list(section: Section, targets: list[Row], width: int) -> str:
    names = max(section.longest_name, len("Sequence"))
    lines = [
        f"{_TARGET_NUMBERS % row[4:]}  {pad_right(row[0], names)}  {_fit(row[1], width, names + 61)}\n"
        for row in targets
    ]
    included = [row[2] for row in targets]
    if not all(included):
        lines.insert(included.index(False), "  ------ inclusion threshold ------\n")
    listing = "".join(lines) or "\n   [No hits detected that satisfy reporting thresholds]\n"
    return _TARGET_HEADER.format(" " * (names - len("Sequence"))) + listing


def _annotation(section: Section, target: Row, domains: list[Row], layout: Layout) -> str:
    name, description, _, length = target[:4]
    profile = section.accession if layout.accessions and section.accession else section.name
    table = [
        f">> {name}  {_fit(description, layout.width, byte_length(name) + 5)}\n",
        _DOMAIN_HEADER if domains else _NO_DOMAINS,
    ]
    alignments = ["\n  Alignments for each domain:\n" if layout.alignments else "\n"] if domains else []
    for number, (fields, included, c_evalue, i_evalue) in enumerate(domains, 1):
        domain = DomainRecord(*fields)
        table.append(
            f" {number:3} {'!' if included else '?'} {domain.score:6.1f} {domain.bias:5.1f} {c_evalue:9.2g} "
            f"{i_evalue:9.2g} {_span(domain.profile_from, domain.profile_to, section.length)} "
            f"{_span(domain.ali_from, domain.ali_to, length)} {_span(domain.env_from, domain.env_to, length)} "
            f"{domain.accuracy:4.2f}\n"
        )
        if layout.alignments:
            alignments.append(
                f"  == domain {number}  score: {domain.score:.1f} bits;  conditional E-value: {c_evalue:.2g}\n"
                f"{_alignment_blocks(domain, profile, name, layout.width)}\n"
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
    # All profiles are searched at once, so each is given a share of the time in proportion to its length.
    seconds_per_node = max(sum(provenance.run.seconds.values()), 1e-3) / raw.profiles["length"].sum()
    for (nodes, *passed), domZ in zip(
        raw.profiles[["length", *PASSED_COLUMNS]].tolist(), selection.domZ.tolist(), strict=True
    ):
        filters = "".join(
            f"{f'Passed {stage} filter:':28} {count:15}  ({count / max(raw.targets, 1):.6g}); "
            f"expected {share * raw.targets:.1f} ({share:.6g})\n"
            for (stage, share), count in zip(stages, passed, strict=True)
        )
        minutes, seconds = divmod(round(nodes * seconds_per_node, 2), 60)
        yield (
            "\n\nInternal pipeline statistics summary:\n-------------------------------------\n"
            f"Query model(s):              {1:15}  ({nodes} nodes)\n"
            f"Target sequences:            {raw.targets:15}  ({raw.residues} residues searched)\n{filters}"
            f"Initial search space (Z):    {selection.Z:15.0f}  [{Z_from}]\n"
            f"Domain search space  (domZ): {domZ:15.0f}  [{domZ_from}]\n"
            f"# CPU time: 0.00u 0.00s 00:00:00.00 Elapsed: {minutes // 60:02.0f}:{minutes % 60:02.0f}:{seconds:05.2f}\n"
            f"# Mc/sec: {raw.residues / seconds_per_node / 1e6:.2f}\n//\n"
        )


def _alignment_notes(selection: Selection, provenance: Provenance) -> list[str]:
    raw = selection.raw
    path = provenance.command.paths.get("alignment")
    if not path:
        return [""] * len(raw.profiles)
    profiles = raw.pairs["profile"][raw.pair_of_domain[selection.included_domain_rows()]]
    return [
        f"# Alignment of {count} hits satisfying inclusion thresholds saved to: {one_line(path)}\n"
        if count
        else "# No hits satisfy inclusion thresholds; no alignment saved\n"
        for count in np.bincount(profiles, minlength=len(raw.profiles)).tolist()
    ]


def _banner(provenance: Provenance, thresholds: Thresholds, layout: Layout) -> str:
    # Parsers take the program and its version from the first two lines.
    return (
        "# hmmsearch :: search profile(s) against a sequence database\n"
        f"# HMMER {HMMER_RELEASE}; http://hmmer.org/\n"
        f"# Made by gpubio {provenance.run.gpubio_version}, not by HMMER's own program.\n"
        "# The filters are gpubio's; HMMER's library defined the domains, through pyhmmer.\n"
        f"{_RULE}{''.join(_settings(provenance, thresholds, layout))}{_RULE}\n"
    )


def _settings(provenance: Provenance, thresholds: Thresholds, layout: Layout) -> list[str]:
    """Return a line for each input and output, and for each setting that differs from its default."""
    command = provenance.command
    filters = FilterOptions.from_parameters(provenance.run.parameters)
    given = thresholds.given()
    lines: list[str] = []

    def add(label: str, value: object, wanted: object = True, width: int = 32) -> None:
        if wanted:
            lines.append(f"# {label + ':':{width}} {one_line(str(value))}\n")

    add("query HMM file", provenance.input_path("profiles"))
    add("target sequence database", provenance.input_path("targets"))
    for name, label in _OUTPUTS.items():
        add(label, command.paths.get(name), name in command.paths)
    add("prefer accessions over names", "yes", layout.accessions)
    add("show alignments in output", "no", not layout.alignments)
    add("max ASCII text line length", layout.width or "unlimited", layout.width != DEFAULT_WIDTH)
    for prefix, label in _THRESHOLDS.items():
        add(label, f"E-value <= {given.get(prefix + 'E', 0):g}", prefix + "E" in given)
        add(label, f"score >= {given.get(prefix + 'T', 0):g}", prefix + "T" in given)
    add("model-specific thresholding", f"{CUTOFF_TAGS.get(str(thresholds.cutoffs))} cutoffs", thresholds.cutoffs)
    add("Max sensitivity mode", "on [all heuristic filters off]", not filters.filters)
    if filters.filters:
        for name, stage in {"F1": "MSV", "F2": "Vit", "F3": "Fwd"}.items():
            limit = getattr(filters, name)
            add(f"{stage} filter P threshold", f"<= {limit:g}", limit != getattr(FilterOptions, name), width=29)
        add("biased composition HMM filter", "off", not filters.bias_filter)
    add("null2 bias corrections", "off", not provenance.run.parameters["null2"])
    add("sequence search space set to", f"{thresholds.Z or 0:.0f}", thresholds.Z)
    add("domain search space set to", f"{thresholds.domZ or 0:.0f}", thresholds.domZ)
    add("random number seed", "one-time arbitrary", provenance.run.seed == 0)
    add("random number seed set to", provenance.run.seed, provenance.run.seed != DomainOptions.seed)
    add("number of worker threads", command.cpu, command.cpu is not None)
    return lines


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
