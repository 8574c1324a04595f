"""gpubio report"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def report(
    folder: Annotated[Path, Argument(help="A saved result, or the table that gpubio bench wrote.")],
    out: Annotated[str, Option("--out", "-o", metavar="FILE", help="The page to write, such as report.html.")],
) -> None:
    """Write a saved result as one HTML page, with its figures, tables, parameters and notes."""
    from gpubio_widgets.report import write_report

    write_report(folder, out)
