"""Several sets of reads that go into one output, each with its read group."""

import contextlib
import dataclasses
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from gpubio.align.options.reading import InputOptions
from gpubio.align.options.writing import read_group_fields
from gpubio.align.reading.read_ahead import Inflating
from gpubio.align.reading.reads import AnyReads, ReadSource, open_reads, path_or_text
from gpubio.runtime.errors import InputError
from gpubio.runtime.files.paths import is_path


@dataclass(frozen=True)
class Lane:
    """The reads of one lane or library. Give ``map_reads`` a list of these to align them into one file.

    ``reads``, ``mates`` and ``read_group`` take what those of ``map_reads`` do. Without a read group of its own, a lane
    has that of the run.
    """

    reads: AnyReads
    mates: AnyReads | None = None
    read_group: str | Mapping[str, object] | None = None


def lanes_of(reads: Any, mates: AnyReads | None, read_group: object, interleaved: bool) -> list[Lane]:
    """Return the run's lanes, each with paths or text, and with the fields of its read group or None."""
    if isinstance(reads, Lane):
        reads = [reads]
    if not (isinstance(reads, list | tuple) and any(isinstance(item, Lane) for item in reads)):
        reads = [Lane(reads, mates)]
    elif mates is not None or not all(isinstance(item, Lane) for item in reads):
        raise InputError("With lanes, the reads must all be align.Lane, and each of those holds its own mates.")
    given = [read_group if lane.read_group is None else lane.read_group for lane in reads]
    groups = [None if group is None else read_group_fields(group) for group in given]
    # One file is usually one sample, so a lane that names none joins the others.
    known = list(filter(None, groups))
    samples = list(dict.fromkeys(group["SM"] for group in known if "SM" in group))
    for group in known:
        if len(samples) > 1 and "SM" not in group:
            raise InputError(
                f"The read group {group['ID']} names no sample, and the others name several. Give it an SM."
            )
        group.setdefault("SM", samples[0] if samples else known[0]["ID"])
    # Sequences in memory become text now, since an iterator can be read only once.
    return [
        dataclasses.replace(
            lane,
            reads=path_or_text(lane.reads, "the reads", interleaved),
            mates=None if lane.mates is None else path_or_text(lane.mates, "the mates", interleaved),
            read_group=group,
        )
        for lane, group in zip(reads, groups, strict=True)
    ]


def sources_by_role(lanes: list[Lane]) -> dict[str, Any]:
    """Return each file or text by what run.json calls it."""
    sources: dict[str, Any] = {}
    for number, lane in enumerate(lanes, 1):
        ending = f" of lane {number}" * (number > 1)
        sources |= {"reads" + ending: lane.reads} | ({} if lane.mates is None else {"mates" + ending: lane.mates})
    return sources


@contextlib.contextmanager
def open_lanes(lanes: list[Lane], options: InputOptions, inflating: Inflating) -> Iterator[list[ReadSource]]:
    """Open all lanes at once, so that a fault at the start of the last is found before the first is aligned."""
    with contextlib.ExitStack() as cleanup:
        settings: dict[str, Any] = {"interleaved": options.interleaved, "encoding": options.qualities}
        sources = [
            cleanup.enter_context(open_reads(lane.reads, lane.mates, inflating=inflating, **settings)) for lane in lanes
        ]
        files = [source for lane, source in zip(lanes, sources, strict=True) if is_path(lane.reads)]
        for one, other in itertools.combinations(files, 2):
            if _stem_of(one.first_name) == _stem_of(other.first_name) != "":
                raise InputError(
                    f"{one.names[0]} and {other.names[0]} are given as two lanes, but both start with the read "
                    f"{one.first_name}. If they are mates, give them as one lane. Otherwise the names must differ."
                )
        yield sources


def _stem_of(name: str) -> str:
    return name[:-2] if name.endswith(("/1", "/2")) else name
