"""The sidebar."""

from typing import Any

import ipywidgets

from gpubio import coexpression
from gpubio.runtime.options import options_of
from gpubio_widgets.shell import controls, markup
from gpubio_widgets.shell.controls import menu, number, slider, tick
from gpubio_widgets.shell.inputs import FileInput
from gpubio_widgets.shell.runner import Runner

CHOICES = {name: option.choices for name, option in options_of(coexpression.build).items()}
WEIGHTED_ONLY = ("power", "network_type", "tom_type", "tom_denominator")
BY_TEST = {"student": ("min_correlation", "fdr"), "z": ("z_threshold",), "z-fdr": ("fdr",)}


def _option_controls() -> dict[str, ipywidgets.Widget]:
    """A control for each keyword of ``coexpression.build``."""
    tests = [("Student's t", "student"), ("z (no error control)", "z"), ("z, FDR (no error control)", "z-fdr")]
    return {
        "genes_in": menu(
            "Genes are in", "auto goes by the IDs, and otherwise takes rows.", ["auto", "rows", "columns"]
        ),
        "transform": menu(
            "Transform",
            "auto goes by the values: vst for counts, log for TPM and FPKM, none for logs.",
            [("auto", "auto"), ("vst (counts)", "vst"), ("log2(x + 1)", "log"), ("none", "none")],
        ),
        "keep_odd_samples": tick("Keep odd samples", "Accept a column that does not follow the genes' means."),
        "mode": menu(
            "Network",
            "Weighted keeps every pair, with a weight. Threshold keeps the pairs that pass a test.",
            [("weighted (WGCNA)", "weighted"), ("threshold (FastGCN)", "threshold")],
        ),
        "correlation": menu("Correlation", "Spearman and bicor resist outliers.", CHOICES["correlation"]),
        "network_type": menu("Sign", "Unsigned links opposite genes too; signed does not.", CHOICES["network_type"]),
        "power": slider("Soft power", "Higher powers suppress weak correlations more.", ["auto", *range(1, 31)]),
        "test": menu("Edge test", "The z tests are FastGCN's. They give edges on pure noise.", tests),
        "min_correlation": slider("Least |r|", "Weaker pairs are no edge.", [step / 20 for step in range(20)]),
        "z_threshold": number("Least z", "Standard deviations above the mean |r|.", 0.1),
        "fdr": number("FDR", "Benjamini-Hochberg false discovery rate.", 0.01),
        "deep_split": slider("Split depth", "Higher gives more and smaller modules.", range(5)),
        "min_module_size": slider(
            "Min. genes", "The smallest module. auto is 20.", ["auto", 5, 10, 15, 20, 25, 30, 40, 50, 75, 100, 150, 200]
        ),
        "merge_height": slider(
            "Merge at 1 − r",
            "Merge height: modules with eigengenes this close merge.",
            [step / 20 for step in range(13)],
        ),
        "keep": number("Genes to keep", "Up to 1, the share of genes; above 1, their number.", 0.1),
        "gene_filter": menu("Keep by", "Highest variance or MAD, or lowest entropy.", CHOICES["gene_filter"]),
        "max_p_outliers": number("Outlier share", "For bicor: the most samples on a side to treat as outliers.", 0.05),
        "tom_type": menu("TOM type", "Matters only in an unsigned network.", CHOICES["tom_type"]),
        "tom_denominator": menu("TOM divides by", "Of two genes' connectivities.", CHOICES["tom_denominator"]),
        "cut_height": menu("Cut height", "No module spans a higher merge.", ["auto", 0.9, 0.95, 0.99, 0.995, 0.999]),
        "reassign_threshold": menu(
            "Reassign at", "The ratio of p-values that moves a gene; 0 for never.", [0, 1e-6, 1e-4, 1e-2]
        ),
        "pam": tick("Assign leftover genes (PAM)", "They join the nearest module."),
        "pam_respects_tree": tick("…only on their own branch", "WGCNA's pamRespectsDendro."),
        "trim": tick("Unassign genes of low kME", "Below 0.3."),
        "include_unassigned": tick("Test the unassigned genes too", "Lists module 0 among hubs and traits."),
        "precision": menu("Precision", "float64 takes twice the memory.", CHOICES["precision"]),
        "device": controls.device_menu(),
        "allow_long": controls.long_run_tick(),
    }


class Sidebar:
    def __init__(self, runner: Runner, initial: dict[str, Any]) -> None:
        self.files = {
            "expression": FileInput(runner, "Expression", "path: CSV, TSV, xlsx, h5ad"),
            "traits": FileInput(runner, "Traits", "optional: a row a sample"),
            "genes": FileInput(runner, "Gene list", "optional: a pathway"),
        }
        self.reading = {
            "first_sample": controls.text("First sample", "The first column after any annotation.", "found by itself"),
            "decimal": menu("Decimal mark", "For files that leave it in doubt.", ["auto", ".", ","]),
            "sheet": controls.text("Sheet", "Of a workbook.", "the first"),
        }
        self.options = controls.OptionControls(_option_controls(), coexpression.build, initial)
        self.example_button = controls.example_button()
        self.show_relevant()

    def widgets(self) -> list[ipywidgets.Widget]:
        place = self.options.place
        return [
            markup.heading("Data"),
            self.files["expression"],
            self.files["traits"],
            *place("genes_in", "transform"),
            markup.heading("Network"),
            *place("mode", "correlation", "network_type", "power", "test", "min_correlation", "z_threshold", "fdr"),
            markup.heading("Modules"),
            *place("deep_split", "min_module_size", "merge_height"),
            controls.folded(
                "Choose genes, read files",
                [
                    self.files["genes"],
                    *place("keep", "gene_filter"),
                    *self.reading.values(),
                    *place("keep_odd_samples"),
                    self.example_button,
                ],
            ),
            controls.folded("More options", self.options.unplaced()),
        ]

    def inputs(self) -> list[ipywidgets.Widget]:
        return [*self.files.values(), *self.options.values(), *self.reading.values()]

    def values(self) -> dict[str, Any]:
        """The options that apply to the mode and test chosen."""
        values = self.options.chosen()
        unused = {"test", *(name for names in BY_TEST.values() for name in names)}
        if values["mode"] == "threshold":
            unused = unused - {"test", *BY_TEST.get(values["test"], ())} | set(WEIGHTED_ONLY)
        if values["correlation"] != "bicor":
            unused.add("max_p_outliers")
        return {name: value for name, value in values.items() if name not in unused}

    def reading_values(self) -> dict[str, Any]:
        return {name: control.value.strip() or None for name, control in self.reading.items()}

    def show_relevant(self) -> None:
        self.options.show_only(self.values())
