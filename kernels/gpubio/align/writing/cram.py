"""CRAM output. htslib turns the run's BAM into CRAM as it is written."""

import contextlib
import hashlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from gpubio.align.data.genome import Genome, letters_of
from gpubio.align.reading.cram import OUTPUT, SamtoolsView, require_pysam
from gpubio.align.writing.destination import Destination
from gpubio.runtime.errors import InputError
from gpubio.runtime.files import output
from gpubio.runtime.files.paths import AnyPath
from gpubio.runtime.jobs.job import Job

INDEX_SUFFIX = ".crai"
BASES_AT_ONCE = 2**22
_PIPE_BYTES = 2**16


class CramDestination(Destination):
    """Takes BAM, best at level 0, and holds CRAM 3.0. The header must give each sequence's M5, as ours does.

    With ``is_indexed``, the records must be sorted, and ``index`` is the content of the .crai file after ``close``.
    """

    def __init__(
        self, path: AnyPath, cleanup: contextlib.ExitStack, genome: Genome, job: Job, *, is_indexed: bool
    ) -> None:
        require_pysam(f"Writing {path}")
        super().__init__(path, cleanup)
        self._genome = genome
        self._job = job
        self._is_indexed = is_indexed
        self.index = b""

    def open(self) -> None:
        super().open()
        self._work = self.folder / "htslib"
        with output.blaming(self.path):
            self._work.mkdir()
            with self._job.stage("preparing CRAM's reference"):
                is_exact = _write_sequences(self._genome, self._work, self._job)
            arguments = ["-O", f"cram,version=3.0,no_ref={int(not is_exact)}", "-o"]
            arguments += [f"{OUTPUT}##idx##index{INDEX_SUFFIX}", "--write-index"] if self._is_indexed else [OUTPUT]
            self._htslib = SamtoolsView(arguments, self._work, self._job.threads.count)
        # The CRAM passes through this process, so that a full disk is reported as for any other output.
        self._cleanup.callback(self._htslib.end_input)
        copier = self._cleanup.enter_context(ThreadPoolExecutor(1, thread_name_prefix="gpubio-cram"))
        self._cleanup.callback(self._htslib.kill)
        self._copied = copier.submit(self._copy)

    def write(self, data: bytes | memoryview) -> None:
        try:
            self._htslib.input.write(data)
        except BrokenPipeError:
            pass
        else:
            return
        self._wait()
        raise RuntimeError("htslib ended before its input did.")

    def close(self) -> None:
        self._htslib.end_input()
        self._wait()
        super().close()
        if self._is_indexed:
            with output.blaming(self.path):
                self.index = (self._work / f"index{INDEX_SUFFIX}").read_bytes()

    def _copy(self) -> None:
        with self._htslib.output as cram:  # closing it ends htslib, should the copy fail
            while data := cram.read1(_PIPE_BYTES):
                super().write(data)

    def _wait(self) -> None:
        self._job.threads.result_of(self._copied)
        if failure := self._htslib.failure():
            raise InputError(f"Cannot write {self.path}: {failure[:300]}. If the disk is full, choose another place.")


def _write_sequences(genome: Genome, folder: Path, job: Job) -> bool:
    """Write each sequence to a file named by its MD5. Given a FASTA file, htslib would put its path in the header.

    Returns whether all are as in the user's FASTA file. They are not if that has U, which the genome holds as T. The
    CRAM file must then hold its own bases, or it could not be decoded.
    """
    numbers = list({md5: number for number, md5 in enumerate(genome.md5s)}.values())
    pieces = []
    for number in numbers:
        (folder / genome.md5s[number]).touch()
        pieces += [(number, start) for start in range(0, genome.lengths[number], BASES_AT_ONCE)]
    inexact = []

    def write(first: int, last: int) -> None:
        for number, start in pieces[first:last]:
            with (folder / genome.md5s[number]).open("r+b") as file:
                file.seek(start)
                file.write(letters_of(genome, number, start, start + BASES_AT_ONCE).data)

    def check(first: int, last: int) -> None:
        for number in numbers[first:last]:
            md5 = genome.md5s[number]
            with (folder / md5).open("rb") as file:
                if hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest() != md5:
                    inexact.append(number)

    job.threads.for_ranges(write, len(pieces), 1, measure=True)
    job.threads.for_ranges(check, len(numbers), 1)
    return not inexact
