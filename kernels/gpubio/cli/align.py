"""The commands gpubio index and gpubio align."""

import dataclasses
import itertools
import os
import re
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option
from typer.core import TyperCommand

from gpubio import InputError
from gpubio.align.options.alignment import LIBRARIES, AlignmentOptions
from gpubio.align.options.reading import IndexOptions, InputOptions
from gpubio.align.options.writing import OutputOptions
from gpubio.cli import common
from gpubio.runtime import options
from gpubio.runtime.errors import counted
from gpubio.runtime.jobs.options import JobOptions, LocalJobOptions

if TYPE_CHECKING:
    from gpubio.align.reading.lanes import Lane


class AlignCommand(TyperCommand):
    """Lets --bisulfite stand without a value, which Typer cannot declare."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        def is_kind(word: str) -> bool:
            """Whether the word is meant as a kind of library, even a misspelt one, and is no flag or path."""
            return bool(re.fullmatch("[A-Za-z][A-Za-z_-]*", word)) and not Path(word).exists()

        words = [
            "--bisulfite=auto" if word == "--bisulfite" and not (after in LIBRARIES or is_kind(after)) else word
            for word, after in itertools.pairwise([*args, ""])
        ]
        return super().parse_args(ctx, words)


_THREADS = dataclasses.replace(
    JobOptions.__dataclass_fields__["threads"].metadata[options.Option], flags=("--threads", "-t")
)


@dataclasses.dataclass(frozen=True)
class BwaJobOptions(JobOptions):
    """The usual options, with bwa's -t for the threads."""

    threads: int | None = dataclasses.field(default=_THREADS.default, metadata={options.Option: _THREADS})


@common.with_flags
def index(
    reference: Annotated[
        str, Argument(help="A FASTA file, compressed or not, or the prefix of BWA's index; - is standard input.")
    ],
    out: Annotated[
        Path | None,
        Option(
            "--out",
            "-o",
            help="Folder for the index. An earlier index there is replaced. By default it is the reference's name with "
            ".gpubio added, where gpubio align and gpubio mem find it.",
        ),
    ] = None,
    *,
    indexing: IndexOptions,
    job_options: LocalJobOptions,
) -> None:
    """Index a reference genome for gpubio align."""
    from gpubio.align.api.indexing import index_reference
    from gpubio.align.data.index import check_destination
    from gpubio.align.reading.beside_reference import INDEX_SUFFIX, source_file

    if out is None and not source_file(reference):
        raise InputError(
            f"{reference} is not a file, so the index has no place beside it. Give a FASTA file, or --out."
        )
    out = out or Path(reference + INDEX_SUFFIX)
    check_destination(out)
    built = index_reference(reference, indexing, job_options)
    for note in built.notes:
        print(note, file=sys.stderr)
    print(built, f"Saved in {built.save(out)}", sep="\n")


@common.with_flags
def align(
    reference: Annotated[str, Argument(help="An index's folder, a FASTA file, or the prefix of BWA's index.")],
    reads: Annotated[
        str,
        Argument(help="FASTQ, FASTA, BAM or CRAM; - is standard input. Put commas between the files of several lanes."),
    ],
    mates: Annotated[str | None, Argument(help="The second file of each lane's pair.")] = None,
    out: Annotated[
        str, Option("--out", "-o", help="A .sam, .sam.gz, .bam or .cram file; - is SAM on standard output.")
    ] = "-",
    read_group: Annotated[
        list[str] | None,
        Option(
            "--read-group",
            "-R",
            help=r"An ID, or a whole line such as '@RG\tID:run1\tSM:sample1'. Give one for all lanes, or one for each.",
        ),
    ] = None,
    *,
    reading: InputOptions,
    alignment: AlignmentOptions,
    writing: OutputOptions,
    statistics: Annotated[Path | None, Option(metavar="DIR", help="Save the run's tables, for gpubio.load.")] = None,
    quiet: Annotated[bool, Option("--quiet", help="Print only warnings and errors at the end.")] = False,
    job_options: BwaJobOptions,
) -> None:
    """Place short reads on a reference, as BWA-MEM does, and write SAM, BAM or CRAM."""
    from gpubio.align.api.mapping import Plan
    from gpubio.align.api.planned_reference import files_of
    from gpubio.align.result import TABLES
    from gpubio.runtime import notes, results
    from gpubio.runtime.files import inputs, result_folders

    lanes = _lanes(reads, mates, read_group or [])
    if statistics:
        files = [file for lane in lanes for file in (lane.reads, lane.mates)]
        tables = [f"{name}.tsv" for name in TABLES]
        result_folders.check_destination(statistics, tables, files_of(reference, reading) | inputs.at(*files))
        for path in filter(None, (*writing.methylation_paths().values(), writing.duplicate_metrics)):
            if Path(path).resolve() in [(statistics / name).resolve() for name in tables]:
                raise InputError(f"Cannot write {path}: it is also used for --statistics. Choose another name.")
    command = shlex.join(["gpubio", *sys.argv[1:]])
    try:
        with notes.shown_elsewhere():
            mapped = Plan(reference, lanes, None, out, reading, alignment, writing, job_options, command).run()
    except BrokenPipeError:
        common.leave_closed_pipe()
    if statistics:
        mapped.save(statistics)
    for line in (*mapped.run.notes, f"{mapped}.", results.where_and_how_long(mapped.run)):
        if not quiet or line.startswith(notes.WARNING_PREFIX):
            print(line, file=sys.stderr)


def _lanes(reads: str, mates: str | None, read_groups: list[str]) -> list["Lane"]:
    from gpubio.align.reading.lanes import Lane

    def files(given: str) -> list[str]:
        return [given] if os.path.exists(given) else given.split(",")  # noqa: PTH110 - it takes a name of any length

    firsts = files(reads)
    seconds = [None] * len(firsts) if mates is None else files(mates)
    groups: Sequence[str | None] = (
        read_groups if len(read_groups) > 1 else [next(iter(read_groups), None)] * len(firsts)
    )
    if len(seconds) != len(firsts):
        raise InputError(f"The reads have {counted(len(firsts), 'lane')} and the mates {len(seconds)}. Give as many.")
    if len(groups) != len(firsts):
        raise InputError(
            f"There are {len(groups)} read groups for {counted(len(firsts), 'lane')}. Give one, or one for each lane."
        )
    return list(map(Lane, firsts, seconds, groups))
