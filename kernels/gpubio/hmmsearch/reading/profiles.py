"""Reading protein profiles from HMMER's files, of any version, or taking them from pyhmmer's objects."""

import collections
import contextlib
import dataclasses
import hashlib
import io
import os
import re
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from pyhmmer.plan7 import HMM, HMMFile

from gpubio.hmmsearch.data import packed
from gpubio.hmmsearch.data.profiles import MOST_NODES, Profiles
from gpubio.hmmsearch.reading import cache, formats
from gpubio.hmmsearch.reading.pressed import DamagedProfile, PressedRecords
from gpubio.runtime.compute import host
from gpubio.runtime.errors import InputError, byte_size, counted, listed, quoted
from gpubio.runtime.files import file_types, inputs
from gpubio.runtime.files.paths import AnyPath, as_path, is_path
from gpubio.runtime.files.streams import BLOCK, Stream, decoded, open_stream, path_or_content

ProfileSource = AnyPath | bytes | HMM | Profiles | Iterable[AnyPath | HMM | Profiles]

_BYTES_PER_PROFILE = 2000
_BYTES_PER_NODE = 250
_SECONDS_TO_COPY = 600  # the files of a copied library get new times, in any order
_HEADER_LINE = re.compile(rb"\n[ \t]*(HMM|ALPH|LENG|STATS|GA|TC|NC|NULE)(?![^ \t\n])(.*)")
_NUMBERS_AFTER = {"STATS": 2, "GA": 0, "TC": 0, "NC": 0, "NULE": 0}  # the words before a line's numbers
_NUMBER = re.compile(rb"[+-]?(?:\d++\.?\d*+|\.\d+)(?:[eE][+-]?\d+)?;?")
_PARSER_ERRORS = (ValueError, EOFError, OSError, RuntimeError, MemoryError)
_DOWNLOAD_AGAIN = "Download it again, or rebuild it from its alignment."
_BUILD = "gpubio.hmmsearch.build_profile or hmmbuild"


def profiles_from(source: ProfileSource, threads: int) -> Profiles:
    """Read a path ("-" is standard input), a file's content, an HMM, or several of these in order."""
    single = is_path(source) or isinstance(source, bytes) or not isinstance(source, Iterable)
    items: Any = [source] if single else source
    parts = [_read(item, number, threads) for number, item in enumerate(items, 1)]
    if not parts:
        raise InputError("No profiles were given. Give the path of a .hmm file, or at least one HMM.")
    hmms = [hmm for part in parts for hmm in part.hmms]
    if len(parts) == 1:
        return dataclasses.replace(parts[0], notes=_notes_on(hmms))
    checksum = hashlib.sha256("".join(part.sha256 for part in parts).encode()).hexdigest()
    inputs.remember_joined((part.sha256 for part in parts), checksum)
    return Profiles(hmms, f"{parts[0].name} and {len(parts) - 1:,} more", checksum, _notes_on(hmms))


def pressed_library(source: ProfileSource) -> tuple[ProfileSource, list[str]]:
    """Return the .h3m file that hmmpress made of a library, which is what hmmscan reads, or else the library.

    The list holds a note if the library has changed since.
    """
    if not isinstance(source, str | os.PathLike) or source == "-" or isinstance(path_or_content(source), bytes):
        return source, []
    plain = as_path(source)
    pressed = Path(f"{plain}.h3m")
    with contextlib.suppress(OSError):  # which opening the library will report
        if pressed.is_file():
            if plain.exists() and plain.stat().st_mtime > pressed.stat().st_mtime + _SECONDS_TO_COPY:
                stale = f"{plain.name} is newer than {pressed.name}, which was read in its place, as hmmscan does."
                return pressed, [f"{stale} If it has changed, press it again or remove the pressed files."]
            return pressed, []
    return source, []


def _read(item: object, number: int, threads: int) -> Profiles:
    if isinstance(item, Profiles):
        return item
    if isinstance(item, HMM):
        content = io.BytesIO()
        _checked(item, f"Profile {number:,} ({quoted(item.name)})").write(content, binary=True)
        return Profiles([item], item.name, hashlib.sha256(content.getvalue()).hexdigest(), [])
    if not (is_path(item) or isinstance(item, bytes)):
        raise InputError(
            f"Profiles must be paths or pyhmmer HMMs, not {type(item).__name__}. To search with an alignment or a "
            f"sequence, make a profile of it with {_BUILD}."
        )
    source: Any = path_or_content(item)
    with open_stream(source) as stream:
        _refuse_other_formats(stream)
        is_text_file = is_path(source) and source != "-" and not formats.PROFILE_BINARY.match(stream.head)
        path = as_path(source) if is_text_file and cache.is_worth_it(as_path(source)) else None
        if path and (kept := cache.kept_copy(path)):
            return kept
        profiles = Profiles(_read_all(stream, threads), stream.name, stream.sha256, [])
    if path:
        cache.keep(profiles.hmms, profiles.sha256)
    return profiles


def _refuse_other_formats(stream: Stream) -> None:
    if stream.head.startswith(packed.MAGIC):
        raise InputError(f"{stream.name} is not a profile file but a packed database. The profiles come first.")
    kind = formats.kind_of(stream.head)
    if kind == file_types.PROFILES:
        return
    if kind == file_types.FASTA and re.search(rb"^[A-Za-z.*]*-[-A-Za-z.*]*\r?$", stream.head, re.MULTILINE):
        kind = file_types.ALIGNMENT
    advice = {
        file_types.FASTA: "The profiles and the sequences look swapped: the profiles come first. To search with a "
        f"sequence or an alignment, make a profile of it with {_BUILD}.",
        file_types.ALIGNMENT: "Make a profile of it first.",
    }.get(kind or "", "Give a .hmm file, whose first line starts with 'HMMER', or a .h3m file.")
    raise InputError(f"{stream.name} is not a profile file{f' but {kind}' if kind else ''}. {advice}")


def _read_all(stream: Stream, threads: int) -> list[HMM]:
    hmms: list[HMM] = []
    room = host.available_memory()
    try:
        for hmm in _from_binary(stream) if formats.PROFILE_BINARY.match(stream.head) else _from_text(stream, threads):
            hmms.append(hmm)
            room -= _BYTES_PER_PROFILE + _BYTES_PER_NODE * hmm.M
            if room < 0:
                raise InputError(
                    f"Only {counted(len(hmms), 'profile')} of {stream.name} fit the free memory. "
                    "Search with part of the file at a time."
                )
    except DamagedProfile as error:
        raise _damaged(f"{stream.name}, profile {len(hmms) + 1:,}", error) from None
    return hmms


def _from_binary(stream: Stream) -> Iterator[HMM]:
    for number, record in enumerate(PressedRecords(stream.blocks), 1):
        where = f"{stream.name}, profile {number:,}"
        hmm = _parse_with_hmmer(record, where)
        yield _checked(hmm, f"{where} ({quoted(hmm.name)})")


def _from_text(stream: Stream, threads: int) -> Iterator[HMM]:
    """Parse each profile on its own, which lets versions mix and threads share the work."""
    parsing: collections.deque[Future[HMM]] = collections.deque()
    with ThreadPoolExecutor(threads) as pool:
        for number, record in enumerate(_records(stream), 1):
            parsing.append(pool.submit(_parse, record, f"{stream.name}, profile {number:,}"))
            while parsing and (len(parsing) > 8 * threads or len(record) > BLOCK):
                yield parsing.popleft().result()
        yield from (future.result() for future in parsing)


def _records(stream: Stream) -> Iterator[bytes]:
    """Yield the text up to each line that starts with //, and then the rest unless it is only blanks and comments."""
    rest = b""
    for block in stream.blocks:
        text = rest + formats.unix_lines(block)
        start = 0
        searched = max(len(rest) - 1, 0)
        while searched := text.find(b"/", searched) + 1:  # one byte is found many times faster than three
            if searched >= 2 and text.startswith(b"\n//", searched - 2):
                yield text[start : searched + 1]
                start = searched + 1
        rest = text[start:]
        if len(rest) > formats.LONGEST_RECORD:
            raise InputError(
                f"{stream.name} goes on for over {byte_size(formats.LONGEST_RECORD)} without the '//' line that ends a "
                f"profile. {_DOWNLOAD_AGAIN}"
            )
    if re.search(rb"^[ \t]*[^#\s\x1a]", rest, re.MULTILINE):
        yield rest


def _parse(record: bytes, where: str) -> HMM:
    if name := re.search(rb"^NAME +(\S+)", record, re.MULTILINE):
        where += f" ({quoted(decoded(name[1]))})"
    if not (tag := formats.PROFILE_TEXT.search(record)):
        found = quoted(decoded(record.lstrip()[:80].partition(b"\n")[0]))
        raise InputError(f"{where} starts with {found}, not with 'HMMER'. Remove what is not a profile.")
    if not record.endswith(b"\n//"):
        raise InputError(f"{where} is cut short: it has no closing '//' line. Copy or download the file again.")
    record = record[tag.start(1) :] + b"\n"
    if not re.match(rb"HMMER(3/[a-f]|2\.0)\s", record):
        raise InputError(
            f"{where} has the unknown format {quoted(decoded(record.split(maxsplit=1)[0]))}. {_DOWNLOAD_AGAIN}"
        )
    if fault := _fault_in(record):
        raise _damaged(where, fault)
    return _checked(_parse_with_hmmer(record if record.isascii() else decoded(record).encode(), where), where)


def _fault_in(record: bytes) -> str:
    """Describe anything that HMMER's parser would crash on or would misread as a number. Return "" if there is none."""
    if b"\0" in record:
        return "it holds a zero byte"
    seen = set()
    for line in _HEADER_LINE.finditer(record):
        tag = line[1].decode()
        rest = line[2].partition(b"#")[0]
        if tag == "HMM":
            break
        if tag == "LENG" and not (re.fullmatch(rb"\s*\d{1,9}\s*", rest) and 0 < int(rest) <= MOST_NODES):
            return f"its LENG is not from 1 to {MOST_NODES:,}"
        if tag in _NUMBERS_AFTER:
            if tag != "STATS" and "ALPH" not in seen:
                return f"it has no ALPH line above its {tag} line"
            if odd := [word for word in rest.split()[_NUMBERS_AFTER[tag] :][:2] if not _NUMBER.fullmatch(word)]:
                return f"its {tag} line has {quoted(decoded(odd[0]))} for a number"
        seen.add(tag)
    return next((f"it has no {tag} line" for tag in ("ALPH", "LENG") if tag not in seen), "")


def _parse_with_hmmer(record: bytes, where: str) -> HMM:
    try:
        with HMMFile(io.BytesIO(record)) as file:
            hmm = file.read()
    except _PARSER_ERRORS as error:
        raise _damaged(where, error) from None
    if hmm is None:
        raise _damaged(where, "it ends early")
    return hmm


def _damaged(where: str, cause: object) -> InputError:
    detail = str(cause).removeprefix("Invalid format in file: ").strip().rstrip(".")[:200]
    return InputError(f"{where} is damaged or incomplete ({detail or 'it ends early'}). {_DOWNLOAD_AGAIN}")


def _checked(hmm: Any, where: str) -> HMM:
    if not hmm.alphabet.is_amino():
        raise InputError(f"{where} is a {hmm.alphabet.type} profile, and only proteins are searched. Use nhmmer.")
    statistics = np.asarray(hmm.evalue_parameters.as_vector())
    if not (np.isfinite(statistics).all() and (statistics[1::2] > 0).all()):
        raise InputError(
            f"{where} has no usable STATS lines, without which there are no E-values. Rebuild it with {_BUILD}."
        )
    tables = hmm.match_emissions, hmm.transition_probabilities, hmm.composition or [0]
    if not all(values.min() >= 0 and values.max() <= 1.01 for values in map(np.asarray, tables)):
        raise _damaged(where, "a probability is not a number from 0 to 1")
    if not _sums_to_one(hmm):
        raise _damaged(where, "the probabilities of a node do not sum to 1")
    if not hmm.name.isprintable() or re.search("[\r\n]", f"{hmm.accession}{hmm.description}"):
        raise InputError(f"{where} has a tab or line break in its name or description, which reports cannot hold.")
    return hmm


def _sums_to_one(hmm: Any) -> bool:
    """Catch a mistyped number, which HMMER's parser reads as a probability of 1. A query's '*' emits nothing."""
    emitted = np.einsum("ij->i", np.asarray(hmm.match_emissions)[1:])
    moved = np.einsum("ij->i", np.asarray(hmm.transition_probabilities)[1:-1])  # from three states
    return bool((np.abs(emitted[emitted > 0] - 1) <= 0.02).all() and (np.abs(moved - 3) <= 0.06).all())


def _notes_on(hmms: list[HMM]) -> list[str]:
    repeated = [name for name, count in collections.Counter(hmm.name for hmm in hmms).items() if count > 1]
    return [f"Several profiles share a name, and each is searched: {listed(repeated)}."] if repeated else []
