"""The result of a search."""

import dataclasses
import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gpubio.hmmsearch.data.hits import TABLES, Candidates, HitRecord
from gpubio.hmmsearch.method import architectures
from gpubio.hmmsearch.method.selection import Selection
from gpubio.hmmsearch.options import Thresholds
from gpubio.hmmsearch.writing import gff, report, stockholm, tables
from gpubio.hmmsearch.writing import report as alignments
from gpubio.hmmsearch.writing.report import Layout
from gpubio.hmmsearch.writing.sections import Origin
from gpubio.runtime import checks, results
from gpubio.runtime.errors import InputError, counted, listed
from gpubio.runtime.files import inputs, output
from gpubio.runtime.files.output import Format
from gpubio.runtime.files.paths import AnyPath
from gpubio.runtime.files.result_folders import Saved, write_saved
from gpubio.runtime.files.runs import Run

if TYPE_CHECKING:
    from pyhmmer.plan7 import HMM

SAVED_FILES = [*(f"{name}.tsv" for name in ("hits", "domains", "funnel", *TABLES)), "alignments.npy"]
HMMER_TABLE = Format("HMMER's table, with blanks between its columns", (".tbl", ".txt"))
REPORT = Format("HMMER's report", (".txt", ".out"))
STOCKHOLM = Format("a Stockholm alignment", (".sto", ".stk", ".sth", ".stockholm", ".aln"))
GFF_SUFFIXES = (".gff3", ".gff")
BY_PROTEIN = Format("a table or GFF3", (".tsv", *GFF_SUFFIXES, ".csv"))
_FALLBACK_NOTE = "Held to the general thresholds, for lack of cutoffs: "
_SUMMARY_COLUMNS = ["target", "profile", "evalue", "score", "reported_domains", "included", "description"]


class _Unchanged:
    def __repr__(self) -> str:
        return "unchanged"


_UNCHANGED: Any = _Unchanged()


@dataclass(frozen=True, eq=False, repr=False)
class Hits:
    """What ``search`` found. Names may repeat, so tables also have ``profile_index`` and ``target_index``, from 0.

    Positions count from 1 and include both ends. Scores and biases are in bits.
    """

    run: Run
    _selection: Selection

    @functools.cached_property
    def table(self) -> pd.DataFrame:
        """A row for each reported pair of a profile and a target, as in --tblout.

        Coverage is the share of the profile, or of the target, that the alignments of its reported domains span.
        """
        return pd.DataFrame(self._selection.hit_columns())

    @functools.cached_property
    def domains(self) -> pd.DataFrame:
        """A row for each reported domain, as in --domtblout.

        ``c_evalue``, which ``domE`` and ``incdomE`` test, is conditional: it counts only the profile's reported
        targets (domZ). ``i_evalue`` is independent: it counts the whole database (Z).
        """
        return pd.DataFrame(self._selection.domain_columns())

    @functools.cached_property
    def funnel(self) -> pd.DataFrame:
        """For each profile, how many targets passed each filter, were reported and were included."""
        return pd.DataFrame(self._selection.funnel_columns())

    def alignment(self, row: int | pd.Series, *, width: int | None = 120) -> str:
        """A domain's alignment as hmmsearch prints it. ``row`` is a row of ``domains``, or its number."""
        rows = self._selection.domain_rows
        if not len(rows):
            raise InputError("No domain is reported, so there is no alignment. Loosen the thresholds.")
        number = checks.whole_number("row", row.name if isinstance(row, pd.Series) else row, 0, len(rows) - 1)
        return alignments.of_domain(self._selection.candidates, rows[number], _text_width(width))

    def by_protein(self, *, Z: float | None = None, max_overlap: int = 0, included_only: bool = True) -> pd.DataFrame:
        """Each protein's domains from left to right, a row each, with its ``architecture``.

        The included rows of ``domains`` compete, or all of them; ``domains_row`` leads back there. Of two whose
        alignments share more than ``max_overlap`` residues, the higher score stays. E-values are for ``Z``
        comparisons: as in hmmscan, by default the number of profiles.
        """
        comparisons = len(self._selection.candidates.profiles) if Z is None else Z
        return architectures.protein_table(
            self._selection,
            checks.number("Z", comparisons, 0, above_low=True),
            checks.whole_number("max_overlap", max_overlap, 0),
            checks.flag("included_only", included_only),
        )

    def with_thresholds(
        self,
        *,
        cutoffs: str | None = _UNCHANGED,
        E: float = _UNCHANGED,
        T: float | None = _UNCHANGED,
        domE: float = _UNCHANGED,
        domT: float | None = _UNCHANGED,
        incE: float = _UNCHANGED,
        incT: float | None = _UNCHANGED,
        incdomE: float = _UNCHANGED,
        incdomT: float | None = _UNCHANGED,
        Z: float | None = _UNCHANGED,
        domZ: float | None = _UNCHANGED,
        missing_cutoffs: str = _UNCHANGED,
    ) -> "Hits":
        """What a search with these thresholds would give, without searching again.

        A threshold that is not given stays, unless a given one takes its place: E that of T, T that of E, and
        ``cutoffs`` that of all. ``cutoffs=None`` goes back to E-values.
        """
        changes = {name: value for name, value in locals().items() if name != "self" and value is not _UNCHANGED}
        return self._selecting(self.run, self._selection.candidates, self._selection.thresholds.changed(changes))

    def write_tblout(self, path: AnyPath) -> None:
        """hmmsearch's table of targets. Here and in the other reports, "-" is standard output."""
        self._write(path, tables.tblout(self._selection, Origin(self.run)), HMMER_TABLE)

    def write_domtblout(self, path: AnyPath) -> None:
        """hmmsearch's table of domains."""
        self._write(path, tables.domtblout(self._selection, Origin(self.run)), HMMER_TABLE)

    def write_report(
        self, path: AnyPath, *, alignments: bool = True, width: int | None = 120, accessions: bool = False
    ) -> None:
        """hmmsearch's main report. The keywords are its --noali, --textw (None is --notextw) and --acc."""
        layout = Layout(
            checks.flag("alignments", alignments), _text_width(width), checks.flag("accessions", accessions)
        )
        self._write(path, report.report(self._selection, Origin(self.run), layout), REPORT)

    def write_alignment(self, path: AnyPath, *, wrap: bool = True) -> None:
        """Each profile's included domains as a Stockholm alignment, as hmmsearch's -A; by default in blocks."""
        parts = stockholm.multiple_alignments(self._selection, Origin(self.run), wrap=checks.flag("wrap", wrap))
        self._write(path, parts, STOCKHOLM)

    def write_by_protein(
        self, path: AnyPath, *, Z: float | None = None, max_overlap: int = 0, included_only: bool = True
    ) -> None:
        """``by_protein``: as GFF3 if the name ends in .gff3 or .gff, with commas for .csv, and otherwise with tabs."""
        output.require_suffix(path, BY_PROTEIN)
        table = self.by_protein(Z=Z, max_overlap=max_overlap, included_only=included_only)
        if output.format_suffix(path) in GFF_SUFFIXES:
            self._write(path, gff.features(table), BY_PROTEIN)
        else:
            output.write_table(path, table, inputs.of_run(self.run.inputs))

    def save(self, folder: AnyPath) -> Path:
        """Write the tables, and all that ``gpubio.load`` needs for other thresholds and for the reports."""
        chosen = self._selection
        shown = {"hits": chosen.hit_columns(), "domains": chosen.domain_columns(), "funnel": chosen.funnel_columns()}
        kept, arrays = chosen.candidates.to_save()
        frames = {name: pd.DataFrame(columns) for name, columns in shown.items()}
        return write_saved(Saved(self.run, frames | kept, arrays, derived=shown.keys()), folder)

    def __repr__(self) -> str:
        found = self._selection.candidates
        funnel = self._selection.funnel_columns()
        return (
            f"{counted(funnel['reported'].sum(), 'hit')} ({funnel['included'].sum():,} included) with "
            f"{counted(len(self._selection.domain_rows), 'domain')}, from {counted(len(found.profiles), 'profile')} "
            f"against {counted(found.targets, 'target')}; Z = {self._selection.Z:,.12g}"
        )

    def _repr_html_(self) -> str:
        return results.html_summary(repr(self), self.run, self.table[_SUMMARY_COLUMNS])

    def _write(self, path: AnyPath, parts: Iterable[str], form: Format) -> None:
        output.write(path, parts, form, inputs.of_run(self.run.inputs))

    @classmethod
    def _of(
        cls,
        run: Run,
        hmms: Sequence["HMM"],
        records: Sequence[HitRecord],
        passed: np.ndarray,
        targets: int,
        residues: int,
        thresholds: Thresholds,
    ) -> "Hits":
        return cls._selecting(run, Candidates.of(hmms, records, passed, targets, residues), thresholds)

    @classmethod
    def _restore(cls, saved: Saved, device: str, threads: int | None) -> "Hits":
        thresholds = {field.name: saved.run.parameters[field.name] for field in dataclasses.fields(Thresholds)}
        return cls._selecting(saved.run, Candidates.restore(saved), Thresholds(**thresholds))

    @classmethod
    def _selecting(cls, run: Run, found: Candidates, thresholds: Thresholds) -> "Hits":
        selection = Selection(found, thresholds)
        notes = [note for note in run.notes if not note.startswith(_FALLBACK_NOTE)]
        if thresholds.cutoffs and (lacking := found.profiles["name"][~selection.has_cutoffs()].tolist()):
            thresholds.accept_lacking(lacking)
            notes.append(f"{_FALLBACK_NOTE}{listed(lacking)}.")
        findings = run.findings | {"targets": found.targets, "residues": found.residues, "Z": selection.Z}
        parameters = run.parameters | dataclasses.asdict(thresholds)
        return cls(dataclasses.replace(run, parameters=parameters, findings=findings, notes=notes), selection)


def _text_width(width: int | None) -> int:
    return 0 if width is None else checks.whole_number("width", width, 1)
