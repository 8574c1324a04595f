"""gpubio index and gpubio align"""

import itertools
import re
import shlex
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option
from typer.core import TyperCommand

from gpubio import InputError
from gpubio.cli import common


class AlignCommand(TyperCommand):
    """Its --bisulfite may stand alone, which Typer cannot declare."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        def is_kind(word: str) -> bool:
            """Right or wrong; anything else is a flag or a path."""
            return bool(re.fullmatch("[A-Za-z][A-Za-z_-]*", word)) and not Path(word).exists()

        kinds = ("auto", "directional", "pbat", "non-directional")
        words = [
            "--bisulfite=auto" if word == "--bisulfite" and not (after in kinds or is_kind(after)) else word
            for word, after in itertools.pairwise([*args, ""])
        ]
        return super().parse_args(ctx, words)


def index(
    reference: Annotated[str, Argument(help="A FASTA file, compressed or not; - is standard input.")],
    out: Annotated[Path, Option("--out", "-o", help="Folder for the index. An earlier index there is replaced.")],
    bisulfite: Annotated[bool, Option("--bisulfite", help="For bisulfite reads of any library.")] = False,
    sparse: Annotated[bool, Option("--sparse", help="Under half as many seeds, for very large genomes.")] = False,
    sensitive: Annotated[
        bool | None, Option(help="Store short seeds. By default, above 268 million bases they wait for short reads.")
    ] = None,
    device: common.Device = "auto",
    threads: common.Threads = None,
    progress: common.Progress = True,
    allow_long: common.AllowLong = False,
) -> None:
    """Index a reference genome for gpubio align."""
    keywords = {name: value for name, value in locals().items() if name not in ("reference", "out")}
    from gpubio.align.data.index import build_index, check_destination
    from gpubio.runtime import notes

    check_destination(out)
    with notes.shown_elsewhere():
        built = build_index(reference, **keywords)
    for note in built._genome.notes:
        print(note, file=sys.stderr)
    print(built, f"Saved in {built.save(out)}", sep="\n")


def align(
    reference: Annotated[str, Argument(help="An index's folder, or a FASTA file.")],
    reads: Annotated[str, Argument(help="FASTQ or FASTA, compressed or not; - is standard input.")],
    mates: Annotated[str | None, Argument(help="The second file of a pair.")] = None,
    out: Annotated[str, Option("--out", "-o", help="A .sam, .sam.gz or .bam file; - is SAM on standard output.")] = "-",
    interleaved: Annotated[
        bool | None,
        Option("--interleaved/--single", "-p", help="By default, neighbours of one name in READS are mates."),
    ] = None,
    qualities: Annotated[str, Option(help="phred33, phred64 or solexa; by default the first reads tell.")] = "auto",
    bisulfite: Annotated[
        str | None,
        Option(metavar="[KIND]", help="Alone, the first reads tell the kind: directional, pbat or non-directional."),
    ] = None,
    check_library: Annotated[bool, Option(help="Refuse first reads that contradict --bisulfite.")] = True,
    scores: Annotated[str, Option(help="bwa, arioc, or changes to the first, such as mismatch=3,clip=10.")] = "bwa",
    end_to_end: Annotated[bool, Option("--end-to-end", help="Align every base, without clipping.")] = False,
    repeat_cap: Annotated[int, Option(help="The most locations that are tried for one seed.")] = 500,
    insert_size: Annotated[str | None, Option(metavar="MEAN,SD", help="By default the first pairs tell.")] = None,
    read_group: Annotated[str | None, Option("--read-group", "-R", help=r"An ID, or '@RG\tID:a\tSM:b'.")] = None,
    sort: Annotated[bool, Option("--sort", help="Sort by position, and index a BAM file.")] = False,
    mark_duplicates: Annotated[bool, Option("--mark-duplicates", help="As samtools markdup; it sorts too.")] = False,
    compression: Annotated[int, Option(help="From 0 to 9.")] = 1,
    extended_cigar: Annotated[bool, Option("--extended-cigar", help="Write = and X in place of M.")] = False,
    methylation: Annotated[
        Path | None,
        Option(metavar="FILE", help="Write the cytosines: .cov, .bedGraph, .tsv, .CpG_report.txt or .CX_report.txt."),
    ] = None,
    methylation_contexts: Annotated[str, Option(help="cpg, or all in .tsv or .CX_report.txt.")] = "cpg",
    bismark_flags: Annotated[bool, Option("--bismark-flags", help="Bismark's flags for CTOT and CTOB.")] = False,
    statistics: Annotated[Path | None, Option(metavar="DIR", help="Save the run's tables, for gpubio.load.")] = None,
    device: common.Device = "auto",
    threads: Annotated[int | None, Option("--threads", "-t", help="CPU threads; by default all.")] = None,
    progress: common.Progress = True,
    allow_long: common.AllowLong = False,
    client: common.Client = None,
    checkpoint: common.Checkpoint = None,
) -> None:
    """Place short reads on a reference, as BWA-MEM does, and write SAM or BAM."""
    keywords: dict[str, Any] = {name: value for name, value in locals().items() if name != "statistics"}
    from gpubio.align.api.mapping import map_reads
    from gpubio.align.result import TABLES
    from gpubio.runtime import notes
    from gpubio.runtime import results as summary
    from gpubio.runtime.files import inputs, result_folders

    if "=" in scores:
        changes = (part.partition("=") for part in scores.split(","))
        keywords["scores"] = {name.strip().replace("-", "_"): common.number_or_word(text) for name, _, text in changes}
    if insert_size is not None:
        keywords["insert_size"] = [*map(common.number_or_word, insert_size.split(","))]
    if reference == "-" and "-" in (reads, mates):
        raise InputError("The reference and the reads cannot both come from standard input. Give one as a file.")
    if statistics:
        tables = [f"{name}.tsv" for name in TABLES]
        result_folders.check_destination(statistics, tables, inputs.at(reference, reads, mates))
        if methylation and methylation.resolve() in [(statistics / name).resolve() for name in tables]:
            raise InputError(f"Cannot write {methylation}: it is also used for --statistics. Choose another name.")
    try:
        with notes.shown_elsewhere():
            mapped = map_reads(**keywords, _command=shlex.join(["gpubio", *sys.argv[1:]]))
    except BrokenPipeError:
        common.leave_closed_pipe()
    if statistics:
        mapped.save(statistics)
    print(*mapped.run.notes, f"{mapped}.", summary.where_and_how_long(mapped.run), sep="\n", file=sys.stderr)
