"""HMMER's tables of hits (--tblout), of domains (--domtblout), and of both in Pfam's layout (--pfamtblout)."""

import os
import time
from collections.abc import Iterator, Sequence

import numpy as np

from gpubio.hmmsearch.method.selection import Columns, Selection
from gpubio.hmmsearch.writing.printf import formatted, formatted_text
from gpubio.hmmsearch.writing.sections import (
    HMMER_RELEASE,
    Lines,
    Provenance,
    Section,
    byte_length,
    domain_table,
    for_each_row,
    hit_table,
    one_line,
    pad_right,
    sections,
)

_NAME_WIDTH = 20
_ACCESSION_WIDTH = 10
_DESCRIPTION_RULE = "-" * 21

_TARGET_COLUMNS = (
    *("evalue", "score", "bias", "best_domain_evalue", "best_domain_score", "best_domain_bias"),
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
    *("target_evalue", "target_score", "target_bias"),
    *("domain", "of", "c_evalue", "i_evalue", "score", "bias"),
    *("profile_from", "profile_to", "ali_from", "ali_to", "env_from", "env_to", "accuracy"),
)
_DOMAIN_NUMBERS = "%9.2g %6.1f %5.1f %3d %3d %9.2g %9.2g %6.1f %5.1f %5d %5d %5d %5d %5d %5d %4.2f"
_DOMAIN_HEADER = (
    " --- full sequence --- -------------- this domain -------------   hmm coord   ali coord   env coord",
    "  E-value  score  bias   #  of  c-Evalue  i-Evalue  score  bias  from    to  from    to  from    to  acc",
    "--------- ------ ----- --- --- --------- --------- ------ ----- ----- ----- ----- ----- ----- ----- ----",
)
_PFAM_TARGET_COLUMNS = ("score", "evalue", "domains", "expected_domains", "bias")
_PFAM_TARGET_NUMBERS = "%6.1f %9.2g %3d %5.1f %5.1f"
_PFAM_TARGET_HEADER = """\
# Sequence scores
# ---------------
#
# name{0}                  bits   E-value   n   exp  bias    description
# {0}------------------- ------ --------- --- ----- -----    ---------------------
"""
_PFAM_DOMAIN_COLUMNS = (
    *("score", "i_evalue", "domain", "bias"),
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
    table = hit_table(selection)
    parts = sections(selection)
    queries = for_each_row(table, [_query(section) for section in parts], object)
    numbers = (table[name] for name in _TARGET_COLUMNS)
    template = f"%-*s %-*s %s {_TARGET_NUMBERS} %s\n"
    yield _header(parts[0], _TARGET_HEADER, with_lengths=False)
    yield from formatted_text(template, *_labels(table, parts), queries, *numbers, _or_dash(table["hit_description"]))
    yield _closing(provenance, selection.is_scan)


def domtblout(selection: Selection, provenance: Provenance) -> Iterator[str]:
    table = domain_table(selection)
    parts = sections(selection)
    queries = for_each_row(table, [f"{_query(section)} {section.length:5}" for section in parts], object)
    columns = *_labels(table, parts), table["hit_length"], queries, *(table[name] for name in _DOMAIN_COLUMNS)
    template = f"%-*s %-*s %5d %s {_DOMAIN_NUMBERS} %s\n"
    yield _header(parts[0], _DOMAIN_HEADER, with_lengths=True)
    yield from formatted_text(template, *columns, _or_dash(table["hit_description"]))
    yield _closing(provenance, selection.is_scan)


def pfamtblout(selection: Selection, provenance: Provenance) -> Iterator[str]:
    order = selection.best_domains_first()
    parts = sections(selection)

    def lines(table: Columns, numbers: str, names: Sequence[str]) -> Lines:
        columns = *_labels(table, parts)[:2], *(table[name] for name in names), _or_dash(table["hit_description"])
        return Lines(selection, table, formatted(f"%-*s  {numbers}    %s\n", *columns))

    hits = lines(hit_table(selection), _PFAM_TARGET_NUMBERS, _PFAM_TARGET_COLUMNS)
    best_first = {name: column[order] for name, column in domain_table(selection).items()}
    domains = lines(best_first, _PFAM_DOMAIN_NUMBERS, _PFAM_DOMAIN_COLUMNS)
    for section in parts:
        padding = " " * (_hit_widths(section)[0] - _NAME_WIDTH)
        for header, rows in ((_PFAM_TARGET_HEADER, hits), (_PFAM_DOMAIN_HEADER, domains)):
            yield header.format(padding, _DESCRIPTION_RULE) + "".join(rows.of(section))
    yield _closing(provenance, is_scan=False)  # as hmmscan has it in this table


def _or_dash(texts: np.ndarray) -> np.ndarray:
    return np.where(texts.astype(bool), texts, "-")


def _labels(table: Columns, parts: list[Section]) -> tuple[np.ndarray, ...]:
    """Return the width and the text of the hits' names, and then of their accessions."""
    name_widths, accession_widths = for_each_row(table, [_hit_widths(section) for section in parts]).T
    return name_widths, table["hit"], accession_widths, _or_dash(table["hit_accession"])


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
