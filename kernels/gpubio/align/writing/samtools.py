"""Sorting, marking duplicates and indexing, by the samtools inside pysam.

Each step is a child process: in this one it would take over standard output, and could not be cancelled.
"""

import importlib.util
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from gpubio.align.options import LONGEST_READ
from gpubio.align.sizing import MOST_SAMTOOLS_THREADS
from gpubio.runtime.compute.threads import SECONDS_BETWEEN_REPORTS
from gpubio.runtime.errors import InputError
from gpubio.runtime.jobs.job import Job

SORTING_MEGABYTES = 1024

_CHILD = """
import ctypes, os, signal, sys
if sys.platform == "linux":  # end with the parent, even if that is killed outright
    PR_SET_PDEATHSIG = 1
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != int(sys.argv[1]):
        sys.exit(1)
import pysam
try:
    getattr(pysam.samtools, sys.argv[2])(*sys.argv[3:], catch_stdout=False)
except pysam.SamtoolsError as error:
    sys.exit(error.value.rpartition("stderr=")[2] or error.value)
"""


def require() -> None:
    if importlib.util.find_spec("pysam") is None:
        raise InputError("Sorting needs pysam, which is not installed. Run `pip install pysam`, or leave it unsorted.")


def sort(source: Path, target: Path, level: int, job: Job) -> None:
    options = ["-m", f"{max(1, SORTING_MEGABYTES // _threads(job))}M", "-T", target.with_name("sorting")]
    _run(job, "sort", *options, *_writing(f"bam,level={level}"), "-o", target, source)


def mark_duplicates(source: Path, target: Path, job: Job, *, bisulfite: bool) -> None:
    # After conversion the two strands are different molecules, even where they have the same ends.
    strands = ["--barcode-tag", "XG"] if bisulfite else []
    options = ["-S", "-l", LONGEST_READ, "-T", target.with_name("marking"), *strands]
    _run(job, "markdup", *options, *_writing("bam,level=1"), source, target)


def to_sam(source: Path, target: Path, level: int | None, job: Job) -> None:
    _run(job, "view", "-h", *_writing("sam" if level is None else f"sam.gz,level={level}"), "-o", target, source)


def index(source: Path, target: Path, job: Job, *, is_csi: bool) -> None:
    _run(job, "index", "-c" if is_csi else "-b", source, target)


def _writing(form: str) -> list[object]:
    return ["--no-PG", "--output-fmt", form]


def _threads(job: Job) -> int:
    return min(job.threads.count, MOST_SAMTOOLS_THREADS)


def _run(job: Job, tool: str, *arguments: object) -> None:
    """Run one tool. A failure is raised as an OSError, since its usual cause is a full disk."""
    command = [sys.executable, "-P", "-c", _CHILD, *map(str, (os.getpid(), tool, "-@", _threads(job), *arguments))]
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log) as child,
    ):
        try:
            while not _has_ended(child):
                job.report()
        finally:
            child.kill()
            child.wait()
        if child.returncode:
            log.seek(0)
            said = " ".join(log.read().decode(errors="replace").split())[-300:]
            raise OSError(0, f"samtools {tool} failed ({said or f'status {child.returncode}'})")


def _has_ended(child: subprocess.Popen[bytes]) -> bool:
    try:
        child.wait(SECONDS_BETWEEN_REPORTS)
    except subprocess.TimeoutExpired:
        return False
    return True
