"""The options for counting methylation and for its tables."""

import os
from dataclasses import dataclass
from typing import Any, NamedTuple

from gpubio.runtime import options
from gpubio.runtime.errors import InputError
from gpubio.runtime.files import output
from gpubio.runtime.files.paths import AnyPath, as_path
from gpubio.runtime.options import Options

COVERAGE, BEDGRAPH, TSV, REPORT = range(4)
"""The layouts of a table of cytosines."""
_CYTOSINE_SUFFIXES = {
    "cpg_report.txt": (REPORT, "cpg"),
    "cx_report.txt": (REPORT, "all"),
    ".cov": (COVERAGE, "cpg"),
    ".bedgraph": (BEDGRAPH, "cpg"),
    ".bdg": (BEDGRAPH, "cpg"),
    ".bg": (BEDGRAPH, "cpg"),
    ".tsv": (TSV, None),
}
_OTHER_CYTOSINE_SUFFIXES = (".bz2", ".xz", ".bedmethyl", ".bigbed", ".bb", ".cgmap", ".methylkit")


class CytosineFormat(NamedTuple):
    layout: int
    contexts: str
    """Either "cpg" or "all"."""
    is_compressed: bool


def cytosine_format(path: AnyPath, contexts: str) -> CytosineFormat:
    """Return the format that the name of a table of cytosines asks for. Some formats fix the contexts."""
    whole = as_path(path).name.lower()
    name = whole.removesuffix(".gz")
    is_compressed = whole.endswith(".gz")
    for suffix, (layout, holds) in _CYTOSINE_SUFFIXES.items():
        if name.endswith(suffix):
            if holds == "cpg" and contexts == "all":
                raise InputError(
                    f"Cannot write all contexts to {os.fspath(path)}: its format cannot tell CpG from CHG and CHH. "
                    "Give a name that ends in .tsv or .CX_report.txt, or set methylation_contexts to cpg."
                )
            return CytosineFormat(layout, holds or contexts, is_compressed)
    if name.endswith(_OTHER_CYTOSINE_SUFFIXES):
        raise InputError(
            f"Cannot write methylation to {os.fspath(path)} in that format. Give a name that ends in .cov, .bedGraph, "
            ".tsv, .CpG_report.txt or .CX_report.txt, with or without .gz."
        )
    output.require_suffix(path, output.Format("a table of cytosines", (".cov", ".bedGraph")))
    return CytosineFormat(TSV if contexts == "all" else COVERAGE, contexts, is_compressed)


@dataclass(frozen=True)
class MethylationOptions(Options):
    methylation: AnyPath | None = options.option(
        None,
        "Where to write the table of cytosines. The name's ending picks the format: .cov, .bedGraph, .tsv, "
        ".CpG_report.txt or .CX_report.txt.",
        metavar="FILE",
    )
    methylation_contexts: str = options.choice(
        "cpg",
        ("cpg", "all"),
        "Which cytosines that table lists. To list all, its format must name their contexts: .tsv or .CX_report.txt.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.methylation is not None:
            contexts = cytosine_format(self.methylation, self.methylation_contexts).contexts
            object.__setattr__(self, "methylation_contexts", contexts)

    def methylation_options_given(self) -> list[str]:
        """Return the names of the options that were set, and that make sense only for bisulfite reads."""
        return [] if self.methylation is None else ["methylation"]

    def methylation_paths(self) -> dict[str, AnyPath]:
        """Return the places that will be written, by what a message calls each."""
        return {} if self.methylation is None else {"methylation table": self.methylation}

    def methylation_parameters(self) -> dict[str, Any]:
        """Return the options that shape the counts, as run.json holds them."""
        return {"methylation_contexts": self.methylation_contexts}

    def methylation_identity(self) -> dict[str, Any]:
        """Return what a checkpoint's calls depend on, beside those parameters."""
        return {"methylation": self.methylation is not None}
