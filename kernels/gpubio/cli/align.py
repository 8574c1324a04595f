"""The commands gpubio index and gpubio align."""

import dataclasses
import itertools
import re
import shlex
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option
from typer.core import TyperCommand

from gpubio import InputError
from gpubio.align.options.alignment import LIBRARIES, AlignmentOptions
from gpubio.align.options.reading import IndexOptions, InputOptions
from gpubio.align.options.writing import OutputOptions
from gpubio.cli import common
from gpubio.runtime import options
from gpubio.runtime.jobs.options import JobOptions, LocalJobOptions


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
    reference: Annotated[str, Argument(help="A FASTA file, compressed or not; - is standard input.")],
    out: Annotated[Path, Option("--out", "-o", help="Folder for the index. An earlier index there is replaced.")],
    *,
    indexing: IndexOptions,
    job_options: LocalJobOptions,
) -> None:
    """Index a reference genome for gpubio align."""
    from gpubio.align.api.indexing import index_reference
    from gpubio.align.data.index import check_destination

    check_destination(out)
    built = index_reference(reference, indexing, job_options)
    for note in built.notes:
        print(note, file=sys.stderr)
    print(built, f"Saved in {built.save(out)}", sep="\n")


@common.with_flags
def align(
    reference: Annotated[str, Argument(help="An index's folder, or a FASTA file.")],
    reads: Annotated[str, Argument(help="FASTQ or FASTA, compressed or not; - is standard input.")],
    mates: Annotated[str | None, Argument(help="The second file of a pair.")] = None,
    out: Annotated[str, Option("--out", "-o", help="A .sam, .sam.gz or .bam file; - is SAM on standard output.")] = "-",
    *,
    reading: InputOptions,
    alignment: AlignmentOptions,
    writing: OutputOptions,
    statistics: Annotated[Path | None, Option(metavar="DIR", help="Save the run's tables, for gpubio.load.")] = None,
    job_options: BwaJobOptions,
) -> None:
    """Place short reads on a reference, as BWA-MEM does, and write SAM or BAM."""
    from gpubio.align.api.mapping import Plan
    from gpubio.align.result import TABLES
    from gpubio.runtime import notes, results
    from gpubio.runtime.files import inputs, result_folders

    if statistics:
        tables = [f"{name}.tsv" for name in TABLES]
        result_folders.check_destination(statistics, tables, inputs.at(reference, reads, mates))
        for path in filter(None, (*writing.methylation_paths().values(), writing.duplicate_metrics)):
            if Path(path).resolve() in [(statistics / name).resolve() for name in tables]:
                raise InputError(f"Cannot write {path}: it is also used for --statistics. Choose another name.")
    command = shlex.join(["gpubio", *sys.argv[1:]])
    try:
        with notes.shown_elsewhere():
            mapped = Plan(reference, reads, mates, out, reading, alignment, writing, job_options, command).run()
    except BrokenPipeError:
        common.leave_closed_pipe()
    if statistics:
        mapped.save(statistics)
    print(*mapped.run.notes, f"{mapped}.", results.where_and_how_long(mapped.run), sep="\n", file=sys.stderr)
