"""The app's tabs."""

from collections.abc import Callable

import ipywidgets
import numpy as np
import pandas as pd

from gpubio import epistasis
from gpubio.epistasis.method import permutation_test
from gpubio.epistasis.method.entropy import interaction_tree
from gpubio.epistasis.result import INTERACTION_TESTS
from gpubio.runtime.errors import counted
from gpubio_widgets.apps.epistasis.shown import PRESS_RUN, Result, Shown, model_label
from gpubio_widgets.plots.epistasis import cell_grid as cell_plot
from gpubio_widgets.plots.epistasis import entropy as entropy_plots
from gpubio_widgets.plots.epistasis import scores as score_plots
from gpubio_widgets.shell import controls, markup
from gpubio_widgets.shell.app import python_call
from gpubio_widgets.shell.downloads import Export, ExportView, table_export
from gpubio_widgets.shell.panes import Page, PlotPane
from gpubio_widgets.shell.tappable_table import TappableTable

MOST_LISTED = 100
ORDER_NAMES = {1: "Single SNPs", 2: "Pairs", 3: "Triples", 4: "Quadruples"}

PickModel = Callable[[str], object]


class _ModelTable(TappableTable):
    """A table with a row a model, which a tap picks."""

    def __init__(self, page: Page, pick: PickModel) -> None:
        super().__init__(page.runner, self.tap)
        self._pick = pick
        self._models = list[str]()

    def fill(self, html: str, models: pd.Series | None = None) -> None:
        self.html = html
        self._models = [] if models is None else models.tolist()

    def tap(self, row: int, column: int = 0) -> None:
        if 0 <= row < len(self._models):
            self._pick(self._models[row])


class StudyView:
    title = "Study"

    def __init__(self, shown: Shown) -> None:
        self._shown = shown
        self.widget = ipywidgets.HTML()

    def draw(self) -> None:
        plan = self._shown.plan
        if plan is None:
            self.widget.value = markup.hint("No genotypes have been read.")
            return
        data = plan.study.genotypes
        facts = plan.study.facts.to_dict()
        counts = [(f"{ORDER_NAMES[order]} (order {order})", f"{count:,}") for order, count in plan.combinations.items()]
        planted = (
            "In this simulated study they change the risk only together. Neither has an effect alone, "
            "and the other SNPs are noise. Can the search find them?"
        )
        self.widget.value = (
            (markup.headline(f"Planted: {' × '.join(self._shown.planted)}.", planted) if self._shown.planted else "")
            + markup.table(pd.DataFrame(facts.items(), columns=["As read", self._shown.study_name]))
            + "<br>"
            + markup.table(pd.DataFrame(counts, columns=["To be scored", "Combinations"]))
            + markup.notes(data.notes)
        )


class LeadersView:
    title = "Leaders"

    def __init__(self, page: Page, shown: Shown, pick: PickModel) -> None:
        self._shown = shown
        self._hint = ipywidgets.HTML()
        self.table = _ModelTable(page, pick)
        self._followed: object = None
        self.order = ipywidgets.ToggleButtons(style={"button_width": "110px"})
        self.order.observe(page.runner.on_loop(self.draw), "value")
        self.widget = ipywidgets.VBox([self._hint, self.order, self.table]).add_class("gpubio-leaders")

    def draw(self) -> None:
        leaders = self._shown.leaders
        result = self._shown.result
        controls.set_visible(self.order, leaders is None and result is not None)
        if leaders is not None:
            self._hint.value = markup.headline("Leading so far,", "among the combinations of the order under way.")
            rows = {
                "Model": leaders["snps"].map(model_label),
                "Training score": leaders["training"].map("{:.4f}".format),
            }
            self.table.fill(markup.table(pd.DataFrame(rows), height=420))
        elif result is None:
            self._hint.value = markup.hint(PRESS_RUN)
            self.table.fill("")
        else:
            self._draw_top(result)

    def _draw_top(self, result: Result) -> None:
        top = result.models.top
        selected = self._shown.selected
        if self._followed != (result, selected):
            self._followed = result, selected
            self.order.options = [(ORDER_NAMES[order], order) for order in result.summary["order"]]
            self.order.value = next(iter(top["order"][top["snps"] == selected]), result.best["order"])
        of_order = top[top["order"] == self.order.value]
        top = of_order.head(MOST_LISTED)
        training = top[f"model_training_{result.unit}"]
        rows = pd.DataFrame({"Rank": top["rank"], "Model": top["snps"].map(model_label)})
        hint = f"Ranked by {result.score_name} in training. The bars show how far that is above {result.chance:g}."
        if result.folds > 1:
            rows["Folds won"] = result.folds_won(top)
            rows["Testing (inflated)"] = result.figures(top[f"model_testing_{result.unit}_inflated"])
            hint += (
                " Testing is inflated, as the samples that test a model helped to pick it; Orders has honest figures."
            )
        if len(top) < len(of_order):
            hint += f" These are the first {len(top)} of {len(of_order):,}; the Export tab has them all."
        rows["Training"] = result.figures(training)
        excess = (training - result.chance).replace(np.inf, np.nan).fillna(0).clip(lower=0)
        marked = next(iter(np.flatnonzero(top["snps"] == selected).tolist()), None)
        self._hint.value = markup.hint(f"{hint} Tap a model to see its cells.")
        bars = (excess / (excess.max() or 1)).tolist()
        self.table.fill(markup.table(rows, height=500, bars=bars, marked=marked), top["snps"])


class OrdersView:
    title = "Orders"

    def __init__(self, page: Page, shown: Shown, pick: PickModel) -> None:
        self._shown = shown
        self._hint = ipywidgets.HTML()
        self._pane = PlotPane(page, "orders")
        self._table = _ModelTable(page, pick)
        self.widget = ipywidgets.VBox([self._hint, self._pane, self._table])

    def draw(self) -> None:
        result = self._shown.result
        if result is None:
            self._hint.value = ""
            self._pane.say(PRESS_RUN)
            self._table.fill("")
            return
        summary = result.summary
        unit = result.unit
        rows = pd.DataFrame({"Order": summary["order"], "Best model": summary["snps"].map(model_label)})
        if result.folds > 1:
            hint = (
                "Training rises with every SNP added. Only CV testing says how a model would do on new samples: "
                "look for the order where it peaks, and where the same model wins in every fold."
            )
            rows["Consistency"] = result.folds_won(summary)
            columns = {"CV training": f"cv_training_{unit}", "CV testing": f"cv_testing_{unit}"}
            columns["Model testing (inflated)"] = f"model_testing_{unit}_inflated"
        else:
            hint = (
                "Without folds each model is scored on the samples it was fitted to, so more SNPs always look better."
            )
            columns = {"Overall (not validated)": f"overall_{unit}"}
        for name, column in columns.items():
            rows[name] = result.figures(summary[column])
        if summary["p_value"].notna().any():
            rows[result.p_name] = summary["p_value"]
        self._hint.value = markup.hint(hint)
        self._pane.show(score_plots.by_order(result))
        self._table.fill(markup.table(rows, marked=summary["is_best"].argmax()), summary["snps"])


class CellsView:
    title = "Cells"

    def __init__(self, page: Page, shown: Shown, select: PickModel) -> None:
        self._shown = shown
        self._select = select
        self._key = ipywidgets.HTML()
        self._pane = PlotPane(page, "cells")
        self.menu = controls.menu("Model", f"The first {MOST_LISTED} of each order.", [])
        self.menu.style.description_width = "initial"
        self.menu.add_class("gpubio-model").observe(page.runner.on_loop(self._picked), "value")
        self.widget = ipywidgets.VBox([self.menu, self._key, self._pane])

    def draw(self) -> None:
        result = self._shown.result
        selected = self._shown.selected
        self._key.value = ""
        controls.set_visible(self.menu, result is not None)
        if result is None:
            self._pane.say(PRESS_RUN)
            return
        names = {row.snps: f"Best of order {row.order}" for row in result.summary.itertuples()}
        for row in result.models.top.query(f"rank <= {MOST_LISTED}").itertuples():
            names.setdefault(row.snps, f"Order {row.order}, rank {row.rank}")
        self.menu.options = [(f"{name}: {model_label(snps)}", snps) for snps, name in names.items()]
        self.menu.value = selected
        cells = result.models.cells(selected)
        if not cell_plot.can_draw(cells):
            self._pane.say(f"{len(cells):,} cells are too many to draw. The Export tab has them as a table.")
            return
        if result.is_quantitative:
            hint = "Each bar runs from the mean of all samples to the cell's own mean, on one scale."
        else:
            hint = "Bars share one scale. A main effect shades whole rows or columns; an interaction, patches."
            if "mean_residual" not in cells:
                ratio = result.run.parameters["threshold"]
                ratio = cells["cases"].sum() / max(1, cells["controls"].sum()) if ratio == "auto" else ratio
                hint += f" High risk starts at a case-to-control ratio of {ratio:.3g}."
        if "mean_residual" in cells:
            hint += " The bars are unadjusted, while the shading allows for the covariates."
        self._key.value = markup.hint(hint) + markup.legend(cell_plot.key(result.is_quantitative))
        self._pane.show(cell_plot.cell_plot(cells))

    def _picked(self) -> None:
        if self._shown.result is not None and self.menu.value != self._shown.selected:
            self._select(self.menu.value)


class EntropyView:
    title = "Entropy"

    def __init__(self, page: Page, shown: Shown) -> None:
        self._shown = shown
        self._key = ipywidgets.HTML()
        self._network = PlotPane(page, "entropy")
        self._tree = PlotPane(page, "interaction-tree")
        self._network.layout.width = "62%"
        self._tree.layout.width = "38%"
        kinds = [("its full table (scikit-mdr)", "table"), ("its high and low risk groups (Java MDR)", "mdr")]
        self.joint = controls.menu("Take a pair as", "Two groups tell less, so their gains are lower.", kinds)
        self.joint.style.description_width = "initial"
        self.joint.observe(page.runner.on_loop(self.draw), "value")
        self.widget = ipywidgets.VBox([self.joint, self._key, ipywidgets.HBox([self._network, self._tree])])

    def draw(self) -> None:
        result = self._shown.result
        if result is None or result.is_quantitative:
            self._say(PRESS_RUN if result is None else "The entropy graph needs cases and controls.")
            return
        nodes, edges = result.models.entropy(joint=self.joint.value)
        if edges.empty:
            self._say("The entropy graph needs at least two SNPs.")
            return
        hint = (
            "The leading SNPs. A node shows the share of the status's entropy that a SNP explains alone; a line, what "
            "a pair adds to that (synergy) or repeats (redundancy). Colours are relative to the strongest line."
        )
        hint += " A full table gives every pair some gain by chance alone." * (self.joint.value == "table")
        hint += " Covariates are not allowed for." * bool(result.run.parameters["covariates"])
        controls.set_visible(self.joint, True)
        self._key.value = markup.hint(hint) + markup.legend(entropy_plots.BINS)
        network, tree = entropy_plots.network_and_tree(nodes, edges, interaction_tree(edges))
        self._network.show(network)
        self._tree.show(tree)

    def _say(self, text: str) -> None:
        controls.set_visible(self.joint, False)
        self._key.value = markup.hint(text)
        self._network.say("")
        self._tree.say("")


class PermutationsView:
    title = "Permutations"

    def __init__(self, page: Page, shown: Shown) -> None:
        self._shown = shown
        self._pane = PlotPane(page, "null")
        self._text = ipywidgets.HTML()
        self._drawn: object = None
        self.widget = ipywidgets.VBox([self._text, self._pane]).add_class("gpubio-permutations")

    def draw(self) -> None:
        result = self._shown.result
        null = self._shown.null
        if result is None or not np.isfinite(null).any():
            waiting = "Shuffling…" if self._shown.is_permuting else "Set Permutations above 0 for a p-value."
            self._text.value = ""
            self._pane.say(PRESS_RUN if result is None else waiting)
            return
        p_values = permutation_test.p_values(result.summary[result.statistic].to_numpy(), null)
        self._text.value = self._verdict(result, len(null), p_values[result.summary["is_best"].argmax()])
        plot, limits = score_plots.null_histogram(result, null, p_values, permutation_test.cutoffs(null))
        # A browser that is still mounting a plot misses its updates, so the finished one is drawn whole.
        is_filling = self._shown.is_permuting and self._drawn == (result, limits)
        (self._pane.refresh if is_filling else self._pane.show)(plot)
        self._drawn = result, limits

    def _verdict(self, result: Result, done: int, p: float) -> str:
        wanted = result.permutations_wanted
        model = model_label(result.best["snps"])
        if result.is_explicit:
            claim = "is better than its main effects explain" if p <= 0.05 else "is no better than main effects explain"
            hint = (
                "Each SNP was shuffled within cases and within controls, which keeps main effects but breaks linkage."
            )
        else:
            claim = "is associated with the trait" if p <= 0.05 else "shows no association beyond chance"
            hint = "The trait was shuffled. One strong SNP would also give a small p; the Regression tab asks for more."
        if result.run.parameters["model"]:
            hint += " The model was forced, so p does not allow for any search that suggested it."
        if done < wanted:
            state = "So far" if self._shown.is_permuting else "Stopped at"
            headline = markup.headline(f"{state} {done:,} of {wanted:,} permutations.", f"p = {p:.3g} for {model}.")
        else:
            least = f", the least that {counted(done, 'permutation')} can show" * bool(p <= 1 / (done + 1))
            headline = markup.headline(f"{model} {claim}.", f"p = {p:.3g}{least}.")
        return headline + markup.hint(f"The bars are the best scores of whole searches of shuffled data. {hint}")


class RegressionView:
    title = "Regression"

    def __init__(self, page: Page, shown: Shown, pick: PickModel) -> None:
        self._shown = shown
        self._runner = page.runner
        self.table = _ModelTable(page, pick)
        hint = (
            f"For the top pairs, up to {INTERACTION_TESTS}: "
            "does a pair explain more than its two SNPs do apart? A regression with both main effects, and any "
            "covariates, is compared with one that adds their interaction. These pairs were picked for looking good, "
            "so go by the last column, which allows for all the pairs searched."
        )
        self.widget = markup.with_hint(hint, self.table).add_class("gpubio-regression")

    def draw(self) -> None:
        result = self._shown.result
        if result is None or 2 not in result.summary["order"].to_numpy():
            self.table.fill(markup.hint(PRESS_RUN if result is None else "The search did not include pairs (order 2)."))
            return
        self.table.fill(markup.hint("The tests follow the permutations." if self._shown.is_permuting else "Testing…"))
        if not self._shown.is_permuting:
            self._runner.submit(
                "Testing the pairs",
                lambda _: result.models.interactions(),
                self._fill,
                still_wanted=lambda: result is self._shown.result,
            )

    def _fill(self, tests: pd.DataFrame) -> None:
        rows = tests.assign(snps=tests["snps"].map(model_label), statistic=tests["statistic"].map("{:.1f}".format))
        names = {"snps": "Pair", "n": "Samples", "statistic": "Statistic", "p": "p, uncorrected"}
        rows = rows.rename(columns=names | {"p_bonferroni": "p, Bonferroni"})
        self.table.fill(markup.table(rows, height=500), tests["snps"])


def export_view(page: Page, shown: Shown) -> ExportView:
    def table(name: str) -> Callable[[], Export]:
        return lambda: table_export(name, getattr(shown.need_result().models, name))

    def cells() -> Export:
        rows = shown.need_result().models.cells(shown.selected)
        return table_export("cells", rows.reset_index(allow_duplicates=True))

    def code() -> str | None:
        if shown.result is None:
            return None
        request = shown.result.request
        inputs = dict(request.code)
        options = request.options | request.placement.shown_keywords()
        call = python_call("models = epistasis.search", epistasis.search, inputs.pop("genotypes"), options, **inputs)
        return f"from gpubio import epistasis\n\n{call}"

    exports = {
        "Everything (zip)": lambda: ("epistasis_result", shown.need_result().models.save),
        "Best of each order": table("summary"),
        "Top models": table("top"),
        "Cells": cells,
        "Permutations": table("null"),
        "MDR text": lambda: ("mdr.txt", shown.need_result().models.to_mdr),
    }
    remark = "Cells are the selected model's. MDR text holds the listed SNPs and each order's high or low risk column."
    return ExportView(page.runner, exports, remark, code)
