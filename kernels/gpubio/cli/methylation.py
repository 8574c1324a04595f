"""gpubio methylation"""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gpubio import InputError
from gpubio.align.options.methylation import HostJobOptions, MethylationOptions
from gpubio.cli import common


@common.with_flags
def methylation(
    reference: Annotated[str, Argument(help="An index's folder, or a FASTA file.")],
    alignments: Annotated[
        str, Argument(help="A BAM, SAM or CRAM file of bisulfite reads, in any order; - is standard input.")
    ],
    *,
    counting: MethylationOptions,
    statistics: Annotated[Path | None, Option(metavar="DIR", help="Save the run's tables, for gpubio.load.")] = None,
    job_options: HostJobOptions,
) -> None:
    """Count methylation in aligned bisulfite reads, as Bismark's methylation extractor does."""
    from gpubio.align.api.methylation import count_in_file
    from gpubio.align.result import METHYLATION_TABLES
    from gpubio.runtime import notes, results
    from gpubio.runtime.files import inputs, result_folders

    if statistics:
        files = {(statistics / f"{name}.tsv").resolve(): f"{name}.tsv" for name in METHYLATION_TABLES}
        result_folders.check_destination(statistics, files.values(), inputs.at(reference, alignments))
        if taken := [path for path in counting.methylation_paths().values() if Path(path).resolve() in files]:
            raise InputError(f"Cannot write {taken[0]}: it is also used for --statistics. Choose another name.")
    try:
        with notes.shown_elsewhere():
            counted = count_in_file(reference, alignments, counting, job_options)
    except BrokenPipeError:
        common.leave_closed_pipe()
    if statistics:
        counted.save(statistics)
    print(*counted.run.notes, f"{counted}.", results.where_and_how_long(counted.run), sep="\n", file=sys.stderr)
