"""gpubio methylation"""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gpubio.align.options.methylation import MethylationOptions
from gpubio.cli import common
from gpubio.runtime.jobs.options import LocalJobOptions


@common.with_flags
def methylation(
    reference: Annotated[str, Argument(help="An index's folder, or a FASTA file.")],
    alignments: Annotated[str, Argument(help="A BAM, SAM or CRAM file of bisulfite reads, in any order.")],
    *,
    counting: MethylationOptions,
    statistics: Annotated[Path | None, Option(metavar="DIR", help="Save the run's tables, for gpubio.load.")] = None,
    job_options: LocalJobOptions,
) -> None:
    """Count methylation in aligned bisulfite reads, as Bismark's methylation extractor does."""
    from gpubio.align.api.methylation import Plan
    from gpubio.runtime import notes, results

    with notes.shown_elsewhere():
        counted = Plan(reference, alignments, counting, job_options).run()
    if statistics:
        counted.save(statistics)
    print(*counted.run.notes, f"{counted}.", results.where_and_how_long(counted.run), sep="\n", file=sys.stderr)
