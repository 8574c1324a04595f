"""Finds the text of a network, and recognises its format."""

import dataclasses
import hashlib
import os
import re

from gpubio.pbn.data.network import Network
from gpubio.pbn.reading.assa import read_assa_named, read_assa_table
from gpubio.pbn.reading.bnet import read_bnet
from gpubio.pbn.reading.sbml import read_sbml
from gpubio.runtime.errors import InputError, byte_size, quoted
from gpubio.runtime.files.file_types import hint_on
from gpubio.runtime.files.paths import AnyPath, as_path, is_path
from gpubio.runtime.files.text import FileContent, read_file

TYPED_RULES = "The network"
MOST_BYTES = 100_000_000  # bounds the time and memory of reading

_RULE_START = re.compile(r'\s*(?:"[^"]+"|\w[\w.]*)\s*+(?:,|\*?\s*=)')
_FILE_SIGN = re.compile(r"[/\\]|\.(?:bnet|bn|pbn|assa|sbml|xml|txt|csv|gz|bz2|xz|zip)\s*$", re.IGNORECASE)
_ASSA_SETTING = re.compile(r"(?:type|n|perturbation)\s*=", re.IGNORECASE)


def read_network(source: AnyPath) -> Network:
    """Read a file, or the rules themselves if ``source`` is their text."""
    if not is_path(source):
        raise InputError(f"The network is {quoted(source)}; give a file's path, the rules as text, or a Model.")
    if isinstance(source, str) and _is_rules(source):
        data = source.encode(errors="replace")
        content = FileContent(TYPED_RULES, hashlib.sha256(data).hexdigest(), data)
    else:
        content = read_file(source)
    if content.is_workbook:
        raise InputError(f"{content.name} is an Excel workbook. Save the rules as text, one a line: 'a, b & !c'.")
    if len(content.data) > MOST_BYTES:
        raise InputError(
            f"{content.name} is too large for a Boolean network, whose text is at most {byte_size(MOST_BYTES)}."
            + hint_on(content.data)
        )
    lines = content.lines()
    with content.read_as("a Boolean network", own=("gpubio pbn",)):
        return dataclasses.replace(_read_lines(lines, content.name), _sha256=content.sha256)


def _is_rules(text: str) -> bool:
    """Whether a string holds rules, and not the path of a file."""
    if "\n" in text or "\r" in text or not text.strip() or text.lstrip().startswith(("<", "#")):
        return not _is_file(text)
    return bool(_RULE_START.match(text)) and not _FILE_SIGN.search(re.sub('"[^"]*"', "", text)) and not _is_file(text)


def _is_file(text: str) -> bool:
    return "\0" not in text and os.path.isfile(as_path(text))  # noqa: PTH113 - pathlib raises if the text is long


def _read_lines(lines: list[str], name: str) -> Network:
    filled = [text for line in lines if (text := line.strip()) and not text.startswith(("#", "//"))]
    first = filled[0].split("//")[0].strip() if filled else ""
    if first.startswith("<"):
        return read_sbml(lines, name)
    if first.isdecimal():
        return read_assa_table(lines, name)
    has_blocks = any(re.match(r"(?i)(nodeNames|endNode)\s*(//|$)", text) for text in filled)
    if has_blocks or (_ASSA_SETTING.match(first) and first.lower().endswith("synchronous")):
        return read_assa_named(lines, name)
    try:
        return read_bnet(lines, name)
    except InputError as error:
        if len(filled) < 2 or not _is_wide_table(filled[:20]):
            raise
        raise InputError(f"{name} is a table of values, and not rules: {error}") from None


def _is_wide_table(lines: list[str]) -> bool:
    has_rules = any(re.search(r"[&|!=(]", line) for line in lines[1:])
    return not has_rules and any(min(line.count(separator) for line in lines) > 3 for separator in ",;\t")
