"""The report that hmmsearch prints."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from gpubio.hmmsearch.data.hits import ANNOTATIONS, STAGES, Candidates, DomainRecord
from gpubio.hmmsearch.method.selection import Selection
from gpubio.hmmsearch.options import CUTOFFS, Thresholds
from gpubio.hmmsearch.writing.sections import (
    HMMER_RELEASE,
    Origin,
    Rows,
    Section,
    left,
    one_line,
    right,
    sections,
    shortened,
    size,
)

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


class Layout(NamedTuple):
    alignments: bool
    width: int
    """0 is unlimited."""
    accessions: bool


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
                f"{blocks(domain, profile, name, layout.width)}\n"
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


DEFAULT_WIDTH = 120
FILTER_DEFAULTS = {"F1": 0.02, "F2": 1e-3, "F3": 1e-5}
_DEFAULT_SEED = 42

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


def banner(origin: Origin, thresholds: Thresholds, layout: Layout) -> str:
    # Parsers take the program and its version from the first two lines.
    return (
        "# hmmsearch :: search profile(s) against a sequence database\n"
        f"# HMMER {HMMER_RELEASE}; http://hmmer.org/\n"
        f"# Made by gpubio {origin.run.gpubio_version}, not by HMMER's own program.\n"
        "# The filters are gpubio's; HMMER's library defined the domains, through pyhmmer.\n"
        f"{_RULE}{''.join(_settings(origin, thresholds, layout))}{_RULE}\n"
    )


def _settings(origin: Origin, thresholds: Thresholds, layout: Layout) -> list[str]:
    flags = origin.flags
    parameters = origin.run.parameters
    given = thresholds.given()
    lines: list[str] = []

    def add(label: str, value: object, wanted: object = True, width: int = 32) -> None:
        if wanted:
            lines.append(f"# {label + ':':{width}} {one_line(str(value))}\n")

    add("query HMM file", origin.path("profiles"))
    add("target sequence database", origin.path("targets"))
    for name, label in _OUTPUTS.items():
        add(label, flags.get(name), flags.get(name))
    add("prefer accessions over names", "yes", layout.accessions)
    add("show alignments in output", "no", not layout.alignments)
    add("max ASCII text line length", layout.width or "unlimited", layout.width != DEFAULT_WIDTH)
    for prefix, label in _THRESHOLDS.items():
        add(label, f"E-value <= {given.get(prefix + 'E', 0):g}", prefix + "E" in given)
        add(label, f"score >= {given.get(prefix + 'T', 0):g}", prefix + "T" in given)
    add("model-specific thresholding", f"{CUTOFFS.get(str(thresholds.cutoffs))} cutoffs", thresholds.cutoffs)
    add("Max sensitivity mode", "on [all heuristic filters off]", not parameters["filters"])
    if parameters["filters"]:
        for (name, default), stage in zip(FILTER_DEFAULTS.items(), ("MSV", "Vit", "Fwd"), strict=True):
            add(f"{stage} filter P threshold", f"<= {parameters[name]:g}", parameters[name] != default, width=29)
        add("biased composition HMM filter", "off", not parameters["bias_filter"])
    add("null2 bias corrections", "off", not parameters["null2"])
    add("sequence search space set to", f"{thresholds.Z or 0:.0f}", thresholds.Z)
    add("domain search space set to", f"{thresholds.domZ or 0:.0f}", thresholds.domZ)
    add("random number seed", "one-time arbitrary", origin.run.seed == 0)
    add("random number seed set to", origin.run.seed, origin.run.seed != _DEFAULT_SEED)
    add("number of worker threads", flags.get("cpu"), flags.get("cpu") is not None)
    return lines


_FEWEST_COLUMNS = 40


def of_domain(found: Candidates, index: int, width: int) -> str:
    pair = found.pairs[found.pair_of_domain[index]]
    domain = DomainRecord(*found.domains[index].item())
    return blocks(domain, found.profiles["name"][pair["profile"]], pair["name"], width)


def blocks(domain: DomainRecord, profile: str, target: str, width: int) -> str:
    """A ``width`` of 0 is unlimited."""
    *annotations, consensus, matches, residues, posteriors = domain.lines.split("\0")
    tags = [tag for tag, flag in ANNOTATIONS.items() if domain.annotations & flag]
    tagged = sorted(zip(tags, annotations, strict=True), key=lambda line: line[0] != "CS")
    names = max(size(profile), size(target))
    digits = len(str(max(domain.profile_to, domain.ali_to)))
    profile = right(profile, names)
    target = right(target, names)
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
