"""Showing a long list a page at a time, so that its length costs the browser nothing."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import ipywidgets
import numpy as np
import pandas as pd

from gpubio_widgets.apps.hmmsearch.shown import abridged
from gpubio_widgets.shell import markup
from gpubio_widgets.shell.runner import Runner
from gpubio_widgets.shell.tappable_table import TappableTable


class Pager(ipywidgets.HBox):
    """A box to find rows by their text, and buttons that turn the pages."""

    def __init__(self, runner: Runner, size: int, searched: Sequence[str], changed: Callable[[], object]) -> None:
        self._size = size
        self._searched = searched
        self._changed = changed
        self._page = 0
        self.find = ipywidgets.Text(placeholder="Find a name or a word", continuous_update=False)
        self.find.layout = {"width": "200px", "margin": "2px auto 2px 2px"}
        self.find.observe(runner.on_loop(self.restart), "value")
        self._place = ipywidgets.Label()
        self.back, self.on = (
            ipywidgets.Button(description=label, layout={"width": "76px"}) for label in ("Previous", "Next")
        )
        self.back.on_click(lambda _: runner.soon(self._turn, -1))
        self.on.on_click(lambda _: runner.soon(self._turn, 1))
        super().__init__([self.find, self._place, self.back, self.on], layout={"flex": "1 1 auto"})

    def restart(self) -> None:
        self._page = 0
        self._changed()

    def found(self, rows: pd.DataFrame) -> pd.DataFrame:
        if not (wanted := self.find.value.strip()) or rows.empty:
            return rows
        return rows[np.any([rows[name].str.contains(wanted, case=False, regex=False) for name in self._searched], 0)]

    def page_of(self, rows: pd.DataFrame) -> pd.DataFrame:
        self._page = max(0, min(self._page, (len(rows) - 1) // self._size))
        first = self._page * self._size
        last = min(len(rows), (self._page + 1) * self._size)
        self._place.value = f"{first + 1:,}–{last:,} of {len(rows):,}" if last else "none"
        self.back.disabled, self.on.disabled = first == 0, last == len(rows)
        return rows.iloc[first:last]

    def _turn(self, pages: int) -> None:
        self._page += pages
        self._changed()


class Column(NamedTuple):
    name: str
    title: str
    text: Callable[[Any], str] = abridged
    largest_first: bool = False


class _Grid(TappableTable):
    _css = Path(__file__).with_name("style.css").read_text("utf-8")


class SortableTable(ipywidgets.VBox):
    """A tap on a heading sorts all the rows by it, and one on a row gives ``on_tap`` that row's label."""

    def __init__(
        self,
        runner: Runner,
        columns: Sequence[Column],
        searched: Sequence[str],
        on_tap: Callable[[int], object],
        *,
        size: int = 10,
        sort_by: str | None = None,
    ) -> None:
        self._columns = columns
        self._on_tap = on_tap
        self._sort_by = sort_by
        self._is_reversed = False
        self._rows = self._ordered = self.visible = pd.DataFrame()
        self._ordering: object = None
        self._marked: int | None = None
        self.pager = Pager(runner, size, searched, self._draw)
        self.grid = _Grid(runner, self.tap)
        self.grid.add_class("gpubio-grid")
        super().__init__([self.pager, self.grid])

    def fill(self, rows: pd.DataFrame) -> None:
        """Columns that ``rows`` lacks are left out."""
        if rows is not self._rows:
            self._rows = rows
            self._ordering = None
            self.pager.restart()

    def mark(self, label: int | None) -> None:
        self._marked = label
        self._draw()

    def tap(self, row: int, column: int = 0) -> None:
        """The headings are row -1."""
        if row < 0 and column < len(columns := self._present()):
            name = columns[column].name
            self._is_reversed = not self._is_reversed if name == self._sort_by else columns[column].largest_first
            self._sort_by = name
            self.pager.restart()
        elif 0 <= row < len(self.visible):
            self._on_tap(int(self.visible.index[row]))

    def _present(self) -> list[Column]:
        return [column for column in self._columns if column.name in self._rows]

    def _draw(self) -> None:
        ordering = self.pager.find.value, self._sort_by, self._is_reversed
        if ordering != self._ordering:
            self._ordering = ordering
            self._ordered = self.pager.found(self._rows)
            if self._sort_by is not None and self._sort_by in self._rows:
                self._ordered = self._ordered.sort_values(self._sort_by, ascending=not self._is_reversed, kind="stable")
        self.visible = rows = self.pager.page_of(self._ordered)
        arrow = " ▼" if self._is_reversed else " ▲"
        cells = {
            title + arrow * (name == self._sort_by): [text(cell) for cell in rows[name]]
            for name, title, text, _ in self._present()
        }
        marked = rows.index.tolist().index(self._marked) if self._marked in rows.index else None
        self.grid.html = markup.table(pd.DataFrame(cells), height=600, marked=marked)
