"""hmmsearch's tables of targets (--tblout) and of domains (--domtblout)."""

import os
import time
from collections.abc import Iterator

from gpubio.hmmsearch.method.selection import Selection
from gpubio.hmmsearch.writing.sections import (
    HMMER_RELEASE,
    Provenance,
    Rows,
    Section,
    byte_length,
    one_line,
    pad_right,
    sections,
)

_NAME_WIDTH = 20
_ACCESSION_WIDTH = 10

_TARGET_COLUMNS = (
    *(
        "target",
        "description",
        "evalue",
        "score",
        "bias",
        "best_domain_evalue",
    ),
    *(
        "best_domain_score",
        "best_domain_bias",
        "expected_domains",
        "regions",
        "clustered_regions",
        "overlaps",
    ),
    *(
        "envelopes",
        "domains",
        "reported_domains",
        "included_domains",
    ),
)
_TARGET_NUMBERS = "%9.2g %6.1f %5.1f %9.2g %6.1f %5.1f %5.1f %3d %3d %3d %3d %3d %3d %3d"
_TARGET_HEADER = (
    "--- full sequence ---- --- best 1 domain ---- --- domain number estimation ----",
    "  E-value  score  bias   E-value  score  bias   exp reg clu  ov env dom rep inc",
    "--------- ------ ----- --------- ------ -----   --- --- --- --- --- --- --- ---",
)
_DOMAIN_COLUMNS = (
    *(
        "target",
        "description",
        "target_length",
        "target_evalue",
        "target_score",
        "target_bias",
    ),
    *(
        "domain",
        "of",
        "c_evalue",
        "i_evalue",
        "score",
        "bias",
    ),
    *(
        "profile_from",
        "profile_to",
        "ali_from",
        "ali_to",
        "env_from",
        "env_to",
    ),
    *("accuracy",),
)
_DOMAIN_NUMBERS = "%9.2g %6.1f %5.1f %3d %3d %9.2g %9.2g %6.1f %5.1f %5d %5d %5d %5d %5d %5d %4.2f"
_DOMAIN_HEADER = (
    " --- full sequence --- -------------- this domain -------------   hmm coord   ali coord   env coord",
    "  E-value  score  bias   #  of  c-Evalue  i-Evalue  score  bias  from    to  from    to  from    to  acc",
    "--------- ------ ----- --- --- --------- --------- ------ ----- ----- ----- ----- ----- ----- ----- ----",
)


def tblout(selection: Selection, provenance: Provenance) -> Iterator[str]:
    rows = Rows(selection, selection.hit_columns(), _TARGET_COLUMNS)
    for section in sections(selection):
        if section.number == 0:
            yield _header(section, _TARGET_HEADER, with_lengths=False)
        width = _widths(section)[0]
        query = _query(section)
        yield "".join(
            f"{pad_right(row[0], width)} -          {query} {_TARGET_NUMBERS % row[2:]} {row[1] or '-'}\n"
            for row in rows.of(section)
        )
    yield _closing(provenance)


def domtblout(selection: Selection, provenance: Provenance) -> Iterator[str]:
    rows = Rows(selection, selection.domain_columns(), _DOMAIN_COLUMNS)
    for section in sections(selection):
        if section.number == 0:
            yield _header(section, _DOMAIN_HEADER, with_lengths=True)
        width = _widths(section)[0]
        query = f"{_query(section)} {section.length:5}"
        yield "".join(
            f"{pad_right(row[0], width)} -          {row[2]:5} {query} {_DOMAIN_NUMBERS % row[3:]} {row[1] or '-'}\n"
            for row in rows.of(section)
        )
    yield _closing(provenance)


def _widths(section: Section) -> tuple[int, int, int]:
    """Return the widths of the columns for the target's name, the profile's name and its accession."""
    return (
        max(section.longest_name, _NAME_WIDTH),
        max(byte_length(section.name), _NAME_WIDTH),
        max(byte_length(section.accession), _ACCESSION_WIDTH),
    )


def _query(section: Section) -> str:
    return f"{pad_right(section.name, _NAME_WIDTH)} {pad_right(section.accession or '-', _ACCESSION_WIDTH)}"


def _header(first: Section, lines: tuple[str, str, str], *, with_lengths: bool) -> str:
    target, query, accession = _widths(first)
    groups, labels, rules = lines
    tlen, qlen, rule = ("  tlen", "  qlen", " -----") if with_lengths else ("", "", "")
    names = f"{' target name':{target - 1}} accession {tlen} {'query name':{query}} {'accession':{accession}}{qlen}"
    dashes = f"{'-' * 19:>{target - 1}} {'-' * 10}{rule} {'-' * 20:>{query}} {'-' * 10:>{accession}}{rule}"
    return f"#{' ' * len(names)} {groups}\n#{names} {labels} description of target\n#{dashes} {rules} {'-' * 21}\n"


def _closing(provenance: Provenance) -> str:
    try:
        folder = os.getcwd()  # noqa: PTH109
    except OSError:
        folder = "[unknown]"
    facts = {
        "Program:": "hmmsearch",
        "Version:": f"{HMMER_RELEASE}, as reproduced by gpubio {provenance.run.gpubio_version}",
        "Pipeline mode:": "SEARCH",
        "Query file:": provenance.input_path("profiles"),
        "Target file:": provenance.input_path("targets"),
        "Option settings:": provenance.command.text,
        "Current dir:": folder,
        "Date:": time.ctime(),
    }
    return "#\n" + "".join(f"# {label:16} {one_line(fact)}\n" for label, fact in facts.items()) + "# [ok]\n"
