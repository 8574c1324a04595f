"""The options for counting methylation and for its tables."""

import dataclasses
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

from gpubio.runtime import options
from gpubio.runtime.errors import InputError
from gpubio.runtime.files import output
from gpubio.runtime.files.paths import AnyPath, as_path
from gpubio.runtime.jobs.options import JobOptions
from gpubio.runtime.options import Auto, Options, Without

COVERAGE, BEDGRAPH, TSV, REPORT = range(4)
"""The layouts of a table of cytosines."""
ENDS = ("ignore", "ignore_3prime", "ignore_r2", "ignore_3prime_r2")
"""The option for each end of a pair. An end's number is twice its mate's, from 0, plus 1 if it is the 3' end."""
M_BIAS = output.Format("Bismark's M-bias report", (".txt",))
HostJobOptions = Annotated[JobOptions, Without({"device", "allow_long", "client", "checkpoint"})]
"""For counting in a file, which goes as fast as the host can unpack it."""

_MERGED_SUFFIX = "merged_cpg_evidence.cov"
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
_MOST_BASES = 2**31 - 1


class CytosineTable(NamedTuple):
    path: AnyPath
    layout: int
    has_all_contexts: bool
    is_merged: bool
    """Whether the two strands of a CpG share a line."""


def _cytosine_table(path: AnyPath, contexts: str, merge_cpg: bool) -> CytosineTable:
    """Return the table that a name asks for. Some formats fix the contexts, and a report's strands stay apart."""
    name = as_path(path).name.lower().removesuffix(".gz")
    for suffix, (layout, holds) in _CYTOSINE_SUFFIXES.items():
        if name.endswith(suffix):
            is_merged = (merge_cpg and layout != REPORT) or name.endswith(_MERGED_SUFFIX)
            return CytosineTable(path, layout, (holds or contexts) == "all", is_merged)
    if name.endswith(_OTHER_CYTOSINE_SUFFIXES):
        raise InputError(
            f"Cannot write methylation to {os.fspath(path)} in that format. Give a name that ends in .cov, .bedGraph, "
            ".tsv, .CpG_report.txt or .CX_report.txt, with or without .gz."
        )
    output.require_suffix(path, output.Format("a table of cytosines", (".cov", ".bedGraph")))
    return CytosineTable(path, TSV if contexts == "all" else COVERAGE, contexts == "all", merge_cpg)


def _paths(_: str, given: Any) -> tuple[AnyPath, ...] | None:
    if given is None:
        return None
    return (tuple(given) or None) if isinstance(given, list | tuple) else (given,)


def _ignored_bases(name: str, where: str) -> Any:
    """Bismark spells these flags with underscores."""
    flags = tuple(dict.fromkeys(("--" + name.replace("_", "-"), "--" + name)))
    about = f"The bases to leave out of the methylation counts {where}. By default, those that the M-bias shows biased."
    return options.whole_number("auto", 0, _MOST_BASES, help=about, auto=True, flags=flags, metavar="N")


@dataclass(frozen=True)
class CallOptions(Options):
    """Which methylation calls count."""

    min_base_quality: int = options.whole_number(
        20, 0, 93, help="The lowest quality of a base that counts towards methylation."
    )
    min_mapq: int = options.whole_number(10, 0, 255, help="The lowest MAPQ of a read that counts towards methylation.")
    ignore: int | Auto = _ignored_bases("ignore", "at the 5' end of read 1, or of a single read")
    ignore_r2: int | Auto = _ignored_bases("ignore_r2", "at the 5' end of read 2")
    ignore_3prime: int | Auto = _ignored_bases("ignore_3prime", "at the 3' end of read 1, or of a single read")
    ignore_3prime_r2: int | Auto = _ignored_bases("ignore_3prime_r2", "at the 3' end of read 2")

    def given_ends(self) -> dict[str, int]:
        """Return the ends that the user has set. The others are left to the M-bias."""
        return {name: bases for name in ENDS if (bases := getattr(self, name)) != "auto"}


@dataclass(frozen=True)
class MethylationOptions(CallOptions):
    methylation: AnyPath | Sequence[AnyPath] | None = options.option(
        None,
        "Where to write a table of cytosines. The name's ending picks the format: .cov, .bedGraph, .tsv, "
        ".CpG_report.txt or .CX_report.txt. For several tables, repeat the flag, or in Python give a list.",
        _paths,
        metavar="FILE",
        is_repeatable=True,
    )
    methylation_contexts: str = options.choice(
        "cpg", ("cpg", "all"), "Which cytosines a .tsv table lists. The other formats fix their contexts."
    )
    merge_cpg: bool = options.flag(
        False,
        "Give both strands of a CpG one line, in all tables but Bismark's reports.",
        flags=("--merge-cpg", "--merge_CpG"),
    )
    m_bias: AnyPath | None = options.option(
        None, "Where to write the methylation at each cycle, as in Bismark's M-bias.txt.", metavar="FILE"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        tables = self.cytosine_tables()
        if tables and self.methylation_contexts == "all" and not any(table.has_all_contexts for table in tables):
            raise InputError(
                f"Cannot write all contexts to {os.fspath(tables[0].path)}: its format cannot tell CpG from CHG and "
                "CHH. Give a name that ends in .tsv or .CX_report.txt, or set methylation_contexts to cpg."
            )
        if self.merge_cpg and not any(table.is_merged for table in tables):
            raise InputError("merge_cpg has no table to merge. Give methylation a .cov, .bedGraph or .tsv file.")
        if self.m_bias is not None:
            if as_path(self.m_bias).suffix.lower() in (".bz2", ".xz"):
                raise InputError(f"Cannot write {self.m_bias} in that format. Give a name that ends in .txt or .gz.")
            output.require_suffix(self.m_bias, M_BIAS)

    def cytosine_tables(self) -> list[CytosineTable]:
        paths = _paths("methylation", self.methylation) or ()
        return [_cytosine_table(path, self.methylation_contexts, self.merge_cpg) for path in paths]

    def methylation_options_given(self) -> list[str]:
        """Return the names of the options that were set, and that make sense only for bisulfite reads."""
        fields = dataclasses.fields(MethylationOptions)
        given = [field.name for field in fields if getattr(self, field.name) != field.default]
        return [name for name in given if name != "methylation_contexts"]

    def methylation_paths(self) -> dict[str, AnyPath]:
        """Return the places that will be written, by what a message calls each."""
        tables = self.cytosine_tables()
        numbers = [f" {number}" for number in range(1, len(tables) + 1)] if len(tables) > 1 else [""]
        paths = {f"methylation table{number}": table.path for number, table in zip(numbers, tables, strict=False)}
        return paths if self.m_bias is None else paths | {"M-bias report": self.m_bias}

    def methylation_parameters(self) -> dict[str, Any]:
        """Return the options that shape the counts, as run.json holds them."""
        has_all_contexts = any(table.has_all_contexts for table in self.cytosine_tables())
        parameters = {"methylation_contexts": "all" if has_all_contexts else self.methylation_contexts}
        return parameters | {field.name: getattr(self, field.name) for field in dataclasses.fields(CallOptions)}

    def methylation_identity(self) -> dict[str, Any]:
        """Return what a checkpoint's calls depend on, beside those parameters."""
        return {"methylation": self.methylation is not None}
