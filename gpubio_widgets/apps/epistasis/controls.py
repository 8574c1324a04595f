"""The sidebar."""

import numbers
from collections.abc import Mapping
from typing import Any

import ipywidgets

from gpubio import epistasis
from gpubio.epistasis.options import HIGHEST_ORDER
from gpubio.runtime.files.names import names_of, split_names
from gpubio.runtime.options import options_of
from gpubio_widgets.shell import controls, markup
from gpubio_widgets.shell.cluster import ClusterChoice
from gpubio_widgets.shell.controls import menu, number, or_unset, slider, text, tick, whole_number
from gpubio_widgets.shell.inputs import FileInput
from gpubio_widgets.shell.runner import Runner

CHOICES = {name: each.choices for name, each in options_of(epistasis.search).items()}
KEPT = [20, 50, 100, 200, 500, 1000, 5000]


def _option_controls() -> dict[str, ipywidgets.Widget]:
    """A control for each keyword of ``epistasis.search`` that takes one value."""
    orders = range(1, HIGHEST_ORDER + 1)
    missing = [
        ("draw at random", "draw"),
        ("one more genotype", "level"),
        ("drop, per model", "drop"),
        ("impute commonest", "impute"),
        ("complete samples", "complete"),
    ]
    tests = [("association", "status"), ("interaction (explicit)", "explicit"), ("…as Java MDR draws", "explicit-java")]
    return {
        "min_order": slider("Lowest order", "The fewest SNPs in a model.", orders),
        "max_order": slider("Highest order", "The most SNPs in a model. Each one more costs far more time.", orders),
        "folds": slider("Folds", "Of the cross-validation; 1 for none.", [1, 2, 3, 5, 10, 20]),
        "missing": menu("Missing calls", "A drawn call is another sample's. Java MDR has one more genotype.", missing),
        "permutations": slider(
            "Permutations", "How often to repeat the search on shuffled data.", [0, 20, 100, 200, 500, 1000, 10_000]
        ),
        "permutation_test": menu("Test for", "Association shuffles the trait; explicit keeps main effects.", tests),
        "min_maf": number("Least MAF", "Drop SNPs whose rarer allele is less frequent.", 0.01),
        "min_call_rate": number("Least call rate", "Drop SNPs called in a smaller share of the samples.", 0.05),
        "max_r2": number("Most r²", "Drop a SNP that is more closely linked to an earlier one.", 0.1),
        "ld_window": whole_number("…within SNPs", "How many columns back to look for linkage."),
        "keep": menu("SNPs to keep", "The best by a Relief filter, in each fold.", or_unset("all", KEPT)),
        "snp_filter": menu("Keep by", "The Relief filter.", CHOICES["snp_filter"]),
        "neighbours": whole_number("Neighbours", "For ReliefF."),
        "turf": tick("Filter in rounds (TuRF)", "Drops the worst tenth and scores again."),
        "top": menu("Models listed", "Of each order.", [10, 20, 50, 100, 1000]),
        "threshold": menu("High risk above", "Cases per control. auto is the study's own.", ["auto", 0.5, 1, 2]),
        "tie": menu("Tied cells", "Those exactly on the threshold.", CHOICES["tie"]),
        "empty": menu("Empty cells", "Those without training samples.", CHOICES["empty"]),
        "status_coding": menu(
            "Status coding", "For a status of few numbers. To PLINK, 0 is missing.", CHOICES["status_coding"]
        ),
        "other_calls": menu("Other calls", "What a value among genotypes is, such as 9.", CHOICES["other_calls"]),
        "t_test": menu("t test", "For a quantitative trait. Java MDR uses Welch's.", CHOICES["t_test"]),
        "matched": tick("Rows are matched pairs", "A case and its control, which stay together."),
        "seed": whole_number("Seed", "Of drawn calls, the folds and the permutations."),
        "device": controls.devices_menu(),
        "threads": controls.threads_menu(),
        "allow_long": controls.long_run_tick(),
    }


class Sidebar:
    def __init__(self, runner: Runner, initial: Mapping[str, Any]) -> None:
        options = dict(initial)
        self.cluster = ClusterChoice(options.pop("client", None), options.pop("checkpoint", None))
        self.files = {
            "genotypes": FileInput(runner, "Genotypes", "table, PLINK or VCF", leading=(".bed", ".ped")),
            "status": FileInput(runner, "Status", "column or file"),
            "covariates": FileInput(runner, "Covariates", "columns or file"),
            "snps": FileInput(runner, "Only SNPs", "names or file"),
        }
        for name, field in self.files.items():
            given = options.pop(name, None)
            is_names = isinstance(given, list | tuple) and all(isinstance(each, str) for each in given)
            field.set(given, ", ".join(given) if is_names and name in ("covariates", "snps") else None)
        self.lists = {
            "ignore": text("Leave out", "Columns that are not to be searched.", "names, with commas"),
            "model": text("Force a model", "Score this one combination, with no search.", "SNPs, with commas"),
        }
        # As they were given, since a name may itself hold a comma.
        self._given_lists: dict[str, list[str]] = {}
        for name, box in self.lists.items():
            if (given := options.pop(name, None)) is not None:
                names = names_of(name, given, joined=name == "model")
                box.value = ", ".join(names)
                self._given_lists[box.value] = names
        self.own_folds = None if isinstance(options.get("folds", 1), numbers.Real) else options.pop("folds")
        self.options = controls.OptionControls(_option_controls(), epistasis.search, options)
        self.example_button = controls.example_button()

    def widgets(self) -> list[ipywidgets.Widget]:
        files = self.files
        place = self.options.place
        filters = place("min_maf", "min_call_rate", "max_r2", "ld_window", "keep", "snp_filter", "neighbours", "turf")
        return [
            markup.heading("Data"),
            files["genotypes"],
            files["status"],
            files["covariates"],
            markup.heading("Search"),
            *place("min_order", "max_order", "folds", "missing"),
            markup.heading("Significance"),
            *place("permutations", "permutation_test"),
            controls.folded("Choose SNPs", [files["snps"], *self.lists.values(), *filters]),
            controls.folded("More options", [*self.options.unplaced(), self.example_button]),
            self.cluster,
        ]

    def inputs(self) -> list[ipywidgets.Widget]:
        return [*self.files.values(), *self.options.values(), *self.lists.values(), self.cluster]

    def names(self, keyword: str) -> list[str]:
        typed = self.lists[keyword].value
        return self._given_lists.get(typed) or split_names(typed)

    def values(self) -> dict[str, Any]:
        """The options that apply, given the others."""
        values = self.options.chosen()
        applies = {
            "min_order": not self.names("model"),
            "max_order": not self.names("model"),
            "folds": self.own_folds is None,
            "permutation_test": values["permutations"] > 0,
            "ld_window": values["max_r2"] < 1,
            "snp_filter": values["keep"] is not None,
            "turf": values["keep"] is not None,
            "neighbours": values["keep"] is not None and values["snp_filter"] == "relieff",
        }
        return {name: value for name, value in values.items() if applies.get(name, True)}

    def show_relevant(self) -> None:
        self.options.show_only(self.values())
