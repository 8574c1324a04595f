"""A checkpoint: what the job is, and its finished pieces in the order in which the job used them.

A job asks for its pieces in a fixed order, so resuming is replaying. Each record of the journal is its length and
CRC-32, then an .npz archive; one that a crash cut short is dropped, along with all after it.
"""

import contextlib
import io
import itertools
import json
import os
import struct
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from gpubio.runtime import VERSION
from gpubio.runtime.errors import InputError, counted, quoted
from gpubio.runtime.files import atomic, output, stored
from gpubio.runtime.files.paths import AnyPath, as_path
from gpubio.runtime.jobs.pieces import Finished

CHECKPOINT_VERSION = 2
ABOUT_FILE = stored.CHECKPOINT_FILE
PIECES_FILE = "pieces.journal"
_HEADER = struct.Struct("<QI")


class Checkpoint:
    def __init__(
        self, folder: AnyPath, job: dict[str, Any], method: int, layout: dict[str, Any], cleanup: contextlib.ExitStack
    ) -> None:
        """``job`` must equal the stored one. ``layout`` says how the job is split; a stored layout takes its place."""
        self.folder = as_path(folder)
        job, self.layout = json.loads(json.dumps([job, layout]))
        self._replayed = 0
        self._discarded = False
        with output.blaming(self.folder):
            self.folder.mkdir(parents=True, exist_ok=True)
            if not (self.folder / ABOUT_FILE).exists():
                if (self.folder / PIECES_FILE).exists():
                    raise InputError(
                        f"The checkpoint in {self.folder} has lost its {ABOUT_FILE}. Choose another folder."
                    )
                self._describe(job, method)
            can_resume = self._adopt_layout(job, method)
            self._file = cleanup.enter_context((self.folder / PIECES_FILE).open("a+b"))
            self._lock()
            if not can_resume:
                # The pieces go first, so that a crash cannot leave them under the new description.
                self._discarded = self._file.seek(0, io.SEEK_END) > 0
                self._file.truncate(0)
                os.fsync(self._file.fileno())
                self._describe(job, method)
        self._size = self._file.seek(0, io.SEEK_END)
        self._end = 0

    @property
    def notes(self) -> list[str]:
        if self._discarded:
            return ["The checkpoint's pieces were computed by a method that has since changed, so they were redone."]
        if self._replayed:
            return [f"Resumed from a checkpoint, which held {counted(self._replayed, 'piece')} of the work."]
        return []

    def replay(self, stage: str) -> Iterator[Finished]:
        while record := self._next_record():
            with self._reporting_damage(), np.load(io.BytesIO(record), allow_pickle=False) as archive:
                about = json.loads(archive["about"].tobytes())
                if about["stage"] != stage:
                    return
                results = about["results"]
                for name in set(archive) - {"about"}:
                    number, _, key = name.partition(" ")
                    results[int(number)][key] = archive[name]
                piece = Finished(about["units"], about["checksum"], results)
            self._end += _HEADER.size + len(record)
            self._replayed += 1
            yield piece

    def add(self, stage: str, piece: Finished) -> None:
        arrays: dict[str, Any] = {}
        plain: list[dict[str, Any]] = []
        for number, result in enumerate(piece.results):
            plain.append({key: value for key, value in result.items() if not isinstance(value, np.ndarray)})
            arrays |= {f"{number} {key}": value for key, value in result.items() if key not in plain[-1]}
        about = json.dumps({"stage": stage, "units": piece.units, "checksum": piece.checksum, "results": plain})
        np.savez(archive := io.BytesIO(), about=np.frombuffer(about.encode(), np.uint8), allow_pickle=False, **arrays)
        record = archive.getbuffer()
        with output.blaming(self.folder):
            self._file.truncate(self._end)
            self._file.writelines([_HEADER.pack(len(record), zlib.crc32(record)), record])
            self._file.flush()
        self._size = self._end = self._end + _HEADER.size + len(record)

    def refusal(self, differences: str) -> InputError:
        return InputError(
            f"The checkpoint in {self.folder} is of another job: {differences}. Choose another folder, or delete it."
        )

    def _next_record(self) -> bytes | None:
        self._file.seek(self._end)
        if (left := self._size - self._end - _HEADER.size) <= 0:
            return None
        size, checksum = _HEADER.unpack(self._file.read(_HEADER.size))
        return record if size <= left and zlib.crc32(record := self._file.read(size)) == checksum else None

    def _describe(self, job: dict[str, Any], method: int) -> None:
        about = {"format_version": CHECKPOINT_VERSION, "gpubio_version": VERSION, "method": method}
        about |= {"job": job, "layout": self.layout, "checksum": _checksum(job, self.layout)}
        with atomic.replacing(self.folder / ABOUT_FILE) as draft:
            draft.write_text(json.dumps(about, indent=1), encoding="utf-8")

    def _adopt_layout(self, job: dict[str, Any], method: int) -> bool:
        """Refuse another job's checkpoint. False if it is this job's, but its pieces cannot be merged with new ones."""
        with self._reporting_damage():
            about = stored.read_json(self.folder / ABOUT_FILE)
            if about["format_version"] > CHECKPOINT_VERSION:
                raise InputError(
                    f"{self.folder} is from gpubio {quoted(about['gpubio_version'])}. Upgrade to resume it."
                )
            saved = dict(about["job"])
            layout = dict(about["layout"])
            if about.get("checksum") not in (None, _checksum(saved, layout)):
                raise ValueError(f"{ABOUT_FILE} has changed")
        names = ["analysis"] if saved.get("analysis") != job["analysis"] else [name for name in saved if name in job]
        if changed := [name for name in names if saved.get(name) != job[name]]:
            raise self.refusal("; ".join(_difference(name, saved.get(name), job[name]) for name in changed))
        # An option that only one side knows may have shaped the pieces, as a change of method does.
        if about.get("method", 1) != method or saved.keys() != job.keys():
            return False
        with self._reporting_damage():
            if not all(_is_like(layout[name], value) for name, value in self.layout.items()):
                raise ValueError("its pieces are impossible")
        self.layout = layout
        return True

    def _reporting_damage(self) -> contextlib.AbstractContextManager[None]:
        return stored.reporting_damage(f"The checkpoint in {self.folder}", "Choose another folder.")

    def _lock(self) -> None:
        try:
            atomic.lock(self._file)
        except BlockingIOError:
            raise InputError(f"Another job is using the checkpoint in {self.folder}. Wait, or stop it.") from None


def _checksum(job: dict[str, Any], layout: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps([job, layout], sort_keys=True).encode())


def _is_like(saved: Any, proposed: Any) -> bool:
    """A layout holds sizes and lists of ranges."""
    if isinstance(proposed, list):
        ends = [proposed[0][0], *(end for _, end in saved)]
        is_whole = saved == [list(span) for span in itertools.pairwise(ends)] and ends[-1] == proposed[-1][-1]
        return is_whole and all(type(start) is type(end) is int and start < end for start, end in saved)
    return type(saved) is int and 0 < saved < 2**31


def _difference(name: str, saved: Any, given: Any) -> str:
    if max(len(str(saved)), len(str(given))) > 40:
        return f"its {name} differed"
    return f"its {name} was {quoted(saved)}, not {quoted(given)}"
