"""Making a profile from an alignment, as hmmbuild does, or from one sequence, as phmmer does."""

from __future__ import annotations

import re
import tempfile
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from pyhmmer.easel import MSA, Alphabet, DigitalMSA, MSAFile, TextMSA, TextSequence
from pyhmmer.plan7 import HMM, Background, Builder

from gpubio.hmmsearch.data.profiles import MOST_NODES
from gpubio.hmmsearch.data.sequences import ALPHABET
from gpubio.hmmsearch.reading import formats
from gpubio.hmmsearch.reading.records import Record, as_collection, records_of
from gpubio.runtime.compute import host
from gpubio.runtime.errors import InputError, byte_size, quoted
from gpubio.runtime.files.file_types import ALIGNMENT, FASTA, PROFILES
from gpubio.runtime.files.paths import AnyPath, as_path, is_path
from gpubio.runtime.files.streams import decoded, open_stream, path_or_content

AlignmentSource = AnyPath | bytes | MSA | Mapping[str, Any] | Iterable[Any]

_AMINO = Alphabet.amino()
_UNNAMED = "query"
_FORMATS = "Give Stockholm, aligned FASTA, A2M, Clustal or PHYLIP."
_ANNOTATION_ROWS = ("ss_pred", "ss_conf", "ss_dssp", "sa_dssp")  # HH-suite's, which are not sequences
_BYTES_PER_CELL = 25
_CELLS_PER_LINE = 20
_EASEL_ERRORS = (ValueError, EOFError, RuntimeError, SystemError)


def profile_of(alignment: AlignmentSource, name: str | None) -> HMM:
    msa, where, fallback_name = _read(alignment)
    rows = [np.asarray(sequence.sequence) for sequence in msa.sequences]  # without their gaps
    if not any(row.size for row in rows):
        raise InputError(f"There are no residues in {where}. Check the step that made it.")
    if formats.looks_like_dna(np.concatenate(rows)):
        raise InputError(f"There is DNA or RNA in {where}, and only proteins are searched. Translate it first.")
    if max(row.size for row in rows) > MOST_NODES:
        raise InputError(f"A sequence in {where} has over {MOST_NODES:,} residues. Give one protein or domain.")
    builder = Builder(_AMINO)
    background = Background(_AMINO)
    try:
        if len(rows) == 1:
            sequence = msa.sequences[0]
            sequence.name = name or msa.name or sequence.name
            hmm = builder.build(sequence, background)[0]
        else:
            msa.name = name or msa.name or fallback_name
            hmm = builder.build_msa(msa, background)[0]
    except _EASEL_ERRORS as error:
        raise InputError(f"Cannot build a profile from {where} ({error}). Check that it is aligned.") from None
    hmm.command_line = None  # pyhmmer puts this process's arguments there
    return hmm


def _read(source: Any) -> tuple[DigitalMSA[Any], str, str]:
    """Return the alignment, what messages call it, and a name for its profile."""
    where = "the alignment"
    if isinstance(source, MSA):
        return _digital(source.textize() if isinstance(source, DigitalMSA) else source, where), where, _UNNAMED
    if not (is_path(source) or isinstance(source, bytes)):
        return _of_records(list(records_of(as_collection(source))), where), where, _UNNAMED
    if isinstance(source, str) and re.fullmatch(r"[A-Z]+\*?", source) and not as_path(source[:200]).exists():
        source = source.encode()  # a peptide
    source = path_or_content(source)
    with open_stream(source, where) as stream:
        kind = formats.kind_of(stream.head)
        if kind not in (FASTA, ALIGNMENT, None):
            advice = "Search with it as it is." if kind == PROFILES else _FORMATS
            raise InputError(f"Cannot build a profile from {stream.name}, which is {kind}. {advice}")
        content = stream.whole(_most_cells(), "that the free memory sets for an alignment")
    text = decoded(formats.unix_lines(content)).strip(" \t\n\x1a\0")  # MMseqs2 ends its A3M with a zero
    _require_room(text.count("\n") * _CELLS_PER_LINE, stream.name)
    file = Path(re.sub(r"\.(gz|bz2|xz|zip)$", "", stream.name))
    stem = file.stem
    is_a2m = file.suffix.lower() in (".a2m", ".a3m")
    fallback_name = _UNNAMED if isinstance(source, bytes) or source == "-" else "_".join(stem.split()) or _UNNAMED
    if kind == FASTA:
        msa = _of_records(_fasta_records(text, stream.name), stream.name, is_a2m=is_a2m)
    elif re.fullmatch(r"(?:[A-Za-z*]+|[A-Z*\s]+|[A-Za-z*\n]+)", text) and kind is None:
        msa = _of_records([Record(fallback_name, "", text, False)], stream.name)
    else:
        msa = _parsed(text, stream.name)
    return msa, stream.name, fallback_name


def _fasta_records(text: str, where: str) -> list[Record]:
    title, *entries = re.split(r"^[ \t]*>", text, flags=re.MULTILINE)
    formats.refuse_stray_sequence(title.encode(), where)
    records = []
    for number, entry in enumerate(entries, 1):
        header, _, sequence = entry.partition("\n")
        name, *description = header.split(maxsplit=1) or [f"sequence{number}"]
        if name not in _ANNOTATION_ROWS:
            records.append(Record(name, "".join(description), sequence, False))
    return records


def _of_records(records: list[Record], where: str, *, is_a2m: bool = False) -> DigitalMSA[Any]:
    if not records:
        raise InputError(f"There are no sequences in {where}. Give at least one.")
    rows = ["".join(record.sequence.split()) for record in records]
    for number, (record, row) in enumerate(zip(records, rows, strict=True), 1):
        if illegal := re.search(f"[^{re.escape(ALPHABET + ALPHABET.lower())}._]", row):
            raise InputError(
                f"Sequence {number:,} ({quoted(record.name)}) of {where} holds {quoted(illegal[0])} in column "
                f"{illegal.start() + 1:,}. Write X for an unknown residue and '-' for a gap."
            )
    widths = Counter(map(len, rows))
    # A2M and A3M write insertions in lower case, and may leave out the gaps opposite them.
    if (len(widths) > 1 or (is_a2m and len(rows) > 1)) and (columns := _a2m_columns(rows)):
        _require_room(len(rows) * columns, where)
        return _parsed("".join(f">{number}\n{row}\n" for number, row in enumerate(rows)), where, "a2m")
    if len(widths) > 1:
        usual = widths.most_common(1)[0][0]
        odd = next(place for place, row in enumerate(rows) if len(row) != usual)
        raise InputError(
            f"Sequence {odd + 1:,} ({quoted(records[odd].name)}) of {where} has {len(rows[odd]):,} columns where "
            f"others have {usual:,}. Align the sequences first, for example with MAFFT or MUSCLE."
        )
    if not rows[0]:
        raise InputError(f"There are no residues in {where}. Check the step that made it.")
    # pyhmmer refuses repeated names, and only a lone sequence's name reaches the profile.
    names = [records[0].name] if len(rows) == 1 else map(str, range(len(rows)))
    sequences = [TextSequence(name=name, sequence=row) for name, row in zip(names, rows, strict=True)]
    sequences[0].description = records[0].description
    return _digital(TextMSA(sequences=sequences), where)


def _a2m_columns(rows: list[str]) -> int:
    """Count the columns that the rows have once their gaps are filled in. Return 0 if they are not A2M."""
    matches = set()
    insertions = Counter[int]()
    for row in rows:
        row = row.replace(".", "")
        inserted = 0
        for run in re.finditer("[a-z]+", row):
            place = run.start() - inserted
            insertions[place] = max(insertions[place], len(run[0]))
            inserted += len(run[0])
        matches.add(len(row) - inserted)
    is_a2m = len(matches) == 1 and any(re.search("[A-Z]", row) for row in rows)
    return matches.pop() + insertions.total() if is_a2m else 0


def _most_cells() -> int:
    return host.available_memory() // _BYTES_PER_CELL


def _require_room(cells: int, where: str) -> None:
    if cells > _most_cells():
        raise InputError(
            f"To build a profile, {where} would need {byte_size(cells * _BYTES_PER_CELL)}, more than the free memory. "
            "Keep fewer sequences."
        )


def _parsed(text: str, where: str, format_name: Any = None) -> DigitalMSA[Any]:
    try:
        # Given a file object whose format it cannot tell, pyhmmer crashes; given a path, it raises an error.
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "alignment"
            path.write_bytes(text.encode() + b"\n")
            with MSAFile(path, format_name, digital=True, alphabet=_AMINO) as file:
                msa = file.read()
                another = file.read()
    except _EASEL_ERRORS as error:
        cause = "its format is unknown" if "determine format" in str(error) else error
        raise InputError(f"Cannot read {where} as an alignment ({cause}). {_FORMATS}") from None
    if msa is None or another is not None:
        raise InputError(f"There must be exactly one alignment in {where}. Put each in a file of its own.")
    return msa


def _digital(msa: Any, where: str) -> DigitalMSA[Any]:
    try:
        return msa.digitize(_AMINO)
    except _EASEL_ERRORS as error:
        raise InputError(f"Cannot read {where} as proteins ({error}). Write X for an unknown residue.") from None
