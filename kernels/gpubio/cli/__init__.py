"""The ``gpubio`` command. Each subcommand imports its analysis only when it runs, so that --help is quick."""

import gc
import sys

import typer

import gpubio
from gpubio.cli.align import AlignCommand, align, index
from gpubio.cli.bench import bench
from gpubio.cli.cell import cell
from gpubio.cli.coexpression import coexpression
from gpubio.cli.epistasis import epistasis
from gpubio.cli.hmmsearch import hmmsearch
from gpubio.cli.info import info
from gpubio.cli.lab import lab
from gpubio.cli.pbn import pbn
from gpubio.runtime import signals

BAD_INPUT = 2

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command()(coexpression)
app.command()(epistasis)
app.command()(pbn)
app.command()(cell)
app.command()(hmmsearch)
app.command()(index)
app.command(cls=AlignCommand)(align)
app.command()(bench)
app.command()(info)
app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})(lab)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"gpubio {gpubio.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(False, "--version", callback=_print_version, is_eager=True, help="Print the version."),
) -> None:
    """GPU-accelerated bioinformatics analyses that give the answers of the tools their fields trust."""


def main() -> None:
    # Importing NumPy, pandas and Numba makes objects by the hundred thousand, none of them garbage. Sweeping them
    # again and again, and once more at exit, takes a fifth of a small job's time.
    gc.set_threshold(500_000)
    try:
        with signals.exit_cleanly():
            app(prog_name="gpubio")
    except (gpubio.InputError, gpubio.DeviceError) as error:
        print(error, file=sys.stderr)
        sys.exit(BAD_INPUT)
    finally:
        gc.freeze()
