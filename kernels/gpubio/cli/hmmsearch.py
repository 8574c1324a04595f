"""gpubio hmmsearch"""

import itertools
import os
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from gpubio import InputError
from gpubio.cli import common
from gpubio.runtime.files.paths import as_path

if TYPE_CHECKING:
    from gpubio.hmmsearch.result import Hits
    from gpubio.runtime.files.output import Format

_CUTOFFS = {"cut_ga": "gathering", "cut_tc": "trusted", "cut_nc": "noise"}
_THRESHOLDS = [("E", "T"), ("domE", "domT"), ("incE", "incT"), ("incdomE", "incdomT")]
_EXCLUSIVE = [
    tuple(_CUTOFFS),
    *_THRESHOLDS,
    *(("max", name) for name in ("F1", "F2", "F3", "nobias")),
    ("notextw", "textw"),
    ("cpu", "threads"),
]
_KEYWORDS = [*itertools.chain(*_THRESHOLDS), "Z", "domZ", "missing_cutoffs", "F1", "F2", "F3", "remove_gaps"]
_KEYWORDS += ["assume_protein", "device", "threads", "seed", "progress", "allow_long", "client", "checkpoint"]
_OUTPUTS = ("tblout", "domtblout", "alignment", "by_protein", "report")


def _file(flag: str, text: str) -> Any:
    return Option(flag, metavar="FILE", help=text)


def _number(flag: str, text: str) -> Any:
    return Option(flag, metavar="X", help=text)


def hmmsearch(
    profiles: Annotated[str, Argument(help="A .hmm or .h3m file, compressed or not; - is standard input.")],
    targets: Annotated[str, Argument(help="Protein sequences, compressed or not; - is standard input.")],
    report: Annotated[str | None, _file("-o", "The main report; by default on standard output.")] = None,
    alignment: Annotated[str | None, _file("-A", "A Stockholm alignment of each profile's included domains.")] = None,
    tblout: Annotated[str | None, _file("--tblout", "The table of targets.")] = None,
    domtblout: Annotated[str | None, _file("--domtblout", "The table of domains.")] = None,
    acc: Annotated[bool, Option("--acc", help="Label alignments with accessions, not names.")] = False,
    noali: Annotated[bool, Option("--noali", help="Leave the alignments out of the report.")] = False,
    notextw: Annotated[bool, Option("--notextw", help="Do not limit the width of lines.")] = False,
    textw: Annotated[int | None, Option(min=120, help="The width of the report's lines; by default 120.")] = None,
    E: Annotated[float | None, _number("-E", "Report targets with E-value <= X; by default 10.")] = None,
    T: Annotated[float | None, _number("-T", "Report targets with score >= X.")] = None,
    domE: Annotated[float | None, _number("--domE", "Report domains with c-Evalue <= X; by default 10.")] = None,
    domT: Annotated[float | None, _number("--domT", "Report domains with score >= X.")] = None,
    incE: Annotated[float | None, _number("--incE", "Include targets with E-value <= X; by default 0.01.")] = None,
    incT: Annotated[float | None, _number("--incT", "Include targets with score >= X.")] = None,
    incdomE: Annotated[
        float | None, _number("--incdomE", "Include domains with c-Evalue <= X; by default 0.01.")
    ] = None,
    incdomT: Annotated[float | None, _number("--incdomT", "Include domains with score >= X.")] = None,
    cut_ga: Annotated[
        bool, Option("--cut_ga", help="Use each profile's gathering cutoffs for all thresholds.")
    ] = False,
    cut_tc: Annotated[bool, Option("--cut_tc", help="Use its trusted cutoffs.")] = False,
    cut_nc: Annotated[bool, Option("--cut_nc", help="Use its noise cutoffs.")] = False,
    max: Annotated[bool, Option("--max", help="Turn all filters off: much slower, a little more sensitive.")] = False,
    F1: Annotated[float | None, _number("--F1", "The MSV filter passes P <= X; by default 0.02.")] = None,
    F2: Annotated[float | None, _number("--F2", "The Viterbi filter passes P <= X; by default 1e-3.")] = None,
    F3: Annotated[float | None, _number("--F3", "The Forward filter passes P <= X; by default 1e-5.")] = None,
    nobias: Annotated[bool, Option("--nobias", help="Turn the composition filter off.")] = False,
    nonull2: Annotated[bool, Option("--nonull2", help="Do not correct scores for biased composition.")] = False,
    Z: Annotated[float | None, _number("-Z", "Comparisons for E-values; by default the number of targets.")] = None,
    domZ: Annotated[float | None, _number("--domZ", "Comparisons for c-Evalues; by default those reported.")] = None,
    seed: Annotated[int, Option(min=0, help="For sampling the domains of crowded regions; 0 picks any.")] = 42,
    cpu: Annotated[int | None, Option(min=0, help="The same as --threads; 0 is one thread.")] = None,
    out: Annotated[Path | None, Option("--out", metavar="DIR", help="Also save the result, for gpubio.load.")] = None,
    by_protein: Annotated[
        str | None, _file("--by-protein", "Each protein's domains without overlaps: .tsv, .csv or .gff3.")
    ] = None,
    missing_cutoffs: Annotated[
        str, Option(help="For a profile without the cutoffs: error, or evalue to hold it to the other thresholds.")
    ] = "error",
    remove_gaps: Annotated[bool, Option("--remove-gaps", help="Drop the gaps of aligned targets.")] = False,
    assume_protein: Annotated[bool, Option("--assume-protein", help="Search targets that look like DNA.")] = False,
    device: common.Device = "auto",
    threads: common.Threads = None,
    progress: common.Progress = True,
    allow_long: common.AllowLong = False,
    client: common.Client = None,
    checkpoint: common.Checkpoint = None,
) -> None:
    """Search protein sequences with profile HMMs, with the flags and the outputs of HMMER's hmmsearch."""
    flags = dict(locals())
    _refuse_clashes(flags)
    import gpubio.hmmsearch

    destinations = {name: flags[name] for name in _OUTPUTS if flags[name] is not None} | {"report": report or "-"}
    _check_destinations(destinations, out, [profiles, targets])
    keywords = {name: flags[name] for name in _KEYWORDS if flags[name] is not None}
    keywords["cutoffs"] = next((kind for flag, kind in _CUTOFFS.items() if flags[flag]), None)
    keywords |= {} if cpu is None else {"threads": cpu or 1}
    hits = gpubio.hmmsearch.search(
        profiles, targets, filters=not max, bias_filter=not nobias, null2=not nonull2, **keywords
    )
    for note in hits.run.notes:
        print(note, file=sys.stderr)
    if out:
        hits.save(out)
    _write(hits, destinations, flags)


def _refuse_clashes(flags: dict[str, Any]) -> None:
    given = {name for name, value in flags.items() if value is not None and value is not False}
    # With the fallback, the general thresholds have a use beside the cutoffs.
    displaced = _THRESHOLDS if flags["missing_cutoffs"] == "error" else []
    for group in (*_EXCLUSIVE, *((*_CUTOFFS, *pair) for pair in displaced)):
        if len(clash := [("-" if len(name) == 1 else "--") + name for name in group if name in given]) > 1:
            raise InputError(f"{' and '.join(clash)} cannot be used together. Give one of them.")
    if flags["profiles"] == flags["targets"] == "-":
        raise InputError("The profiles and the targets cannot both come from standard input. Give one as a file.")


def _formats() -> dict[str, "Format"]:
    from gpubio.hmmsearch.result import BY_PROTEIN, HMMER_TABLE, REPORT, STOCKHOLM

    return dict(zip(_OUTPUTS, (HMMER_TABLE, HMMER_TABLE, STOCKHOLM, BY_PROTEIN, REPORT), strict=True))


def _check_destinations(destinations: dict[str, str], folder: Path | None, sources: list[str]) -> None:
    from gpubio.hmmsearch.result import SAVED_FILES
    from gpubio.runtime.files import inputs, output, result_folders

    read = inputs.at(*sources)
    taken = {}
    if folder:
        result_folders.check_destination(folder, SAVED_FILES, read)
        saved = ("", result_folders.RUN_FILE, result_folders.ORIGINALS, *SAVED_FILES)
        taken = {(as_path(folder) / name).resolve(): "--out" for name in saved}
    for name, path in destinations.items():
        output.check(path, _formats()[name], read)
        if file := output.regular_file(path):
            if file in taken:
                raise InputError(f"Cannot write {path}: it is also used for {taken[file]}. Choose another name.")
            taken[file] = "another output"


def _write(hits: "Hits", destinations: dict[str, str], flags: dict[str, Any]) -> None:
    from gpubio.hmmsearch.writing import report as banner
    from gpubio.hmmsearch.writing import report as main
    from gpubio.hmmsearch.writing import sections, stockholm, tables
    from gpubio.runtime.files import output

    origin = sections.Origin(hits.run, shlex.join(["gpubio", *sys.argv[1:]]), flags)
    selection = hits._selection
    width = 0 if flags["notextw"] else flags["textw"] or banner.DEFAULT_WIDTH
    texts = {  # generators, so only those asked for do any work
        "tblout": tables.tblout(selection, origin),
        "domtblout": tables.domtblout(selection, origin),
        "alignment": stockholm.multiple_alignments(selection, origin, wrap=bool(width)),
        "report": main.report(selection, origin, banner.Layout(not flags["noali"], width, flags["acc"])),
    }
    cut_short = False
    for name, path in destinations.items():
        try:
            if name == "by_protein":
                hits.write_by_protein(path)
            elif path != os.devnull:
                output.write(path, texts[name], _formats()[name])
        except BrokenPipeError:
            cut_short = True
    if cut_short:
        common.leave_closed_pipe()
