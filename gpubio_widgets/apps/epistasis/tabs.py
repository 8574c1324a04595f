"""The app's tabs."""

from collections.abc import Callable
from typing import Any

import ipywidgets
import pandas as pd

from gpubio import InputError, epistasis
from gpubio_widgets.apps.epistasis.state import EpistasisState
from gpubio_widgets.plots import epistasis as plots
from gpubio_widgets.plots.epistasis import report
from gpubio_widgets.plots.epistasis.scores import ORDER_NAMES, Scoring, best_row, model_label, model_labeller
from gpubio_widgets.shell import (
    Column,
    Export,
    ExportTab,
    Page,
    PlotPane,
    SortableTable,
    Tab,
    TabJob,
    TappableTable,
    controls,
    markup,
    table_export,
)

MODELS_IN_THE_MENU = 100
CHARACTERS_FOR_A_MODEL = 48
"""In a table, longer names are shortened, or they would push the scores out of view."""


def all_tabs(page: Page, state: EpistasisState) -> list[Tab[Any]]:
    kinds = (StudyTab, FiltersTab, TopModelsTab, OrdersTab, CellsTab, EntropyTab, PermutationsTab, RegressionTab)
    return [*(kind(page, state) for kind in kinds), _export_tab(page, state)]


class StudyTab(Tab[EpistasisState]):
    title = "Study"
    shows_result = False

    def __init__(self, page: Page, state: EpistasisState) -> None:
        super().__init__(page, state)
        self._text = ipywidgets.HTML()
        self.body.children = [self._text]

    def draw(self) -> None:
        data = self.state.data
        planned = self.state.planned
        parts = []
        if data.planted:
            question = (
                "In this simulated study they change the risk only together. Neither has an effect alone, "
                "and the other SNPs are noise. Can the search find them?"
            )
            parts.append(markup.headline(f"Planted: {' × '.join(data.planted)}.", question))
        parts.append(markup.table(pd.DataFrame(data.facts.items(), columns=["As read", data.title])))
        if planned is not None and planned.data is data:
            counts = [
                (f"{_order_name(order)} (order {order})", f"{n:,}") for order, n in planned.plan.combinations.items()
            ]
            parts += ["<br>", markup.table(pd.DataFrame(counts, columns=["To be scored", "Combinations"]))]
        self._text.value = "".join(parts) + markup.notes(data.study.notes)


class _ModelsTab(Tab[EpistasisState]):
    """A tab that shows the models of a run as soon as they are known, while its permutations go on."""

    def __init__(self, page: Page, state: EpistasisState) -> None:
        super().__init__(page, state)
        self.caption = ipywidgets.HTML()
        self._label: Callable[[str], str] = model_label

    def depends_on(self) -> tuple[object, ...]:
        return (self.state.models,)

    def why_empty(self) -> str:
        return super().why_empty() if self.state.models is None else ""

    @property
    def models(self) -> epistasis.Models:
        models = self.state.models_with_p
        assert models is not None
        return models

    def label(self, model: str) -> str:
        return self._label(model)

    def fit_labels_to(self, order: int) -> None:
        self._label = model_labeller(self.models, CHARACTERS_FOR_A_MODEL // order)

    def show_cells_of(self, model: str) -> None:
        self.state.picked = model
        self.page.open(CellsTab.title)


class FiltersTab(_ModelsTab):
    title = "Filters"

    def __init__(self, page: Page, state: EpistasisState) -> None:
        super().__init__(page, state)
        columns = [
            Column("relief_rank", "Rank", lambda rank: "" if pd.isna(rank) else f"{rank:,.0f}"),
            Column("snp", "SNP", str),
            Column("status", "What became of it"),
            Column(
                "relief_score",
                "Relief score",
                lambda score: "" if pd.isna(score) else f"{score:.4f}",
                largest_first=True,
            ),
            Column("folds_kept", "Folds that kept it", largest_first=True),
        ]
        self._table = SortableTable(page, columns, ["snp", "status"], on_change=self._draw_bars, sort_by="relief_rank")
        self._bars = PlotPane(page, "relief")
        self.body.children = [self.caption, self._table, self._bars]

    def draw(self) -> None:
        snps = self.models.snps
        self.caption.value = markup.hint("No filter was applied. They are under “Choose SNPs”.") if snps.empty else ""
        controls.set_visible(self._table, not snps.empty)
        self._table.fill(snps)
        self._draw_bars()

    def _draw_bars(self) -> None:
        rows = self._table.visible
        ranks = rows["relief_rank"].dropna().astype(int).tolist() if "relief_rank" in rows else []
        if ranks:
            self._bars.show(plots.relief_scores(self.models, ranks=ranks))
        else:
            self._bars.say("")


class TopModelsTab(_ModelsTab):
    title = "Top models"

    def __init__(self, page: Page, state: EpistasisState) -> None:
        super().__init__(page, state)
        self._order = ipywidgets.ToggleButtons(
            description="Order", style={"button_width": "110px", "description_width": "initial"}
        )
        self._order.observe(page.runner.on_loop(self._order_chosen), "value")
        self._order_of_rows: int | None = None
        columns = [
            Column("rank", "Rank"),
            Column("snps", "Model", self.label),
            Column("cvc", "Folds won", lambda count: self._scoring.folds_won(count), largest_first=True),
            Column("testing", "Testing (inflated)", lambda score: self._scoring.text(score), largest_first=True),
            Column("training", "Training", lambda score: self._scoring.text(score), largest_first=True),
        ]
        self._table = SortableTable(page, columns, ["snps"], on_tap=self.show_cells_of, on_change=self._draw_bars)
        self._bars = PlotPane(page, "top-models", self.show_cells_of)
        self._finished = ipywidgets.VBox([self._order, self._table, self._bars], layout={"overflow": "visible"})
        self.body.children = [self.caption, self._finished]
        self.body.add_class("gpubio-top-models")

    def depends_on(self) -> tuple[object, ...]:
        return (self.state.models, self.state.picked, self._best_so_far)

    def why_empty(self) -> str:
        return super().why_empty() if self._best_so_far is None else ""

    def draw(self) -> None:
        so_far = self._best_so_far
        controls.set_visible(self._finished, so_far is None)
        if so_far is not None:
            rows = {"Model": so_far["snps"].map(model_label), "Training score": so_far["training"].map("{:.4f}".format)}
            headline = markup.headline("Leading so far,", "among the combinations of the order under way.")
            self.caption.value = headline + markup.table(pd.DataFrame(rows), height=420)
            return
        models = self.models
        top = models.top
        self.caption.value = markup.hint(f"{report.top_caption(self._scoring)} Tap a model to see its cells.")
        is_selected = top["snps"] == self.state.selected_in(models)
        order = next(iter(top["order"][is_selected]), best_row(models)["order"])
        self._order.options = [(_order_name(each), each) for each in models.summary["order"]]
        self._order.value = order
        self._draw_order(order)

    @property
    def _best_so_far(self) -> pd.DataFrame | None:
        return None if self.state.is_permuting else self.state.early.get("best_so_far")

    @property
    def _scoring(self) -> Scoring:
        return Scoring(self.models)

    def _order_chosen(self) -> None:
        if self.state.models is not None and self._order.value != self._order_of_rows:
            self._draw_order(self._order.value)

    def _draw_order(self, order: int) -> None:
        scoring = self._scoring
        top = self.models.top
        self._order_of_rows = order
        self.fit_labels_to(order)
        names = {f"model_training_{scoring.unit}": "training", f"model_testing_{scoring.unit}_inflated": "testing"}
        rows = _by_model(top[top["order"] == order]).rename(columns=names)
        self._table.fill(rows if scoring.folds > 1 else rows.drop(columns=["cvc", "testing"]))
        self._table.mark(self.state.selected_in(self.models))
        self._draw_bars()

    def _draw_bars(self) -> None:
        ranks = self._table.visible["rank"]
        if ranks.empty:
            self._bars.say("")
        else:
            self._bars.show(plots.top_models(self.models, order=self._order_of_rows, ranks=ranks))


class OrdersTab(_ModelsTab):
    title = "Orders"

    def __init__(self, page: Page, state: EpistasisState) -> None:
        super().__init__(page, state)
        self._pane = PlotPane(page, "orders")
        self._table = TappableTable(page, self._tapped)
        self.body.children = [self.caption, self._pane, self._table]

    def draw(self) -> None:
        models = self.models
        self.caption.value = markup.hint(report.orders_caption(Scoring(models)))
        self._pane.show(plots.orders(models))
        self.fit_labels_to(models.summary["order"].max())
        table = report.orders_table(models).assign(**{"Best model": models.summary["snps"].map(self.label)})
        self._table.html = markup.table(table, marked=models.summary["is_best"].argmax())

    def _tapped(self, row: int, _column: int) -> None:
        if self.state.models is not None and 0 <= row < len(self.models.summary):
            self.show_cells_of(self.models.summary["snps"][row])


class CellsTab(_ModelsTab):
    title = "Cells"

    def __init__(self, page: Page, state: EpistasisState) -> None:
        super().__init__(page, state)
        self._pane = PlotPane(page, "cells")
        self._menu = controls.menu("Model", f"The menu lists the first {MODELS_IN_THE_MENU} of each order.", [])
        self._menu.style.description_width = "initial"
        self._menu.add_class("gpubio-model").observe(page.runner.on_loop(self._model_chosen), "value")
        self.body.children = [self._menu, self.caption, self._pane]

    def depends_on(self) -> tuple[object, ...]:
        return (self.state.models, self.state.picked)

    def draw(self) -> None:
        models = self.models
        selected = self.state.selected_in(models)
        top = models.top
        names = {row.snps: f"Best of order {row.order}" for row in models.summary.itertuples()}
        for row in top[(top["rank"] <= MODELS_IN_THE_MENU) | (top["snps"] == selected)].itertuples():
            names.setdefault(row.snps, f"Order {row.order}, rank {row.rank}")
        self._menu.options = [(f"{name}: {model_label(snps)}", snps) for snps, name in names.items()]
        self._menu.value = selected
        self.caption.value = markup.hint(report.cells_caption(models, selected))
        try:
            self._pane.show(plots.cells(models, model=selected))
        except InputError as error:
            self._pane.say(f"{error} See the Export tab.")

    def _model_chosen(self) -> None:
        if self.state.models is not None and self._menu.value != self.state.selected_in(self.models):
            self.state.picked = self._menu.value
            self.page.refresh()


class EntropyTab(_ModelsTab):
    title = "Entropy"

    def __init__(self, page: Page, state: EpistasisState) -> None:
        super().__init__(page, state)
        self._graph = PlotPane(page, "entropy")
        self._tree = PlotPane(page, "interaction-tree")
        kinds = [("its full table (scikit-mdr)", "table"), ("its high and low risk groups (Java MDR)", "mdr")]
        self._joint = controls.menu("Take a pair as", "Two groups tell less, so their gains are lower.", kinds)
        self._joint.style.description_width = "initial"
        self.redraw_on(self._joint)
        columns = [
            Column("snp1", "SNP", str),
            Column("snp2", "Its partner", str),
            Column("percent", "Gain", "{:+.2f}%".format, largest_first=True),
        ]
        self._table = SortableTable(page, columns, ["snp1", "snp2"], sort_by="percent", size=5)
        self.body.children = [self._joint, self.caption, self._graph, self._table, self._tree]

    def why_empty(self) -> str:
        models = self.state.models
        if models is None:
            return super().why_empty()
        if models.run.findings["is_quantitative"]:
            return "The entropy graph needs cases and controls."
        return "The entropy graph needs at least two SNPs." if len(models.run.findings["kept_snps"]) < 2 else ""

    def draw(self) -> None:
        joint = self._joint.value
        self.caption.value = markup.hint(report.entropy_caption(self.models, joint))
        self._graph.show(plots.entropy_graph(self.models, joint=joint))
        self._table.fill(self.models.entropy(joint=joint)[1])
        self._tree.show(plots.entropy_tree(self.models, joint=joint))


class PermutationsTab(_ModelsTab):
    title = "Permutations"

    def __init__(self, page: Page, state: EpistasisState) -> None:
        super().__init__(page, state)
        self._pane = PlotPane(page, "null")
        self.body.children = [self.caption, self._pane]
        self.body.add_class("gpubio-permutations")

    def depends_on(self) -> tuple[object, ...]:
        return (self.state.models_with_p, self.state.is_permuting)

    def why_empty(self) -> str:
        if self.state.models is None or self.models.run.parameters["permutations"]:
            return super().why_empty()
        if self.state.is_permuting:
            return "Shuffling…"
        return "No permutation was finished." if self._wanted else "Set Permutations above 0 for a p-value."

    def draw(self) -> None:
        models = self.models
        done = models.run.parameters["permutations"]
        if done < self._wanted:
            best = best_row(models)
            start = "So far" if self.state.is_permuting else "Stopped at"
            p = f"p = {best['p_value']:.3g} for {model_label(best['snps'])}."
            headline = markup.headline(f"{start} {done:,} of {self._wanted:,} permutations.", p)
        else:
            headline = markup.headline(*report.permutation_verdict(models))
        self.caption.value = headline + markup.hint(report.permutations_caption(models))
        try:
            histogram = plots.permutations(models)
        except InputError:
            self._pane.say("No permutation had enough samples in both groups for a score.")
        else:
            (self._pane.update if self.state.is_permuting else self._pane.show)(histogram)

    @property
    def _wanted(self) -> int:
        run = self.state.running if self.state.is_permuting else self.state.outcome
        return 0 if run is None else run.request.options["permutations"]


class RegressionTab(_ModelsTab):
    title = "Regression"

    def __init__(self, page: Page, state: EpistasisState) -> None:
        super().__init__(page, state)
        self._job = TabJob[pd.DataFrame](self, "Testing the pairs")
        columns = [
            Column("snps", "Pair", self.label),
            Column("n", "Samples", largest_first=True),
            Column("statistic", "Statistic", "{:.1f}".format, largest_first=True),
            Column("df", "df"),
            Column("p", "p, uncorrected"),
            Column("p_bonferroni", "p, Bonferroni"),
        ]
        self._table = SortableTable(page, columns, ["snps"], on_tap=self.show_cells_of, size=20)
        self.body.children = [self.caption, self._job.button, self._table]
        self.body.add_class("gpubio-regression")

    def why_empty(self) -> str:
        if self.state.models is None:
            return super().why_empty()
        parameters = self.models.run.parameters
        if not parameters["min_order"] <= 2 <= parameters["max_order"]:
            return "The search did not include pairs (order 2)."
        return "The tests follow the permutations." if self.state.is_permuting else ""

    def draw(self) -> None:
        models = self.models
        tests = self._job.get(models, lambda _: _by_model(models.interactions()))
        controls.set_visible(self._table, tests is not None)
        self.caption.value = "" if tests is None else markup.hint(report.regression_caption(models, len(tests)))
        if tests is not None:
            self.fit_labels_to(2)
            self._table.fill(tests)


def _export_tab(page: Page, state: EpistasisState) -> ExportTab:
    def table(name: str) -> Callable[[], Export]:
        return lambda: table_export(name, getattr(state.need_result(), name))

    def cells() -> Export:
        models = state.need_result()
        return table_export("cells", models.cells(state.selected_in(models)).reset_index(allow_duplicates=True))

    def is_offered(label: str) -> bool:
        """Permutations are offered while they run, and afterwards only if some were finished."""
        if label != "Permutations" or state.is_permuting:
            return True
        return state.result is not None and state.result.run.parameters["permutations"] > 0

    exports = {
        "Everything (zip)": lambda: ("epistasis_result", state.need_result().save),
        "Best of each order": table("summary"),
        "Top models": table("top"),
        "Cells": cells,
        "Permutations": table("null"),
        "MDR text": lambda: ("mdr.txt", state.need_result().to_mdr),
    }
    remark = "The cells are those of the selected model. MDR text holds the listed SNPs and each order's risk groups."
    return ExportTab(page, state, exports, remark, is_offered=is_offered)


def _by_model(rows: pd.DataFrame) -> pd.DataFrame:
    """Index a table by its models, so that a tap on a row gives the model."""
    return rows.set_index("snps", drop=False).rename_axis(None)


def _order_name(order: int) -> str:
    name = ORDER_NAMES[order]
    return name[0].upper() + name[1:]
