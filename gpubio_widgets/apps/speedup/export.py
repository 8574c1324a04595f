"""The Export tab."""

from collections.abc import Callable

import ipywidgets

from gpubio import bench
from gpubio_widgets.apps.speedup.comparison import speedups
from gpubio_widgets.apps.speedup.price_view import PriceView
from gpubio_widgets.apps.speedup.shown import Shown
from gpubio_widgets.shell import markup
from gpubio_widgets.shell.app import python_call
from gpubio_widgets.shell.downloads import Download, Export, table_export
from gpubio_widgets.shell.runner import Runner

HINT = "Tables are tab-separated. The save button above each plot downloads it as a picture."


class ExportView:
    """Unlike the analyses' own, it has no result folder to offer."""

    title = "Export"

    def __init__(self, runner: Runner, shown: Shown, price: PriceView) -> None:
        self._shown = shown
        self.call = ipywidgets.HTML()

        def ratios() -> Export:
            return table_export("speedups", speedups(shown.need_live(), shown.against).assign(against=shown.against))

        exports: dict[str, Callable[[], Export]] = {
            "Times": lambda: table_export("curves", shown.need_live()),
            "Speed-ups": ratios,
            "Recorded times": lambda: table_export("recorded", shown.recorded),
            "Prices": lambda: table_export("prices", price.table()),
        }
        self.downloads = {label: Download(runner, label, export) for label, export in exports.items()}
        buttons = ipywidgets.HBox(list(self.downloads.values()), layout={"flex_flow": "row wrap"})
        self.widget = markup.with_hint(HINT, buttons, markup.heading("The same measurement from Python"), self.call)

    def draw(self) -> None:
        analysis = repr(self._shown.workload.analysis)
        options = self._shown.options
        lines = [
            "from gpubio import bench",
            "",
            python_call("curves = bench.curves", bench.curves, analysis, options),
            f"recorded = bench.recorded({analysis})",
        ]
        self.call.value = markup.code("\n".join(lines)) if options else markup.hint("Press Run first.")
