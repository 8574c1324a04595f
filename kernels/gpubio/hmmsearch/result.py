"""The result of a search, and how it is saved and restored."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from gpubio.hmmsearch.data.hits import DOMAIN_DTYPE, PAIR_DTYPE, PROFILE_DTYPE, SEQUENCE_DTYPE, RawHits
from gpubio.hmmsearch.data.profiles import Clans
from gpubio.hmmsearch.data.sequences import Query
from gpubio.hmmsearch.method import architectures
from gpubio.hmmsearch.method.rounds import Rounds
from gpubio.hmmsearch.method.selection import Selection
from gpubio.hmmsearch.options import RoundThresholds, Thresholds
from gpubio.hmmsearch.reading.clans import clans_from, require_known
from gpubio.hmmsearch.writing import gff, report, stockholm, tables
from gpubio.hmmsearch.writing.sections import DEFAULT_WIDTH, NO_COMMAND, CommandLine, Layout, Provenance
from gpubio.runtime import checks
from gpubio.runtime.errors import InputError, counted, listed, quoted
from gpubio.runtime.files import inputs, output
from gpubio.runtime.files.output import Format
from gpubio.runtime.files.paths import AnyPath
from gpubio.runtime.files.result_folders import Saved
from gpubio.runtime.files.runs import Run
from gpubio.runtime.options import Changes, keywords
from gpubio.runtime.results import BaseResult

if TYPE_CHECKING:
    import pandas as pd

_DERIVED_TABLES = ("hits", "domains", "funnel")
_RAW_TABLES = ("profiles", "all_pairs", "all_domains")
SAVED_FILES = [*(f"{name}.tsv" for name in (*_DERIVED_TABLES, *_RAW_TABLES)), "alignments.npy"]
PROGRAM_FILES = ["sequences.tsv", "queries.tsv", "rounds.tsv", "round_profiles.npy"]
"""What the results of the other programs may save as well."""

HMMER_TABLE = Format("HMMER's table, with blanks between its columns", (".tbl", ".txt"))
REPORT = Format("HMMER's report", (".txt", ".out"))
STOCKHOLM = Format("a Stockholm alignment", (".sto", ".stk", ".sth", ".stockholm", ".aln"))
PROFILES = Format("a file of HMMER profiles", (".hmm",))
GFF_SUFFIXES = (".gff3", ".gff")
BY_PROTEIN = Format("a table or GFF3", (".tsv", *GFF_SUFFIXES, ".csv"))

_FALLBACK_NOTE = "Held to the general thresholds, for lack of cutoffs: "
_SUMMARY_COLUMNS = ["target", "profile", "evalue", "score", "reported_domains", "included", "description"]


@dataclass(frozen=True, eq=False, repr=False)
class Hits(BaseResult):
    """What ``search``, ``scan`` or ``phmmer`` found.

    In the tables a target is always a sequence, even after a scan. phmmer's profiles have the names of its queries.

    Names may repeat, so the tables also have ``profile_index`` and ``target_index``, which count from 0. Positions
    count from 1 and include both ends. Scores and biases are in bits.
    """

    _selection: Selection
    _command: CommandLine

    @functools.cached_property
    def table(self) -> "pd.DataFrame":
        """A row for each reported pair of a profile and a target, as in --tblout.

        Coverage is the share of the profile, or of the target, that the alignments of its reported domains span.
        """
        return _frame(self._selection.hit_columns())

    @functools.cached_property
    def domains(self) -> "pd.DataFrame":
        """A row for each reported domain, as in --domtblout.

        ``c_evalue``, which ``domE`` and ``incdomE`` test, is conditional: it counts only the profile's reported
        targets, or in a scan the target's reported profiles (domZ). ``i_evalue`` is independent: it counts the whole
        database (Z).
        """
        return _frame(self._selection.domain_columns())

    @functools.cached_property
    def funnel(self) -> "pd.DataFrame":
        """A row for each profile, with the number of targets that passed each filter, were reported and included."""
        return _frame(self._selection.funnel_columns())

    def alignment(self, row: "int | pd.Series", *, width: int | None = DEFAULT_WIDTH) -> str:
        """Return a domain's alignment as hmmsearch prints it. ``row`` is a row of ``domains``, or its number."""
        rows = self._selection.domain_rows
        if not len(rows):
            raise InputError("No domain is reported, so there is no alignment. Loosen the thresholds.")
        number = checks.whole_number("row", getattr(row, "name", row), 0, len(rows) - 1)
        return report.alignment_of(self._selection.raw, rows[number], _text_width(width))

    def by_protein(
        self,
        *,
        Z: float | None = None,
        max_overlap: int = 0,
        included_only: bool = True,
        clans: AnyPath | Clans | None = None,
    ) -> "pd.DataFrame":
        """Return each protein's domains from left to right, a row for each, with the protein's ``architecture``.

        The column ``domains_row`` gives each domain's row in ``domains``.

        Args:
            Z: The number of comparisons that the E-values count. By default, as in hmmscan, the number of profiles.
            max_overlap: If two alignments share more residues than this, only the higher-scoring domain is kept.
            included_only: Leave out the domains that are reported but not included.
            clans: The path of Pfam-A.hmm.dat, by which overlaps are then resolved as in pfam_scan. Only the domains of
                one clan compete, by their E-values, and not if Pfam marks their families as nested.
        """
        read = None if clans is None else clans_from(clans)
        if read:
            require_known(read, self._selection.raw.profiles["name"].tolist())
        usual = self._selection.Z if self._selection.is_scan else len(self._selection.raw.profiles)
        comparisons = usual if Z is None else Z
        columns = architectures.protein_columns(
            self._selection,
            checks.number("Z", comparisons, 0, above_low=True),
            checks.whole_number("max_overlap", max_overlap, 0),
            checks.flag("included_only", included_only),
            read,
        )
        return _frame(columns)

    def letter_heights(self, profile: str | int) -> "pd.DataFrame":
        """Return the logo of the included domains that a profile found. ``profile`` is its name or its index.

        The table is like that of ``gpubio.hmmsearch.letter_heights``, but made from the residues that were aligned to
        each position. Each position also counts one residue of background, so a few domains give low stacks.
        """
        from gpubio.hmmsearch.method import logos

        raw = self._selection.raw
        names = raw.profiles["name"].tolist()
        if isinstance(profile, str) and profile not in names:
            raise InputError(f"There is no profile {quoted(profile)} in this search. It has {listed(names)}.")
        index = names.index(profile) if isinstance(profile, str) else profile
        index = checks.whole_number("profile", index, 0, len(names) - 1)
        included = self._selection.included_domain_rows()
        own = included[raw.pairs["profile"][raw.pair_of_domain[included]] == index]
        return logos.of_domains(raw.domains[own], raw.profiles["length"][index])

    @keywords
    def with_thresholds(self, *, changes: Changes[Thresholds]) -> "Hits":
        """Return what a search with these thresholds would give, without searching again.

        A threshold that is not given stays, unless a given one replaces it. An E-value and its score replace each
        other, and ``cutoffs`` replaces them all. ``cutoffs=None`` goes back to E-values.
        """
        return select_hits(self.run, self._selection.raw, self._selection.thresholds.changed(changes.given))

    def write_tblout(self, path: AnyPath) -> None:
        """Write HMMER's table of hits. Here and in the other writers, "-" is standard output."""
        self._write(path, tables.tblout(self._selection, self._provenance), HMMER_TABLE)

    def write_domtblout(self, path: AnyPath) -> None:
        """Write HMMER's table of domains."""
        self._write(path, tables.domtblout(self._selection, self._provenance), HMMER_TABLE)

    def write_pfamtblout(self, path: AnyPath) -> None:
        """Write HMMER's table in Pfam's layout: for each query its hits, and then its domains from the best down."""
        self._write(path, tables.pfamtblout(self._selection, self._provenance), HMMER_TABLE)

    def write_report(
        self,
        path: AnyPath,
        *,
        alignments: bool = True,
        width: int | None = DEFAULT_WIDTH,
        accessions: bool = False,
    ) -> None:
        """Write HMMER's main report. The keywords stand for its --noali, --textw (None is --notextw) and --acc."""
        layout = Layout(
            checks.flag("alignments", alignments), _text_width(width), checks.flag("accessions", accessions)
        )
        self._write(path, self._report(layout), REPORT)

    def write_alignment(self, path: AnyPath, *, wrap: bool = True) -> None:
        """Write each profile's included domains as a Stockholm alignment, as hmmsearch's -A does.

        With ``wrap=False``, each sequence takes one line, however long.
        """
        if self._selection.is_scan:
            raise InputError("A scan has no multiple alignments, as hmmscan has none. Use search for them.")
        parts = stockholm.multiple_alignments(self._selection, self._provenance, wrap=checks.flag("wrap", wrap))
        self._write(path, parts, STOCKHOLM)

    def write_by_protein(
        self,
        path: AnyPath,
        *,
        Z: float | None = None,
        max_overlap: int = 0,
        included_only: bool = True,
        clans: AnyPath | Clans | None = None,
    ) -> None:
        """Write ``by_protein``: as GFF3 if the name ends in .gff3 or .gff, with commas for .csv, and else with tabs."""
        output.require_suffix(path, BY_PROTEIN)
        table = self.by_protein(Z=Z, max_overlap=max_overlap, included_only=included_only, clans=clans)
        inputs.require_other(path, inputs.at(clans))
        if output.format_suffix(path) in GFF_SUFFIXES:
            self._write(path, gff.features(table), BY_PROTEIN)
        else:
            output.write_table(path, table, inputs.of_run(self.run.inputs))

    def __repr__(self) -> str:
        raw = self._selection.raw
        funnel = self._selection.funnel_columns()
        return (
            f"{counted(funnel['reported'].sum(), 'hit')} ({funnel['included'].sum():,} included) with "
            f"{counted(len(self._selection.domain_rows), 'domain')}, from {counted(len(raw.profiles), 'profile')} "
            f"against {counted(raw.targets, 'target')}; Z = {self._selection.Z:,.12g}"
        )

    @property
    def _provenance(self) -> Provenance:
        return Provenance(self.run, self._command)

    @property
    def _all_hits(self) -> RawHits:
        return self._selection.raw

    def _report(self, layout: Layout) -> Iterable[str]:
        return report.main_report(self._selection, self._provenance, layout)

    def _write(self, path: AnyPath, parts: Iterable[str], form: Format) -> None:
        output.write(path, parts, form, inputs.of_run(self.run.inputs))

    def _summary_table(self) -> "pd.DataFrame":
        return self.table[_SUMMARY_COLUMNS]

    def _to_saved(self) -> Saved:
        selection = self._selection
        raw = self._all_hits
        # These are made afresh, since a user may have changed the tables that the properties returned.
        frames = {
            "hits": _frame(selection.hit_columns()),
            "domains": _frame(selection.domain_columns()),
            "funnel": _frame(selection.funnel_columns()),
            "profiles": _frame(raw.profiles),
            "all_pairs": _frame(raw.pairs),
            "all_domains": _frame(raw.domains).drop(columns="lines"),
        }
        if raw.sequences is not None:
            frames["sequences"] = _frame(raw.sequences)
        alignments = "".join(lines + "\n" for lines in raw.domains["lines"]).encode()
        return Saved(self.run, frames, {"alignments": np.frombuffer(alignments, np.uint8)}, derived=_DERIVED_TABLES)

    @classmethod
    def _restore(cls, saved: Saved, device: str, threads: int | None) -> "Hits":
        alignments = saved.arrays["alignments"].tobytes().decode().split("\n")[:-1]
        pairs = saved.tables["all_pairs"]
        program = saved.run.parameters.get("program")
        raw = RawHits(
            _structured(saved.tables["profiles"], PROFILE_DTYPE),
            _structured(pairs if "accession" in pairs else pairs.assign(accession=""), PAIR_DTYPE),
            _structured(saved.tables["all_domains"].assign(lines=alignments), DOMAIN_DTYPE),
            int(saved.run.findings["targets"]),
            int(saved.run.findings["residues"]),
            _structured(saved.tables["sequences"], SEQUENCE_DTYPE) if program == "hmmscan" else None,
        )
        raw.require_consistent()
        thresholds = (RoundThresholds if program == "jackhmmer" else Thresholds).from_parameters(saved.run.parameters)
        if "queries" in saved.tables:
            return last_round(saved.run, _restored_rounds(saved, Selection(raw, thresholds)))
        return select_hits(saved.run, raw, thresholds)


@dataclass(frozen=True, eq=False, repr=False)
class IteratedHits(Hits):
    """What ``jackhmmer`` found. The tables are those of each query's last round, under the query's name.

    ``with_thresholds`` judges the hits of that round anew, and leaves the rounds out. It builds no other profile.
    """

    _rounds: Rounds

    @functools.cached_property
    def rounds(self) -> "pd.DataFrame":
        """A row for each round of each query, with how many targets were reported, included and ``new``.

        ``aligned`` counts the rows of the round's alignment, which are the included domains and the query.
        """
        return _frame(self._rounds.columns())

    def of_round(self, round: int) -> Hits:
        """Return the hits of a round, counted from 1. A query that had converged before it keeps its last hits."""
        selection = self._rounds.selection
        raw = selection.raw.of_profiles(self._rounds.latest(self._checked(round)))
        return select_hits(self.run, raw, selection.thresholds)

    def write_alignment(self, path: AnyPath, *, wrap: bool = True, round: int | None = None) -> None:
        """Write each query with its included domains as a Stockholm alignment, as jackhmmer's -A does.

        With ``wrap=False``, each sequence takes one line. With ``round``, the alignments are those of the queries that
        had this round, as with --chkali.
        """
        parts = stockholm.of_rounds(self._rounds, self._rows(round), self._provenance, wrap=checks.flag("wrap", wrap))
        self._write(path, parts, STOCKHOLM)

    def write_profiles(self, path: AnyPath, *, round: int | None = None) -> None:
        """Write the profile with which each query searched in its last round, or in this one as with --chkhmm."""
        self._write(path, (self._rounds.profile_texts[row] for row in self._rows(round)), PROFILES)

    def __repr__(self) -> str:
        return f"{super().__repr__()}, after {counted(self._rounds.numbers.max(), 'round')}"

    def _checked(self, round: int) -> int:
        return checks.whole_number("round", round, 1, int(self._rounds.numbers.max()))

    def _rows(self, round: int | None) -> np.ndarray:
        rounds = self._rounds
        return rounds.latest() if round is None else np.flatnonzero(rounds.numbers == self._checked(round))

    @property
    def _all_hits(self) -> RawHits:
        return self._rounds.selection.raw

    def _report(self, layout: Layout) -> Iterable[str]:
        return report.report_of_rounds(self._rounds, self._provenance, layout)

    def _to_saved(self) -> Saved:
        saved = super()._to_saved()
        rounds = self._rounds
        queries = dict(zip(Query._fields, np.array(rounds.queries, object).T, strict=True))
        frames = {
            **saved.tables,
            "queries": _frame(queries | {"rounds": rounds.numbers[rounds.latest()]}),
            "rounds": _frame(rounds.columns()),
        }
        arrays = {**saved.arrays, "round_profiles": np.frombuffer("\0".join(rounds.profile_texts).encode(), np.uint8)}
        return Saved(self.run, frames, arrays, derived=(*_DERIVED_TABLES, "rounds"))


def _restored_rounds(saved: Saved, selection: Selection) -> Rounds:
    table = saved.tables["queries"]
    queries = [Query(*row) for row in table[list(Query._fields)].itertuples(index=False)]
    texts = saved.arrays["round_profiles"].tobytes().decode().split("\0")
    counts = table["rounds"].to_numpy()
    if counts.min() < 1 or not counts.sum() == len(texts) == len(selection.raw.profiles):
        raise ValueError("its rounds do not fit its profiles")
    return Rounds(queries, np.concatenate([np.arange(1, count + 1) for count in counts]), selection, texts)


def last_round(run: Run, rounds: Rounds, command: CommandLine = NO_COMMAND) -> IteratedHits:
    selection = rounds.selection
    run = dataclasses.replace(run, findings=run.findings | {"rounds": int(rounds.numbers.max())})
    hits = select_hits(run, selection.raw.of_profiles(rounds.latest()), selection.thresholds)
    return IteratedHits(hits.run, hits._selection, command, rounds)


def select_hits(run: Run, raw: RawHits, thresholds: Thresholds, command: CommandLine = NO_COMMAND) -> Hits:
    """Apply the thresholds, and put them in the record of the run."""
    selection = Selection(raw, thresholds)
    notes = [note for note in run.notes if not note.startswith(_FALLBACK_NOTE)]
    if thresholds.cutoffs and (lacking := raw.profiles["name"][~selection.has_cutoffs()].tolist()):
        thresholds.check_missing_cutoffs(lacking)
        notes.append(f"{_FALLBACK_NOTE}{listed(lacking)}.")
    findings = run.findings | {"targets": raw.targets, "residues": raw.residues, "Z": selection.Z}
    parameters = run.parameters | thresholds.to_parameters()
    return Hits(dataclasses.replace(run, parameters=parameters, findings=findings, notes=notes), selection, command)


def _frame(columns: Mapping[str, np.ndarray] | np.ndarray) -> "pd.DataFrame":
    import pandas as pd  # slow to import, and hmmsearch's own formats do not need it

    return pd.DataFrame(columns)


def _structured(table: "pd.DataFrame", dtype: np.dtype) -> np.ndarray:
    array = np.empty(len(table), dtype)
    for name in dtype.names or ():
        array[name] = table[name].to_numpy()
    return array


def _text_width(width: int | None) -> int:
    return 0 if width is None else checks.whole_number("width", width, 1)
