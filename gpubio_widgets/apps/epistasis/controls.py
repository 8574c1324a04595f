"""The sidebar."""

import dataclasses
import numbers
from pathlib import Path
from typing import Any

import ipywidgets

from gpubio import epistasis
from gpubio_widgets.shell import (
    Box,
    Control,
    FileInput,
    Input,
    JobControls,
    Menu,
    OptionControls,
    Page,
    Request,
    Slider,
    controls,
    file_or_names,
    is_path,
    markup,
    names_of,
    split_names,
)

ORDERS = (1, 2, 3, 4)
MISSING_CALLS = {
    "draw": "draw at random",
    "level": "one more genotype",
    "drop": "drop, per model",
    "impute": "impute commonest",
    "complete": "complete samples",
}
TESTS = {"status": "association", "explicit": "interaction (explicit)", "explicit-java": "…as Java MDR draws"}
CONTROLS: dict[str, Control] = {
    "min_order": Slider("Lowest order", ORDERS),
    "max_order": Slider("Highest order", ORDERS),
    "folds": Slider("Folds", [1, 2, 3, 5, 10, 20], hint="The number of cross-validation folds, or 1 for none."),
    "missing": Menu("Missing calls", names=MISSING_CALLS),
    "permutations": Slider("Permutations", [0, 20, 100, 200, 500, 1000, 10_000]),
    "permutation_test": Menu("Test for", names=TESTS),
    "ignore": Box("Leave out", "names, with commas", parse=split_names, show=", ".join),
    "model": Box("Force a model", "SNPs, with commas", parse=split_names, show=", ".join),
    "min_maf": "Least MAF",
    "min_call_rate": "Least call rate",
    "max_r2": "Most r²",
    "ld_window": "…within SNPs",
    "keep": Menu("SNPs to keep", [20, 50, 100, 200, 500, 1000, 5000], names={None: "all"}),
    "snp_filter": "Keep by",
    "neighbours": "Neighbours",
    "turf": "Filter in rounds (TuRF)",
    "top": Menu("Models listed", [10, 20, 50, 100, 1000]),
    "threshold": Menu("High risk above", ["auto", 0.5, 1, 2]),
    "tie": "Tied cells",
    "empty": "Empty cells",
    "status_coding": "Status coding",
    "other_calls": "Other calls",
    "t_test": "t test",
    "matched": "Rows are matched pairs",
    "seed": "Seed",
}
SNP_FILTERS = (
    "ignore",
    "model",
    "min_maf",
    "min_call_rate",
    "max_r2",
    "ld_window",
    "keep",
    "snp_filter",
    "neighbours",
    "turf",
)
READING_OPTIONS = ("ignore", "status_coding", "other_calls")


class Sidebar:
    def __init__(self, page: Page, given: dict[str, Any]) -> None:
        """``given`` holds the first values of the controls, by the keywords of ``epistasis.search``."""
        self.genotypes = FileInput(page, "genotypes", "Genotypes", "table, PLINK or VCF", leading=(".bed", ".ped"))
        self._status = FileInput(page, "status", "Status", "column or file")
        self._covariates = FileInput(page, "covariates", "Covariates", "columns or file")
        self._snps = FileInput(page, "snps", "Only SNPs", "names or file")
        self._own_folds = FileInput(page, "own_folds", "Own folds", "a fold on each line")
        self.genotypes.set(given.pop("genotypes"))
        self._status.set(given.pop("status"))
        for box in (self._covariates, self._snps):
            value = given.pop(box.keyword, None)
            box.set(value, ", ".join(value) if _is_list_of_names(value) else None)
        if not isinstance(given.get("folds", 1), numbers.Real):
            self._own_folds.set(given.pop("folds"))
        for name in ("ignore", "model"):
            if given.get(name) is not None:
                given[name] = names_of(name, given[name], joined=name == "model")
        self._job = JobControls(epistasis.search, given)
        self._options = OptionControls([epistasis.search], CONTROLS, given)
        self.example_button = controls.example_button()

    @property
    def data_settings(self) -> list[ipywidgets.Widget]:
        """The controls that describe one study, and would be wrong for the next."""
        options = [self._options[name] for name in (*READING_OPTIONS, "model", "matched")]
        return [self._status, self._covariates, self._snps, self._own_folds, *options]

    def widgets(self) -> list[ipywidgets.Widget]:
        place = self._options.place
        return [
            markup.heading("Data"),
            self.genotypes,
            self._status,
            self._covariates,
            markup.heading("Search"),
            *place("min_order", "max_order", "folds", "missing"),
            markup.heading("Significance"),
            *place("permutations", "permutation_test"),
            controls.folded("Choose SNPs", [self._snps, *place(*SNP_FILTERS)]),
            controls.folded(
                "More options", [*self._options.unplaced(), self._own_folds, *self._job.widgets, self.example_button]
            ),
            self._job.cluster,
        ]

    def request(self) -> Request:
        options = self._options.chosen(self._idle())
        reading = {name: options.pop(name) for name in READING_OPTIONS}
        if reading["other_calls"] == "auto" and options["missing"] == "level":
            reading["other_calls"] = "level"  # as ``search`` does when it reads the file itself
        reading["status"] = self._status.read()
        reading["covariates"] = _file_or_names(self._covariates.read())
        options["snps"] = _file_or_names(self._snps.read())
        if self._own_folds.value is not None:
            folds = self._own_folds.read()
            options["folds"] = dataclasses.replace(folds, value=Path(folds.value)) if is_path(folds.value) else folds
        genotypes = self.genotypes.read(
            "Give the path of the genotypes, or upload them. Choose all of a PLINK set at once."
        )
        return Request({"genotypes": genotypes}, reading, options, self._job.settings())

    def _idle(self) -> list[str]:
        """Return the options that have no effect, given the others."""
        value = self._options.value
        has_filter = value("keep") is not None
        applies = {
            "min_order": not value("model"),
            "max_order": not value("model"),
            "folds": self._own_folds.value is None,
            "permutation_test": value("permutations") > 0,
            "ld_window": value("max_r2") < 1,
            "snp_filter": has_filter,
            "turf": has_filter,
            "neighbours": has_filter and value("snp_filter") == "relieff",
        }
        return [name for name, does_apply in applies.items() if not does_apply]


def _is_list_of_names(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(each, str) for each in value)


def _file_or_names(given: Input) -> Input:
    """Typed text is a path if there is such a file, and otherwise a list of names."""
    value = file_or_names(given.value) if isinstance(given.value, str) else given.value
    return dataclasses.replace(given, value=value, code=repr(value)) if _is_list_of_names(value) else given
