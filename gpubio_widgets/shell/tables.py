"""Tables that can be tapped, sorted and filtered. A long one is shown a page at a time, so the browser stays quick."""

from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import anywidget
import ipywidgets
import numpy as np
import pandas as pd
import traitlets

from gpubio_widgets.plots.base import distinct_labels
from gpubio_widgets.shell import markup
from gpubio_widgets.shell.tabs import Page

MOST_CHARACTERS = 40


class TappableTable(anywidget.AnyWidget):
    _esm = Path(__file__).with_name("tappable_table.js").read_text("utf-8")
    html = traitlets.Unicode().tag(sync=True)
    """What ``markup.table`` returned."""

    def __init__(self, page: Page, on_tap: Callable[[int, int], object], *css_classes: str) -> None:
        """``on_tap`` gets the row and the column. The headings are row -1."""
        super().__init__(_dom_classes=css_classes)  # an anywidget that has been drawn ignores add_class
        self.on_msg(lambda _widget, message, _buffers: page.runner.soon(on_tap, message["row"], message["column"]))


class Pager(ipywidgets.HBox):
    """A box to find rows by the text in their ``searched`` columns, and buttons that turn the pages."""

    def __init__(self, page: Page, size: int, searched: Sequence[str], on_change: Callable[[], object]) -> None:
        self._size = size
        self._searched = searched
        self._on_change = on_change
        self._number = 0
        self.find = ipywidgets.Text(placeholder="Find a name or a word", continuous_update=False)
        self.find.layout = {"width": "200px", "margin": "2px auto 2px 2px"}
        self.find.observe(page.runner.on_loop(self._filter_typed), "value")
        self._place = ipywidgets.Label()
        self._previous = ipywidgets.Button(description="Previous", layout={"width": "76px"})
        self._previous.on_click(lambda _: page.runner.soon(self._turn, -1))
        self._next = ipywidgets.Button(description="Next", layout={"width": "76px"})
        self._next.on_click(lambda _: page.runner.soon(self._turn, 1))
        super().__init__([self.find, self._place, self._previous, self._next], layout={"flex": "1 1 auto"})

    def restart(self) -> None:
        self._number = 0

    def found(self, rows: pd.DataFrame) -> pd.DataFrame:
        wanted = self.find.value.strip()
        if not wanted or rows.empty:
            return rows
        texts = [rows[name].astype(str) for name in self._searched if name in rows]
        return rows[np.any([each.str.contains(wanted, case=False, regex=False) for each in texts], axis=0)]

    def page_of(self, rows: pd.DataFrame) -> pd.DataFrame:
        self._number = max(0, min(self._number, (len(rows) - 1) // self._size))
        first = self._number * self._size
        last = min(len(rows), first + self._size)
        self._place.value = f"{first + 1:,}–{last:,} of {len(rows):,}" if last else "none"
        self._previous.disabled = first == 0
        self._next.disabled = last == len(rows)
        return rows.iloc[first:last]

    def _filter_typed(self) -> None:
        self.restart()
        self._on_change()

    def _turn(self, pages: int) -> None:
        self._number += pages
        self._on_change()


class Column(NamedTuple):
    name: str
    title: str
    text: Callable[[Any], str] | None = None
    """By default, a fraction has three digits, and long texts are shortened so that they still differ."""
    largest_first: bool = False
    swatch: Callable[[Any], str] | None = None
    """For the first column: gives the colour of a square before each value."""


class SortableTable(ipywidgets.VBox):
    """A tap on a heading sorts all the rows by it. A tap on a row gives its index label to ``on_tap``.

    ``on_change`` is called after the user has filtered, sorted or paged, so that a figure can follow ``visible``.
    """

    def __init__(
        self,
        page: Page,
        columns: Sequence[Column],
        searched: Sequence[str],
        *,
        on_tap: Callable[[Any], object] | None = None,
        on_change: Callable[[], object] | None = None,
        size: int = 10,
        sort_by: str | None = None,
    ) -> None:
        self._columns = columns
        self._on_tap = on_tap
        self._on_change = on_change
        self._sort_by = sort_by
        self._is_reversed = any(column.largest_first for column in columns if column.name == sort_by)
        self._rows = pd.DataFrame()
        self._ordering: object = None
        self._short_forms: dict[str, dict[str, str]] = {}
        self._marked: Hashable = None
        self.found = self._rows
        """The rows that pass the filter, in the order shown."""
        self.visible = self._rows
        """The rows on this page."""
        self.pager = Pager(page, size, searched, self._user_changed)
        self._grid = TappableTable(page, self._tapped, "gpubio-grid")
        super().__init__([self.pager, self._grid])

    def fill(self, rows: pd.DataFrame) -> None:
        """Columns that ``rows`` lacks are left out. The page is kept if it is the same table as before."""
        if rows is not self._rows:
            self._rows = rows
            self._ordering = None
            self._short_forms = {}
            self.pager.restart()
            self._draw()

    def mark(self, label: Hashable) -> None:
        """Shade the row with this index label, or with None no row."""
        self._marked = label
        self._draw()

    def _tapped(self, row: int, column: int) -> None:
        columns = self._present_columns()
        if row < 0 and column < len(columns):
            name = columns[column].name
            self._is_reversed = not self._is_reversed if name == self._sort_by else columns[column].largest_first
            self._sort_by = name
            self.pager.restart()
            self._user_changed()
        elif 0 <= row < len(self.visible) and self._on_tap is not None:
            self._on_tap(self.visible.index.tolist()[row])

    def _present_columns(self) -> list[Column]:
        return [column for column in self._columns if column.name in self._rows]

    def _user_changed(self) -> None:
        self._draw()
        if self._on_change is not None:
            self._on_change()

    def _draw(self) -> None:
        ordering = (self.pager.find.value, self._sort_by, self._is_reversed)
        if ordering != self._ordering:
            self._ordering = ordering
            self.found = self.pager.found(self._rows)
            if self._sort_by is not None and self._sort_by in self._rows:
                self.found = self.found.sort_values(self._sort_by, ascending=not self._is_reversed, kind="stable")
        self.visible = self.pager.page_of(self.found)
        cells = {self._heading(column): self._cells(column) for column in self._present_columns()}
        labels = self.visible.index.tolist()
        marked = labels.index(self._marked) if self._marked in labels else None
        first = self._columns[0]
        swatches = [first.swatch(value) for value in self.visible.get(first.name, ())] if first.swatch else []
        self._grid.html = markup.table(pd.DataFrame(cells), height=600, swatches=swatches, marked=marked)

    def _heading(self, column: Column) -> str:
        if column.name != self._sort_by:
            return column.title
        return f"{column.title} {'▼' if self._is_reversed else '▲'}"

    def _cells(self, column: Column) -> list[Any]:
        values = self.visible[column.name]
        if column.text is not None:
            return [column.text(value) for value in values]
        if pd.api.types.is_numeric_dtype(values):
            return values.tolist()
        return [text if len(text) <= MOST_CHARACTERS else self._labels(column.name)[text] for text in map(str, values)]

    def _labels(self, name: str) -> dict[str, str]:
        """The short form of each long text in a column. It tells the text from those on other pages too."""
        if name not in self._short_forms:
            long = list({text: None for text in map(str, self._rows[name].tolist()) if len(text) > MOST_CHARACTERS})
            self._short_forms[name] = dict(zip(long, distinct_labels(long, MOST_CHARACTERS), strict=True))
        return self._short_forms[name]
