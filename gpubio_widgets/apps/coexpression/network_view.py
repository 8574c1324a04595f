"""The tab for exploring one module's network."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ipywidgets
import numpy as np

from gpubio import InputError
from gpubio.coexpression import Network, module_colour
from gpubio.runtime.errors import counted, quoted
from gpubio_widgets.apps.coexpression import graph, plots
from gpubio_widgets.apps.coexpression.shown import PRESS_RUN, Shown
from gpubio_widgets.shell import controls, markup, theme
from gpubio_widgets.shell.downloads import Download, Export
from gpubio_widgets.shell.panes import Page, PlotPane

SLIDER_STOPS = 40
FIRST_EDGES_PER_GENE = 4
MOST_DOWNLOADED = 2_000_000  # the file passes through the memory of the kernel and of the browser
EDGES_TO_DOWNLOAD = [("all", 0), *((f"the strongest {top:,}", top) for top in (1000, 10_000, 100_000, 1_000_000))]


class NetworkView:
    title = "Network"

    def __init__(self, page: Page, shown: Shown) -> None:
        self._shown = shown
        self._runner = page.runner
        self._graph: graph.ModuleGraph | None = None
        self._gene: str | None = None
        self.wanted_module = 1

        label = {"style": {"description_width": "initial"}}
        self.module = ipywidgets.Dropdown(description="Module", layout={"width": "270px"}, **label)
        self.search = ipywidgets.Text(placeholder="Find a gene: ID or name", continuous_update=False)
        self.search.layout = {"flex": "1", "width": "0"}
        self.threshold = ipywidgets.SelectionSlider(
            options=[0.0], continuous_update=False, layout={"width": "auto"}, **label
        )
        self.top = ipywidgets.Dropdown(options=EDGES_TO_DOWNLOAD, layout={"width": "190px"})
        self.downloads = {
            "Cytoscape": Download(page.runner, "Cytoscape", lambda: self._export("_cytoscape", Network.to_cytoscape)),
            "GraphML": Download(page.runner, "GraphML", lambda: self._export(".graphml", Network.to_graphml)),
        }
        self._pane = PlotPane(page, "network", self.tap)
        self._profile = PlotPane(page, "gene")
        self._caption = ipywidgets.HTML()
        self._found = ipywidgets.HTML()
        self._count = ipywidgets.HTML()
        self._gene_heading = ipywidgets.HTML().add_class("gpubio-gene")
        self._neighbours = ipywidgets.HTML()

        self.module.observe(page.runner.on_loop(self._module_chosen), "value")
        self.threshold.observe(page.runner.on_loop(self._threshold_moved), "value")
        self.search.observe(page.runner.on_loop(self._find), "value")
        self._empty = ipywidgets.HTML()
        exports = ipywidgets.HBox(
            [*self.downloads.values(), self.top, self._count], layout={"flex_flow": "row wrap", "align_items": "center"}
        )
        top_row = ipywidgets.HBox([self.module, self.search])
        gene_panel = [self._gene_heading, self._profile, self._neighbours]
        self._body = ipywidgets.VBox(
            [top_row, self._found, self.threshold, self._pane, self._caption, *gene_panel, exports]
        )
        self.widget = ipywidgets.VBox([self._empty, self._body])

    def draw(self) -> None:
        network = self._shown.network
        self._graph = None
        self._gene = None
        modules = None if network is None else network.modules
        has_modules = modules is not None and not modules.empty
        self._empty.value = "" if has_modules else markup.hint(PRESS_RUN if network is None else "There is no module.")
        controls.set_visible(self._body, has_modules)
        if modules is not None and has_modules:
            sizes = dict(zip(modules["module"].tolist(), modules["size"].tolist(), strict=True))
            self.module.options = [(f"{plots.module_label(m)} ({size:,} genes)", m) for m, size in sizes.items()]
            self._load(self.wanted_module if self.wanted_module in sizes else next(iter(sizes)), None)

    def tap(self, row: int) -> None:
        if self._graph is not None:
            self._select(self._graph.nodes["gene"][row])

    def _submit(self, label: str, work: Callable[[Network], Any], then: Callable[[Any], object]) -> None:
        network = self._shown.need_network()
        self._runner.submit(label, lambda _: work(network), then, still_wanted=lambda: network is self._shown.network)

    def _module_chosen(self) -> None:
        if self.module.value not in (None, self.wanted_module):
            self._load(self.module.value, None)

    def _load(self, module: int, gene: str | None) -> None:
        self.wanted_module = self.module.value = module
        work = functools.partial(graph.module_graph, module=module, must_show=gene)
        self._submit("Laying out the module", work, lambda laid_out: self._show(laid_out, gene))

    def _show(self, module: graph.ModuleGraph, gene: str | None) -> None:
        self._graph = module
        self._gene = gene
        weights = module.edges["weight"].to_numpy()
        # The stops are spread by the number of edges shown, since the weights themselves bunch together.
        ranks = np.geomspace(min(3, len(weights)), len(weights), SLIDER_STOPS).astype(int) - 1 if len(weights) else []
        stops = sorted({0.0, *(float(f"{weight:.3g}") for weight in weights[ranks])})
        first = FIRST_EDGES_PER_GENE * len(module.nodes)
        self.threshold.description = (
            "Edges of " + ("|r|" if self._shown.need_network().power is None else "TOM") + " above"
        )
        self.threshold.options = stops
        self.threshold.value = min(stops, key=lambda stop: abs(np.count_nonzero(weights > stop) - first))
        self._pane.show(plots.module_network(module, self.threshold.value, gene))
        self._describe_edges()
        self._select(gene)

    def _threshold_moved(self) -> None:
        if self._graph is not None:
            self._pane.refresh(plots.module_network(self._graph, self.threshold.value, self._gene))
            self._describe_edges()

    def _describe_edges(self) -> None:
        if self._graph is None:
            return
        module = self._graph
        threshold = self.threshold.value
        self._caption.value = markup.hint(
            f"{counted(int((module.edges['weight'] > threshold).sum()), 'edge')} among the {len(module.nodes)} best "
            f"connected of {module.size:,} genes. Diamonds are hubs; blue edges are positive, orange ones negative."
        )

        def show_count(count: int) -> None:
            self._count.value = markup.hint(f"of the whole module's {counted(count, 'edge')} above {threshold:g}")

        self._submit(
            "Counting edges", lambda network: network.count_edges(module.module, threshold=threshold), show_count
        )

    def _select(self, gene: str | None) -> None:
        if gene is None:
            self._gene_heading.value = markup.headline("Tap a gene", "to see it closer.")
            self._neighbours.value = ""
            self._profile.say("")
            return
        if self._graph is not None and gene != self._gene:
            self._pane.refresh(plots.module_network(self._graph, self.threshold.value, gene))
        self._gene = gene
        self._submit("Finding neighbours", lambda network: graph.gene_detail(network, gene), self._show_gene)

    def _show_gene(self, detail: graph.GeneDetail) -> None:
        gene = detail.gene
        neighbours = detail.neighbours
        about = f"module {plots.module_label(gene['module'])}, kME {gene['kme']:.2f}"
        self._gene_heading.value = markup.headline(gene["gene"], f"{gene['alt_name']} ({about})")
        self._profile.show(plots.gene_profile(detail))
        table = neighbours.set_axis(["Nearest genes", "Name", "Module", "Overlap", "r"], axis=1)
        table["Name"] = [theme.shortened(name, 48) for name in table["Name"]]
        table = table if any(table["Name"]) else table.drop(columns="Name")
        self._neighbours.value = markup.table(
            table, swatches=[module_colour(module).hex for module in neighbours["module"]]
        )

    def _find(self) -> None:
        query = self.search.value.strip()
        self._found.value = ""
        if not query:
            return
        found = graph.find_gene(self._shown.need_network(), query)
        if found.empty:
            self._found.value = markup.hint(f"No gene matches {quoted(query)}.")
            return
        gene = found.iloc[0]
        remark = f"{len(found):,} genes match; this is the best connected." if len(found) > 1 else ""
        if np.isnan(gene["k_within"]):
            remark = f"{gene['gene']} was not analysed: {gene['status']}."
        elif gene["module"] in [number for _, number in self.module.options]:
            self._load(int(gene["module"]), gene["gene"])
        else:
            remark += f" {gene['gene']} is in no module; its neighbours are listed below."
            self._select(gene["gene"])
        self._found.value = markup.hint(remark)

    def _export(self, suffix: str, write: Callable[..., None]) -> Export:
        network = self._shown.need_network()
        module = self.wanted_module
        threshold = self.threshold.value
        top = self.top.value or None

        def write_to(path: Path) -> None:
            if top is None and (count := network.count_edges(module, threshold=threshold)) > MOST_DOWNLOADED:
                raise InputError(
                    f"That is {count:,} edges, and a download holds at most {MOST_DOWNLOADED:,}. Raise the threshold, "
                    f"choose the strongest, or call app.result.{write.__name__}, which writes them all."
                )
            write(network, path, module, threshold=threshold, top=top, progress=False)

        return f"module_{module}{suffix}", write_to
