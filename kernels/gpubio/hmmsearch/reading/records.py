"""Taking sequences from Python objects: mappings, pairs, and the records of Biopython and pyhmmer."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from pyhmmer.easel import DigitalSequence, TextSequence

from gpubio.hmmsearch.data.sequences import BEFORE_ACCESSION
from gpubio.runtime.errors import InputError, quoted
from gpubio.runtime.files.streams import decoded

_ACCEPTED = (
    "Give a FASTA file's path or text, a mapping of name to sequence, (name, sequence) pairs, "
    "or pyhmmer or Biopython records."
)


class Record(NamedTuple):
    name: str
    """The name as one word."""
    description: str
    sequence: str
    renamed: bool
    """Whether blanks in the name had to be replaced."""
    accession: str = ""

    def as_fasta(self) -> bytes:
        accession = BEFORE_ACCESSION.decode() + self.accession if self.accession else ""
        return f">{self.name} {self.description}{accession}\n{self.sequence}\n".encode(errors="replace")


def as_collection(source: Any) -> Iterable[Any]:
    """Return the items that ``records_of`` takes, without consuming any."""
    if _is_record(source):
        return [source]
    if hasattr(source, "items"):
        return source.items()
    if not isinstance(source, Iterable):
        raise InputError(f"Cannot take sequences from {type(source).__name__}. {_ACCEPTED}")
    return source


def records_of(items: Iterable[Any]) -> Iterator[Record]:
    for number, item in enumerate(items, 1):
        if _is_record(item):
            name, description, sequence = _fields(item)
        elif isinstance(item, tuple | list) and len(item) == 2:
            name = _text(item[0])
            _, description, sequence = _fields(item[1])
        else:
            raise InputError(f"Sequence {number:,} is {quoted(item)}, not a named sequence. {_ACCEPTED}")
        if not (word := "_".join(name.split())):
            raise InputError(f"Sequence {number:,} has no name. Give it one.")
        if sequence is None or ">" in sequence:
            raise InputError(f"Sequence {number:,} ({quoted(name)}) is not a string of residues alone. {_ACCEPTED}")
        accession = item.accession if isinstance(item, DigitalSequence | TextSequence) else ""
        yield Record(word, re.sub("[\r\n]", " ", description), sequence, word != name, "_".join(accession.split()))


def _is_record(item: object) -> bool:
    return isinstance(item, DigitalSequence | TextSequence) or (hasattr(item, "id") and hasattr(item, "seq"))


def _fields(item: Any) -> tuple[str, str, str | None]:
    """Return the name, the description and the residues, which are None if the item is not a sequence."""
    if isinstance(item, DigitalSequence):
        # pyhmmer shows as '-' the code that it gave to '.', which is a position and not a gap to refuse.
        return item.name, item.description, item.textize().sequence.replace("-", ".")
    if isinstance(item, TextSequence):
        return item.name, item.description, item.sequence
    if _is_record(item):
        name = _text(item.id)
        description = getattr(item, "description", "")
        if description.split(maxsplit=1)[:1] == [name]:  # Biopython keeps the whole header there
            description = description.lstrip().removeprefix(name)
        return name, description.replace("<unknown description>", ""), _fields(item.seq)[2]
    is_sequence = isinstance(item, str | bytes) or (hasattr(item, "__bytes__") and getattr(item, "defined", False))
    return "", "", _text(item) if is_sequence else None


def _text(value: object) -> str:
    return decoded(value) if isinstance(value, bytes) else str(value)
