"""HMMER's tables of hits (--tblout), of domains (--domtblout), and of both in Pfam's layout (--pfamtblout)."""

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
    domain_table,
    hit_table,
    one_line,
    pad_right,
    sections,
)

_NAME_WIDTH = 20
_ACCESSION_WIDTH = 10
_DESCRIPTION_RULE = "-" * 21

_LABELS = ("hit", "hit_accession", "hit_description")
_TARGET_COLUMNS = (
    *(*_LABELS, "evalue", "score", "bias", "best_domain_evalue", "best_domain_score", "best_domain_bias"),
    *("expected_domains", "regions", "clustered_regions", "overlaps", "envelopes"),
    *("domains", "reported_domains", "included_domains"),
)
_TARGET_NUMBERS = "%9.2g %6.1f %5.1f %9.2g %6.1f %5.1f %5.1f %3d %3d %3d %3d %3d %3d %3d"
_TARGET_HEADER = (
    "--- full sequence ---- --- best 1 domain ---- --- domain number estimation ----",
    "  E-value  score  bias   E-value  score  bias   exp reg clu  ov env dom rep inc",
    "--------- ------ ----- --------- ------ -----   --- --- --- --- --- --- --- ---",
)
_DOMAIN_COLUMNS = (
    *(*_LABELS, "hit_length", "target_evalue", "target_score", "target_bias"),
    *("domain", "of", "c_evalue", "i_evalue", "score", "bias"),
    *("profile_from", "profile_to", "ali_from", "ali_to", "env_from", "env_to", "accuracy"),
)
_DOMAIN_NUMBERS = "%9.2g %6.1f %5.1f %3d %3d %9.2g %9.2g %6.1f %5.1f %5d %5d %5d %5d %5d %5d %4.2f"
_DOMAIN_HEADER = (
    " --- full sequence --- -------------- this domain -------------   hmm coord   ali coord   env coord",
    "  E-value  score  bias   #  of  c-Evalue  i-Evalue  score  bias  from    to  from    to  from    to  acc",
    "--------- ------ ----- --- --- --------- --------- ------ ----- ----- ----- ----- ----- ----- ----- ----",
)
_PFAM_TARGET_COLUMNS = ("hit", "hit_description", "score", "evalue", "domains", "expected_domains", "bias")
_PFAM_TARGET_NUMBERS = "%6.1f %9.2g %3d %5.1f %5.1f"
_PFAM_TARGET_HEADER = """\
# Sequence scores
# ---------------
#
# name{0}                  bits   E-value   n   exp  bias    description
# {0}------------------- ------ --------- --- ----- -----    ---------------------
"""
_PFAM_DOMAIN_COLUMNS = (
    *("hit", "hit_description", "score", "i_evalue", "domain", "bias"),
    *("env_from", "env_to", "ali_from", "ali_to", "profile_from", "profile_to"),
)
_PFAM_DOMAIN_NUMBERS = "%6.1f %9.2g %5d %5.1f %6d %6d %6d %6d %6d %6d "
_PFAM_DOMAIN_HEADER = """
# Domain scores
# -------------
#
#  name{0}                 bits   E-value   hit  bias env-st env-en ali-st ali-en hmm-st hmm-en     description
# {0}------------------- ------ --------- ----- ----- ------ ------ ------ ------ ------ ------      {1}
"""


def tblout(selection: Selection, provenance: Provenance) -> Iterator[str]:
    rows = Rows(selection, hit_table(selection), _TARGET_COLUMNS)
    for section in sections(selection):
        if section.number == 0:
            yield _header(section, _TARGET_HEADER, with_lengths=False)
        name, accession = _hit_widths(section)
        query = _query(section)
        yield "".join(
            f"{pad_right(row[0], name)} {pad_right(row[1] or '-', accession)} {query} "
            f"{_TARGET_NUMBERS % row[3:]} {row[2] or '-'}\n"
            for row in rows.of(section)
        )
    yield _closing(provenance, selection.is_scan)


def domtblout(selection: Selection, provenance: Provenance) -> Iterator[str]:
    rows = Rows(selection, domain_table(selection), _DOMAIN_COLUMNS)
    for section in sections(selection):
        if section.number == 0:
            yield _header(section, _DOMAIN_HEADER, with_lengths=True)
        name, accession = _hit_widths(section)
        query = f"{_query(section)} {section.length:5}"
        yield "".join(
            f"{pad_right(row[0], name)} {pad_right(row[1] or '-', accession)} {row[3]:5} {query} "
            f"{_DOMAIN_NUMBERS % row[4:]} {row[2] or '-'}\n"
            for row in rows.of(section)
        )
    yield _closing(provenance, selection.is_scan)


def pfamtblout(selection: Selection, provenance: Provenance) -> Iterator[str]:
    order = selection.best_domains_first()
    domains = {name: column[order] for name, column in domain_table(selection).items()}
    parts = [
        (_PFAM_TARGET_HEADER, _PFAM_TARGET_NUMBERS, Rows(selection, hit_table(selection), _PFAM_TARGET_COLUMNS)),
        (_PFAM_DOMAIN_HEADER, _PFAM_DOMAIN_NUMBERS, Rows(selection, domains, _PFAM_DOMAIN_COLUMNS)),
    ]
    for section in sections(selection):
        width = _hit_widths(section)[0]
        for header, numbers, rows in parts:
            yield header.format(" " * (width - _NAME_WIDTH), _DESCRIPTION_RULE) + "".join(
                f"{pad_right(row[0], width)}  {numbers % row[2:]}    {row[1] or '-'}\n" for row in rows.of(section)
            )
    yield _closing(provenance, is_scan=False)  # as hmmscan has it in this table


def _hit_widths(section: Section) -> tuple[int, int]:
    """Return the widths of the columns for a hit's name and its accession."""
    return max(section.longest_name, _NAME_WIDTH), max(section.longest_accession, _ACCESSION_WIDTH)


def _query(section: Section) -> str:
    return f"{pad_right(section.name, _NAME_WIDTH)} {pad_right(section.accession or '-', _ACCESSION_WIDTH)}"


def _header(first: Section, lines: tuple[str, str, str], *, with_lengths: bool) -> str:
    hit, hit_accession = _hit_widths(first)
    query = max(byte_length(first.name), _NAME_WIDTH)
    accession = max(byte_length(first.accession), _ACCESSION_WIDTH)
    groups, labels, rules = lines
    tlen, qlen, rule = ("  tlen", "  qlen", " -----") if with_lengths else ("", "", "")
    names = f"{' target name':{hit - 1}} {'accession':{hit_accession}}{tlen} "
    names += f"{'query name':{query}} {'accession':{accession}}{qlen}"
    dashes = f"{'-' * 19:>{hit - 1}} {'-' * 10:>{hit_accession}}{rule} "
    dashes += f"{'-' * 20:>{query}} {'-' * 10:>{accession}}{rule}"
    return (
        f"#{' ' * len(names)} {groups}\n#{names} {labels} description of target\n"
        f"#{dashes} {rules} {_DESCRIPTION_RULE}\n"
    )


def _closing(provenance: Provenance, is_scan: bool) -> str:
    try:
        folder = os.getcwd()  # noqa: PTH109
    except OSError:
        folder = "[unknown]"
    facts = {
        "Program:": provenance.program.name,
        "Version:": f"{HMMER_RELEASE}, as reproduced by gpubio {provenance.run.gpubio_version}",
        "Pipeline mode:": "SCAN" if is_scan else "SEARCH",
        "Query file:": provenance.input_path(provenance.program.query[0]),
        "Target file:": provenance.input_path(provenance.program.database[0]),
        "Option settings:": provenance.command.text,
        "Current dir:": folder,
        "Date:": time.ctime(),
    }
    return "#\n" + "".join(f"# {label:16} {one_line(fact)}\n" for label, fact in facts.items()) + "# [ok]\n"
