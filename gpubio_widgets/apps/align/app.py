"""The short-read alignment app, which joins its sidebar, its state and its tabs."""

from typing import Any

import pandas as pd

from gpubio import InputError, align
from gpubio_widgets.apps.align.controls import Sidebar, in_the_sidebars_words
from gpubio_widgets.apps.align.state import EXAMPLES, AlignState
from gpubio_widgets.apps.align.tabs import method, statistics, tracks
from gpubio_widgets.shell import AnyPath, App, Request, quoted


class AlignApp(App):
    """Map short reads and inspect the alignments. Without inputs it opens on an ``example``: bee, repeats or bisulfite.

    The inputs and ``out``, a BAM file, are as for ``gpubio.align.map_reads``. Without ``out``, a temporary file is
    written. ``options`` are the controls' first values: keywords of ``map_reads``, and ``sparse`` of ``build_index``.
    Tables go beside the BAM file, so ``duplicate_metrics`` is True or False.
    """

    _state: AlignState

    def __init__(
        self,
        reference: Any = None,
        reads: Any = None,
        mates: Any = None,
        *,
        example: str = "bee",
        out: AnyPath | None = None,
        **options: Any,
    ) -> None:
        state = AlignState()
        super().__init__(state)
        page = self._page
        sidebar = Sidebar(page, out, options)
        self._sidebar = sidebar
        self._data_settings.add(sidebar.files["reads"], *sidebar.about_the_reads())
        self._data_settings.add(sidebar.files["reference"], *sidebar.about_the_reference())
        if reference is None and reads is None and mates is None:
            if example not in EXAMPLES:
                raise InputError(f"example is {quoted(example)}; give one of {', '.join(EXAMPLES)}.")
            self._set_example(example)
        else:
            for box, given in zip(sidebar.files.values(), (reference, reads, mates), strict=True):
                box.set(given)
        sidebar.example.observe(lambda change: self._runner.soon(self._load_example, change.new), "value")

        self._read_tab = method.ReadTab(page, state)
        self._coverage = tracks.CoverageTab(page, state, self._follow_read)
        self._methylation = tracks.MethylationTab(page, state)
        self._assemble(
            "Short-read alignment",
            "Where in the reference does each read come from, and how does it differ?",
            sidebar.widgets(),
            [
                statistics.SummaryTab(page, state),
                statistics.SequencesTab(page, state, self._coverage.open_sequence),
                self._coverage,
                self._methylation,
                statistics.MBiasTab(page, state),
                self._read_tab,
                method.RepeatCapTab(page, state),
                method.IndexSizeTab(page, state),
                statistics.export_tab(page, state),
            ],
        )

    @property
    def result(self) -> align.Mapped | None:
        """The run on screen, or None before the first. A temporary BAM file lasts as long as this object."""
        return None if self._state.result is None else self._state.result.mapped

    @property
    def index(self) -> align.Index | None:
        """The index that is kept between runs. ``app.index.save(folder)`` stores it."""
        return self._state.index.value

    def _request(self) -> Request:
        return self._sidebar.request()

    def _reword(self, text: str) -> str:
        return super()._reword(in_the_sidebars_words(text))

    def _load_example(self, name: str) -> None:
        if name in EXAMPLES and name != self._sidebar.loaded_example():
            self._data_settings.clear_all()
            self._set_example(name)

    def _set_example(self, name: str) -> None:
        self._sidebar.set_example(EXAMPLES[name])

    def _follow_read(self, read: pd.Series) -> None:
        self._read_tab.follow(read)
        self._page.open(self._read_tab.title)

    def _on_data(self, is_new_data_set: bool) -> None:
        for tab in (self._coverage, self._methylation):
            tab.forget(keep_the_place=False)
        self._read_tab.forget(keep_the_read=False)

    def _on_run(self) -> None:
        if self.result is None:
            self._page.open(statistics.SummaryTab.title)

    def _on_result(self, is_first: bool) -> None:
        """The tabs let go of the previous result, so that its temporary file can be deleted."""
        for tab in (self._coverage, self._methylation):
            tab.forget(keep_the_place=True)
        self._read_tab.forget(keep_the_read=True)
