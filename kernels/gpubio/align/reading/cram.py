"""Running pysam's htslib to convert between CRAM and BAM, and reading CRAM in that way.

htslib gets a process of its own. So Cancel can end it, a damaged file cannot crash the caller, and the environment
that tells it where to look for references is ours.
"""

import contextlib
import gzip
import importlib.util
import io
import os
import re
import struct
import subprocess
import sys
import tempfile
import threading
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO

from gpubio.runtime.errors import InputError
from gpubio.runtime.files.compression import Content, damaged, open_gzip
from gpubio.runtime.files.file_types import CRAM, SAM, hint_on, what_it_looks_like

OUTPUT = "OUTPUT"
"""In an argument of ``samtools view``, this stands for the process's pipe. pysam takes over standard output itself."""
_PROGRAM = f"""
import os, sys, pysam
words = [word.replace("{OUTPUT}", "/dev/fd/%d" % os.dup(1)) if "{OUTPUT}" in word else word for word in sys.argv[1:]]
try:
    pysam.view(*words, catch_stdout=False)
except pysam.SamtoolsError as error:
    sys.exit(error.value)
"""
_DEFINITION_BYTES = 26
_END_MARK = b"\xe0EOF"
_END_BYTES = 38
"""The size of the container that closes a file. Its position is the end mark."""
_RAW, _GZIP = range(2)
_STEP = 2**16


def require_pysam(purpose: str) -> None:
    if importlib.util.find_spec("pysam") is None:
        raise InputError(f"{purpose} needs pysam, which is not installed. Use BAM, or run `pip install pysam`.")


class SamtoolsView:
    """``samtools view`` between two pipes. Its only references are the files in ``folder``, named by their MD5s."""

    def __init__(self, arguments: list[str], folder: Path, threads: int) -> None:
        self._log = folder / "log"
        environment = {name: value for name, value in os.environ.items() if name != "REF_CACHE"}
        # With no REF_PATH, htslib before 1.22 would ask a server. The folder is relative, since ':' or '%' is syntax.
        environment |= {"REF_PATH": "./%s", "TMPDIR": "."}
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-c", _PROGRAM, "--no-PG", "-@", str(threads if threads > 1 else 0), *arguments, "-"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=folder,
                env=environment,
                start_new_session=True,  # Ctrl-C is for the caller to act on
            )
        assert self._process.stdin
        assert isinstance(self._process.stdout, io.BufferedReader)
        self.input: IO[bytes] = self._process.stdin
        self.output: io.BufferedReader = self._process.stdout

    def failure(self) -> str | None:
        """Wait for the end. Return None after success, and otherwise what htslib said."""
        if not (status := self._process.wait()):
            return None
        said = self._log.read_text(errors="replace")
        return "; ".join(re.findall(r"^\[E::\w+\] (.*)", said, re.M)) or said.strip() or f"htslib's status was {status}"

    def end_input(self) -> None:
        with contextlib.suppress(BrokenPipeError):  # ``failure`` tells why
            self.input.close()

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()


class CramAsBam:
    """The content of a CRAM or SAM file as unpacked BAM. ``head`` is what has been read of ``content`` so far.

    A thread feeds htslib. Before ``cleanup`` is closed, a read of ``content`` that waits must have been cancelled.
    Aligned CRAM needs ``write_fasta``, which writes its reference to the path that it is given.
    """

    def __init__(
        self,
        head: bytes,
        content: Content,
        name: str,
        threads: int,
        cleanup: contextlib.ExitStack,
        write_fasta: Callable[[Path], None] | None = None,
    ) -> None:
        if (kind := what_it_looks_like(head)) not in (CRAM, SAM):  # htslib opens much else, even lists of URLs
            raise InputError(f"{name} is not SAM, BAM or CRAM.{hint_on(head)}")
        require_pysam(f"Reading {name}")
        self._name = name
        self._is_cram = kind == CRAM
        self._has_reference = write_fasta is not None
        self._content = content
        self._unsent = io.BytesIO(head)
        self._taken = bytearray()
        self._error: Exception | None = None
        self.records_per_byte = 0.0
        """For CRAM, as judged from its first container."""
        start = self._start_of_cram() if self._is_cram else b""
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="gpubio-")))
        arguments = ["-u", "--input-fmt-option", "decode_md=0", "-o", OUTPUT]
        if write_fasta and self._is_cram:
            write_fasta(folder / "reference.fa")
            arguments += ["-T", "reference.fa"]
        self._htslib = SamtoolsView(arguments, folder, threads)
        cleanup.callback(self._htslib.output.close)
        feeder = threading.Thread(target=self._feed, args=[start], name="gpubio-reads", daemon=True)
        feeder.start()
        cleanup.callback(feeder.join)
        cleanup.callback(self._htslib.kill)
        self._bam = open_gzip(self._htslib.output)

    def readinto1(self, target: memoryview) -> int:
        try:
            if count := self._bam.readinto1(target):
                return count
        except EOFError:  # htslib ended within a block, and its status tells why
            pass
        failure = self._htslib.failure()
        if self._error:
            raise self._error
        if failure and not self._is_cram:
            raise InputError(f"Cannot read {self._name} as SAM: {failure[:300]}. Check the step that made it.")
        if failure and re.search("Unable to fetch reference|Failed to populate reference|MD5 checksum", failure):
            if self._has_reference:
                raise InputError(f"{self._name} was aligned to another reference. Give the one that it was made with.")
            raise InputError(
                f"{self._name} is a CRAM file that needs the reference it was aligned to. Pipe in the output of "
                "'samtools collate -Ou --reference FASTA FILE', and give '-' for the reads."
            )
        if failure:
            raise damaged(self._name, failure)
        return 0

    def _feed(self, start: bytes) -> None:
        try:
            block = start + self._unsent.read()
            tail = b""
            room = memoryview(bytearray(_STEP))
            while block:
                tail = (tail + block[-_END_BYTES:])[-_END_BYTES:]
                self._htslib.input.write(block)
                block = room[: self._content.readinto1(room)].tobytes()
            if self._is_cram and _END_MARK not in tail:  # htslib only warns of this
                raise damaged(self._name, "it lacks CRAM's closing container, so it was cut short")
        except BrokenPipeError:
            pass
        except Exception as error:
            self._error = error
        finally:
            self._htslib.end_input()

    def _start_of_cram(self) -> bytes:
        """Read up to the first container's blocks, and return what htslib is to get for that."""
        try:
            header = self._header_without_references()
            size, records = self._container_header()
        except (OSError, EOFError, zlib.error) as error:
            raise damaged(self._name, error) from None
        self.records_per_byte = records / (size + len(self._taken))
        return header + self._taken

    def _take(self, size: int) -> bytes:
        """Read the next bytes, and add them to ``_taken``."""
        data = bytearray(self._unsent.read(max(size, 0)))
        while len(data) < size:
            room = memoryview(bytearray(min(size - len(data), _STEP)))
            if not (count := self._content.readinto1(room)):
                raise EOFError("it ends within its header")
            data += room[:count]
        self._taken += data
        return bytes(data)

    def _check_taken(self) -> None:
        expected = self._with_checksum(bytes(self._taken))
        self._take(len(expected) - len(self._taken))
        if self._taken != expected:
            raise OSError("a checksum is wrong")

    def _container_header(self) -> tuple[int, int]:
        """Return the size of the next container's blocks, and its number of records. ``_taken`` is then its header."""
        self._taken.clear()
        size = int.from_bytes(self._take(4), "little")
        records = [_number(self._take) for _ in range(4)][-1]
        for most_bytes in (9, 9, 5):  # the first record's number, the bases and the blocks
            _number(self._take, most_bytes)
        for _ in range(_number(self._take)):  # the slices' offsets
            _number(self._take)
        self._check_taken()
        return size, records

    def _header_without_references(self) -> bytes:
        """Return the start of the file without the tags UR and M5, by which htslib would look for references.

        UR may be a URL, which some releases of htslib fetch whatever the environment says.
        """
        definition = self._take(_DEFINITION_BYTES)
        major, minor = definition[4:6]
        if not (2, 1) <= (major, minor) < (4, 0):
            raise InputError(f"{self._name} is CRAM {major}.{minor}. Turn it into BAM with 'samtools view -b'.")
        self._has_checksums = major == 3
        size = self._container_header()[0]
        self._taken.clear()
        method, _ = self._take(2)
        _, stored_size, _ = (_number(self._take) for _ in range(3))
        data = self._take(stored_size)
        self._check_taken()
        self._take(size - len(self._taken))  # padding; in CRAM 2.1, htslib may understate the size
        if method not in (_RAW, _GZIP):
            raise InputError(
                f"The header of {self._name} has a rare compression. Turn it into BAM with 'samtools view'."
            )
        data = gzip.decompress(data) if method == _GZIP else data
        text = re.sub(rb"(?m)^@SQ\t.*", _name_and_length, data[4:][: int.from_bytes(data[:4], "little")])
        data = struct.pack("<I", len(text)) + text
        blocks = self._with_checksum(bytes(3) + 2 * _itf8(len(data)) + data)
        return definition + self._with_checksum(struct.pack("<I", len(blocks)) + bytes(6) + b"\1\0") + blocks

    def _with_checksum(self, data: bytes) -> bytes:
        return data + struct.pack("<I", zlib.crc32(data)) if self._has_checksums else data


def _name_and_length(line: re.Match[bytes]) -> bytes:
    return b"@SQ" + b"".join(re.findall(rb"\t(?:SN|LN):[^\t]*", line[0]))


def _number(take: Callable[[int], bytes], most_bytes: int = 5) -> int:
    """Read CRAM's ITF-8, or with 9 bytes its LTF-8. The leading ones of the first byte count the bytes that follow."""
    (first,) = take(1)
    more = min(8 - (first ^ 0xFF).bit_length(), most_bytes - 1)
    rest = int.from_bytes(take(more), "big")
    if most_bytes == 5 and more == 4:  # only half of the last byte counts
        return (first & 15) << 28 | rest >> 8 << 4 | rest & 15
    return (first & 0xFF >> more) << 8 * more | rest


def _itf8(number: int) -> bytes:
    """Write the shortest form, since htslib takes that for granted when it adds up the size of a block."""
    for more in range(4):
        if number < 1 << 7 * (more + 1):
            return (number | (0xFF00 >> more & 0xFF) << 8 * more).to_bytes(more + 1, "big")
    return (0xF << 36 | number >> 4 << 8 | number & 15).to_bytes(5, "big")
