"""Using an app without a browser, through only what a person sees of it."""

import asyncio
import functools
import html
import io
import re
from typing import NamedTuple

import ipywidgets
import pandas as pd

from gpubio_widgets.plots.base.layers import IDS
from gpubio_widgets.shell import Download, FileInput, PlotPane, TappableTable
from gpubio_widgets.shell.tabs import widgets_in
from gpubio_widgets.shell.uploads import Upload


def on_a_loop(test):
    @functools.wraps(test)
    def run(*arguments, **fixtures):
        asyncio.run(test(*arguments, **fixtures))

    return run


async def until(condition):
    async with asyncio.timeout(300):
        while not condition():
            await asyncio.sleep(0.02)


class File(NamedTuple):
    name: str
    content: bytes

    @property
    def table(self):
        return pd.read_csv(io.BytesIO(self.content), sep="\t")


class User:
    """A person in front of an app, who can reach only what is in view: the sidebar, the run bar and the open tab.

    Each action waits until the app is idle, and fails if the app then shows an error. With ``refused=True`` there must
    be an error instead, and it is returned. With ``wait=False`` the action returns at once.
    """

    def __init__(self, app):
        self.app = app

    @classmethod
    async def of(cls, app):
        user = cls(app)
        await user.settle()
        return user

    async def settle(self, refused=False, wait=True):
        if not wait:
            for _ in range(5):  # one callback may lead to another
                await asyncio.sleep(0)
            return None
        await self.app.idle()
        assert bool(self.error) == refused, self.error or "The app shows no error."
        return self.error

    # What is on screen.

    @property
    def summary(self):
        return _text_of(self._with_class("gpubio-summary").value)

    @property
    def status(self):
        """The words beside the progress bar."""
        return self._with_class("gpubio-status").value

    @property
    def error(self):
        """The messages below the Run button, or ""."""
        run_bar = self._with_class("gpubio-main").children[0]
        return " ".join(_text_of(each.value) for each in run_bar.children[1:] if each.value)

    @property
    def tab(self):
        """The open tab's title."""
        return self._tab_bar.titles[self._tab_bar.selected_index]

    @property
    def text(self):
        """The words in the open tab, apart from its figures."""
        return _text_of(self.html)

    @property
    def html(self):
        return "\n".join(filter(None, map(_html_of, _visible_in(self._open_tab))))

    @property
    def sidebar_text(self):
        return _text_of("\n".join(map(_html_of, _visible_in(self._with_class("gpubio-sidebar")))))

    @property
    def tables(self):
        """The tables in the open tab, with every cell as the text that is shown."""
        tables = []
        for table in re.findall("<table>(.*?)</table>", self.html, re.DOTALL):
            rows = [re.findall("<t[hd]>(.*?)</t[hd]>", row, re.DOTALL) for row in table.split("</tr>")[:-1]]
            headings, *cells = [[_text_of(cell) for cell in row] for row in rows]
            tables.append(pd.DataFrame(cells, columns=headings))
        return tables

    @property
    def is_dimmed(self):
        """Whether the open tab is marked as out of date."""
        return any("gpubio-out-of-date" in _classes(each) for each in _visible_in(self._open_tab))

    @property
    def downloads(self):
        return [each.label for each in _visible_in(self.app) if isinstance(each, Download)]

    @property
    def waiting_downloads(self):
        return [each.label for each in _visible_in(self.app) if isinstance(each, Download) and each.is_waiting]

    @property
    def controls(self):
        """The labels of the controls in the sidebar, apart from the file boxes."""
        widgets = _visible_in(self._with_class("gpubio-sidebar"))
        labelled = [each for each in widgets if isinstance(each, ipywidgets.ValueWidget)]
        return [each.description for each in labelled if each.description]

    @property
    def objects_given(self):
        """What the file boxes hold, by the names that the Export tab gives to objects that have none of their own."""
        return {each.keyword: each.value for each in widgets_in(self.app) if isinstance(each, FileInput)}

    @property
    def panes(self):
        return [each for each in _visible_in(self._open_tab) if isinstance(each, PlotPane)]

    def pane(self, name):
        return self._with_class(f"gpubio-plot-{name}")

    def figure(self, name):
        """The HoloViews figure in a pane of the open tab, or None. ``tests.plots.checking.texts_of`` reads it."""
        return self.pane(name).figure

    def control(self, label):
        """A control or a button by its label, or a box without one by its placeholder. For a file, the box."""
        found = self._labelled(label)
        assert found, f"No control is labelled {label!r}."
        return _first(found[0], ipywidgets.Text) if isinstance(found[0], FileInput) else found[0]

    def sees(self, label):
        return bool(self._labelled(label))

    def value(self, label):
        """What a control shows: for a menu or a slider, the words of its stop."""
        control = self.control(label)
        return control.label if hasattr(control, "label") else control.value

    # Actions.

    async def set(self, label, value, **how):
        """Tick a box, type into one, or choose a stop by its words or its value."""
        control = self.control(label)
        assert not control.disabled, f"{label} is disabled."
        if isinstance(control, ipywidgets.Text):
            control.value = str(value)
        elif isinstance(value, str) and value in _words_of_stops(control):
            control.label = value
        else:
            control.value = value
        return await self.settle(**how)

    async def press(self, label, **how):
        button = self.control(label)
        assert not button.disabled, f"{label} is disabled."
        button.click()
        return await self.settle(**how)

    async def open(self, title, **how):
        self._tab_bar.selected_index = self._tab_bar.titles.index(title)
        return await self.settle(**how)

    async def open_every_tab(self):
        """Returns the HTML of each, by its title."""
        pages = {}
        for title in self._tab_bar.titles:
            await self.open(title)
            pages[title] = self.html
        return pages

    async def upload(self, label, files, **how):
        """``files`` has the bytes of each name. They are chosen together."""
        upload = _first(self._labelled(label)[0], Upload)
        for name, content in files.items():
            completes = list(files) if name == list(files)[-1] else []
            _from_the_browser(upload, {"name": name, "start": 0, "last": True, "completes": completes}, content)
        return await self.settle(**how)

    async def download(self, label, **how):
        """Returns a ``File``, or None if it was cancelled, or with ``refused=True`` the error."""
        (button,) = [each for each in _visible_in(self.app) if isinstance(each, Download) and each.label == label]
        files = []
        button.send = lambda message, buffers: files.append(File(message["name"], buffers[0]))
        _from_the_browser(button, {"view": 0})
        return await self.settle(**how) or next(iter(files), None)

    async def download_everything(self):
        """Open each tab, start the work that it offers, and download what it has. Returns the files."""
        files = []
        for title in self._tab_bar.titles:
            await self.open(title)
            for offer in filter(self.sees, ("Run the screen", "Measure")):
                await self.press(offer)
            files += [await self.download(label) for label in self.downloads]
        assert files
        return files

    async def tap(self, name, item, **how):
        """Tap the item with this id in a pane of the open tab."""
        sources = [each.data_source for each in self.pane(name).chart.renderers if hasattr(each, "data_source")]
        (source,) = [each for each in sources if IDS in each.data]
        source.selected.indices = [source.data[IDS].index(item)]
        return await self.settle(**how)

    async def tap_cell(self, row, column=0, *, table=0, **how):
        """Tap a cell in one of the open tab's tappable tables. The headings are row -1."""
        tappable = [each for each in _visible_in(self._open_tab) if isinstance(each, TappableTable)]
        _from_the_browser(tappable[table], {"row": row, "column": column})
        return await self.settle(**how)

    async def python(self):
        """Open the Export tab, and return the code that it shows."""
        await self.open("Export")
        return html.unescape(re.search("<pre>(.*)</pre>", self.html, re.DOTALL)[1])

    async def run_python(self, **variables):
        """Run the code of the Export tab as it is shown, and return its variables."""
        exec(await self.python(), variables)
        return variables

    @property
    def _tab_bar(self):
        return _first(self.app, ipywidgets.Tab)

    @property
    def _open_tab(self):
        return self._tab_bar.children[self._tab_bar.selected_index]

    def _with_class(self, name):
        found = [each for each in _visible_in(self.app) if name in _classes(each)]
        assert found, f"Nothing in view is a {name}."
        return found[0]

    def _labelled(self, label):
        return [
            each
            for each in _visible_in(self.app)
            if label == (getattr(each, "description", "") or getattr(each, "placeholder", None))
        ]


def _visible_in(widget):
    """Folded parts count, since they can be opened."""
    if getattr(getattr(widget, "layout", None), "display", None) == "none":
        return
    yield widget
    children = getattr(widget, "children", ())
    for child in [children[widget.selected_index]] if isinstance(widget, ipywidgets.Tab) else children:
        yield from _visible_in(child)


def _first(widget, kind):
    return next(each for each in widgets_in(widget) if isinstance(each, kind))


def _classes(widget):
    return widget.get_state("_dom_classes")["_dom_classes"] if widget.has_trait("_dom_classes") else ()


def _words_of_stops(control):
    return [stop[0] if isinstance(stop, tuple) else str(stop) for stop in getattr(control, "options", ())]


def _html_of(widget):
    if isinstance(widget, ipywidgets.Label):
        return html.escape(widget.value)
    return widget.value if isinstance(widget, ipywidgets.HTML) else getattr(widget, "html", "")


def _text_of(markup):
    without_tags = re.sub("<[^>]*>", "", re.sub("</(div|td|th|tr|summary|h4)>|<br>", " ", markup))
    return " ".join(html.unescape(without_tags).split())


def _from_the_browser(widget, message, *buffers):
    widget._handle_custom_msg(message, list(buffers))  # noqa: SLF001 (ipywidgets has no public way)
