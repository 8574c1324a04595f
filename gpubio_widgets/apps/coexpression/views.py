"""The app's tabs, apart from the network's."""

from collections.abc import Callable

import ipywidgets
import pandas as pd

from gpubio.coexpression import module_colour
from gpubio.runtime.errors import listed
from gpubio_widgets.apps.coexpression import plots
from gpubio_widgets.apps.coexpression.session import Table
from gpubio_widgets.apps.coexpression.shown import PRESS_RUN, Shown
from gpubio_widgets.shell import controls, markup, theme
from gpubio_widgets.shell.downloads import Export, ExportView, table_export
from gpubio_widgets.shell.panes import Page, PlotPane

NO_TREE = "Too few genes have an edge for there to be a tree."
OVERLAP_BINS = 300


class SamplesView:
    title = "Samples"

    def __init__(self, page: Page, shown: Shown, on_change: Callable[[], object]) -> None:
        self._shown = shown
        self._on_change = on_change
        self._drawn: Table | None = None
        self._pane = PlotPane(page, "samples", self.toggle)
        self._caption = ipywidgets.HTML()
        self._restore = ipywidgets.Button(description="Use all samples", layout={"flex": "none"})
        self._restore.on_click(page.runner.on_loop(lambda: self._exclude([])))
        hint = (
            "A sample that joins far above the rest is an outlier. Tap it to leave it out, and again to bring it back."
        )
        self.widget = markup.with_hint(hint, self._pane, ipywidgets.HBox([self._restore, self._caption]))

    def draw(self) -> None:
        table = self._shown.table
        excluded = self._shown.excluded
        if table is None or table.sample_tree is None:
            self._pane.say(
                "No table has been read." if table is None else "A tree of this many samples cannot be drawn."
            )
        else:
            plot = plots.sample_tree(table.sample_tree, table.expression.samples, excluded)
            (self._pane.refresh if table is self._drawn else self._pane.show)(plot)
        self._drawn = table
        self._caption.value = markup.headline("Left out:", listed(excluded, 20)) if excluded else ""
        controls.set_visible(self._restore, bool(excluded))

    def toggle(self, row: int) -> None:
        if self._drawn is not None:
            self._exclude(sorted({*self._shown.excluded} ^ {self._drawn.expression.samples[row]}))

    def _exclude(self, samples: list[str]) -> None:
        self._shown.excluded = samples
        self.draw()
        self._on_change()


class PowerView:
    title = "Scale-free fit"

    def __init__(self, page: Page, shown: Shown) -> None:
        self._shown = shown
        self._hint = ipywidgets.HTML()
        self._fit = PlotPane(page, "fit")
        self._mean = PlotPane(page, "connectivity")
        self.widget = ipywidgets.VBox([self._hint, self._fit, self._mean])

    def draw(self) -> None:
        network = self._shown.network
        fit = self._shown.early_fit
        power = None
        if fit is None and network is not None and network.power is not None:
            fit = network.soft_threshold
            power = network.power
        if fit is not None:
            hint = (
                "The orange line marks the power in use. auto takes the lowest that clears the dashed line only if it "
                "is near the usual one for this many samples."
            )
            self._fit.show(plots.scale_free_fit(fit, power))
            self._mean.show(plots.mean_connectivity(fit, power))
        elif network is not None and not network.tree.empty:
            hint = "Threshold mode has no power. In a scale-free network these points fall along a straight line."
            self._fit.show(plots.degrees(network))
            self._mean.say("")
        else:
            hint = PRESS_RUN if network is None else NO_TREE
            self._fit.say("")
            self._mean.say("")
        self._hint.value = markup.hint(hint)


class ModulesView:
    title = "Modules"

    def __init__(self, page: Page, shown: Shown) -> None:
        self._shown = shown
        self._drawn_tree = pd.DataFrame()
        self._pane = PlotPane(page, "dendrogram")
        self._table = ipywidgets.HTML()
        hint = "Each leaf is a gene, and branches that hang low are tight modules. Grey genes belong to none."
        self.widget = markup.with_hint(hint, self._pane, self._table)

    def draw(self) -> None:
        network = self._shown.network
        self._table.value = ""
        if network is None or network.tree.empty:
            self._pane.say(PRESS_RUN if network is None else NO_TREE)
            return
        (self._pane.refresh if network.tree.equals(self._drawn_tree) else self._pane.show)(plots.dendrogram(network))
        self._drawn_tree = network.tree
        modules = network.modules
        alt_names = network.genes.set_index("gene")["alt_name"]
        table = pd.DataFrame(
            {
                "Module": modules["module"].map(plots.module_label),
                "Genes": modules["size"],
                "Variance explained": modules["variance_explained"].map("{:.0%}".format),
                "Hub": [f"{hub} {theme.shortened(alt_names[hub], 48)}" for hub in modules["hub"]],
            }
        )
        self._table.value = markup.table(table, height=170, swatches=[module_colour(m).hex for m in modules["module"]])


class OverlapView:
    title = "Overlap"

    def __init__(self, page: Page, shown: Shown) -> None:
        self._shown = shown
        self._runner = page.runner
        self._pane = PlotPane(page, "overlap")
        hint = (
            "Genes in the tree's order. Bright squares on the diagonal are modules; bright patches off it link modules."
        )
        self.widget = markup.with_hint(hint, self._pane)

    def draw(self) -> None:
        network = self._shown.network
        if network is None or network.tree.empty:
            self._pane.say(PRESS_RUN if network is None else NO_TREE)
            return
        self._runner.submit(
            "Averaging the overlaps",
            lambda _: network.binned_overlap(OVERLAP_BINS),
            lambda means: self._pane.show(plots.overlap_map(network, means)),
            still_wanted=lambda: network is self._shown.network,
        )


class TraitsView:
    title = "Traits"

    def __init__(self, page: Page, shown: Shown, open_module: Callable[[int], object]) -> None:
        self._shown = shown
        self._pane = PlotPane(page, "traits", lambda row: open_module(shown.need_network().module_trait["module"][row]))
        hint = "Each eigengene's correlation with each trait; * marks q < 0.05. Tap a cell to see its module."
        self.widget = markup.with_hint(hint, self._pane)

    def draw(self) -> None:
        network = self._shown.network
        if network is None or network.module_trait.empty:
            self._pane.say(PRESS_RUN if network is None else "This needs a traits table, and at least one module.")
        else:
            self._pane.show(plots.module_trait(network.module_trait))


def export_view(page: Page, shown: Shown) -> ExportView:
    def table(name: str) -> Callable[[], Export]:
        return lambda: table_export(name, shown.need_network()._table(name))

    exports = {
        "Everything (zip)": lambda: ("coexpression_result", shown.need_network().save),
        "Genes": table("genes"),
        "Modules": table("modules"),
        "Eigengenes": table("eigengenes"),
        "Module–trait tests": table("module_trait"),
    }
    remark = "Cytoscape and GraphML files are on the Network tab."
    return ExportView(page.runner, exports, remark, lambda: shown.result.request.code if shown.result else None)
