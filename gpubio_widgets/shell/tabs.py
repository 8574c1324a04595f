"""An app's tabs, the page that they share, and the jobs that a tab runs for itself."""

import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Generic, TypeVar

import anywidget
import bokeh
import ipywidgets
import traitlets
from bokeh.resources import Resources

from gpubio_widgets.shell import controls, markup
from gpubio_widgets.shell.request import is_same
from gpubio_widgets.shell.runner import Progress, Runner, Superseded
from gpubio_widgets.shell.state import State

SomeState = TypeVar("SomeState", bound=State[Any])
Value = TypeVar("Value")


class _Loader(anywidget.AnyWidget):
    """Brings the theme and BokehJS to each browser page that shows the app."""

    _esm = Path(__file__).with_name("page.js").read_text("utf-8")
    _css = Path(__file__).with_name("theme.css").read_text("utf-8")
    version = traitlets.Unicode(bokeh.__version__).tag(sync=True)
    wants_to_be_seen = traitlets.Bool().tag(sync=True)
    """Has the page scroll to the app, if that is out of sight. The page then sets it back."""


class Page:
    """What the tabs and controls of one app share."""

    def __init__(self, app: ipywidgets.Widget, refresh: Callable[[], None], css: str = "") -> None:
        self.runner = Runner()
        self.refresh = refresh
        """Call this after changing the state yourself. The open tab is drawn if what it depends on has changed."""
        self.has_bokeh = False
        self.on_load: list[Callable[[], None]] = []
        """These are called whenever a browser page starts to show the app."""
        self.loader = _Loader(layout={"height": "0"})
        self.loader.on_msg(lambda _widget, message, _buffers: self.runner.soon(self._answer, message["has_bokeh"]))
        self.style = ipywidgets.HTML(f"<style>{css}</style>", layout={"display": "none"})
        self._app = app
        self._was_shown = False
        self._tabs: list[Tab[Any]] = []
        self._tab_bar = ipywidgets.Tab()
        self._drawn_from: dict[Tab[Any], tuple[object, ...]] = {}

    def set_tabs(self, tabs: Sequence["Tab[Any]"]) -> ipywidgets.Tab:
        self._tabs = list(tabs)
        self._tab_bar = ipywidgets.Tab([tab.widget for tab in tabs], titles=[tab.title for tab in tabs])
        self._tab_bar.observe(self.runner.on_loop(self._tab_chosen), "selected_index")
        return self._tab_bar

    @property
    def open_title(self) -> str:
        return self._tabs[self._tab_bar.selected_index].title

    def open(self, title: str) -> None:
        self._tab_bar.selected_index = self._tab_bar.titles.index(title)

    def redraw(self, tab: "Tab[Any]") -> None:
        """Draw a tab again: now if it is open, and otherwise when it is next opened."""
        self._drawn_from.pop(tab, None)
        self.draw_open_tab()

    def draw_open_tab(self) -> None:
        for tab in list(self._drawn_from):
            if not is_same(self._drawn_from[tab], (tab.why_empty(), *tab.depends_on())):
                del self._drawn_from[tab]  # at once, so that a closed tab does not keep an old result in memory
        tab = self._tabs[self._tab_bar.selected_index]
        if tab in self._drawn_from:
            return
        reason = tab.why_empty()
        self._drawn_from[tab] = (reason, *tab.depends_on())
        tab.set_empty(reason)
        if not reason:
            try:
                tab.draw()
            except Exception as error:  # it must not end a run that is being previewed
                self.runner.show_failure(error)

    def dim_tabs(self, is_dimmed: Callable[["Tab[Any]"], bool]) -> None:
        for tab in self._tabs:
            (tab.body.add_class if is_dimmed(tab) else tab.body.remove_class)("gpubio-out-of-date")

    def _tab_chosen(self) -> None:
        self.runner.clear_failure()
        self.refresh()

    def _answer(self, has_bokeh: bool) -> None:
        self.has_bokeh = has_bokeh
        if not has_bokeh:
            scripts = Resources(mode="inline", components=["bokeh", "bokeh-widgets"]).js_raw
            self.loader.send({}, ["\n".join(scripts).encode()])
        for action in self.on_load:
            action()
        if has_bokeh and self._was_shown:
            self._resend()
        self._was_shown |= has_bokeh

    def _resend(self) -> None:
        """A page that is reloaded during a run misses what changes while it rebuilds the widgets."""
        for widget in widgets_in(self._app):
            if isinstance(widget, ipywidgets.HTML | ipywidgets.Label):
                widget.send_state("value")
            elif isinstance(widget, ipywidgets.Button | ipywidgets.FloatProgress):
                widget.send_state()
                widget.layout.send_state("display")


class Tab(Generic[SomeState]):
    """One tab. A subclass sets ``title``, puts its widgets in ``self.body.children``, and gives ``draw``."""

    title: str
    shows_result = True
    """False for a tab about the data or the plan. It needs no result, and is not dimmed when that is out of date."""

    def __init__(self, page: Page, state: SomeState) -> None:
        self.page = page
        self.state = state
        self.body = ipywidgets.VBox(layout={"overflow": "visible", "display": "none"})
        self._reason = ipywidgets.HTML()
        self.widget = ipywidgets.VBox([self._reason, self.body], layout={"overflow": "visible"})

    def depends_on(self) -> tuple[object, ...]:
        """All that ``draw`` reads from the state. The tab is drawn again when any of it is replaced."""
        return (self.state.outcome,) if self.shows_result else (self.state.data, self.state.planned)

    @property
    def is_live(self) -> bool:
        """Whether the tab shows the run under way. If not, it is dimmed while it shows a result that is out of date."""
        shown = {id(each) for each in self.depends_on() if each is not None}
        return any(id(each) in shown for each in (self.state.running, *self.state.early.values()))

    def why_empty(self) -> str:
        """A sentence to show in place of the body, or "" if there is something to draw."""
        state = self.state
        if not self.shows_result:
            return "" if state.data_request is not None else "No data have been read yet."
        if state.outcome is not None:
            return ""
        return state.press_run if state.running is None else "This appears when the run has ended."

    def draw(self) -> None:
        """Show the state. This is called only while the tab is open and not empty."""
        raise NotImplementedError

    def redraw(self) -> None:
        self.page.redraw(self)

    def redraw_on(self, *own_controls: ipywidgets.Widget) -> None:
        """Draw the tab again whenever one of these changes."""
        for control in own_controls:
            control.observe(self.page.runner.on_loop(self.redraw), "value")

    def set_empty(self, reason: str) -> None:
        self._reason.value = markup.hint(reason) if reason else ""
        controls.set_visible(self.body, not reason)


class TabJob(Generic[Value]):
    """Work that a tab needs besides the app's result, such as a second analysis or the layout of a graph.

    The tab calls ``get`` in its ``draw``, and is drawn again when the work has ended. Put ``button`` in the tab: it
    shows whenever the work waits to be asked for, as it does after Cancel or an error.
    """

    def __init__(self, tab: Tab[Any], label: str, button: str = "Try again") -> None:
        self._tab = tab
        self._label = label
        self._key: object = None
        self._work: Callable[[Progress], Value] | None = None
        self._value: Value | None = None
        self._attempt: object = None
        self._has_stopped = False
        self.button = ipywidgets.Button(description=button, button_style="primary")
        self.button.layout = {"width": "max-content", "display": "none"}
        self.button.on_click(tab.page.runner.on_loop(self._start))

    def get(self, key: object, work: Callable[[Progress], Value], *, unasked: bool = True) -> Value | None:
        """The value for ``key``, or None until it is there. Work for any other key is stopped, and its value dropped.

        ``work`` runs on the worker, at once if ``unasked``. ``key`` must hold everything that it depends on.
        """
        if self._work is None or not is_same(key, self._key):
            self.forget()
            self._key = key
        self._work = work
        if unasked and not self._has_stopped:
            self._start()
        controls.set_visible(self.button, self._value is None and not self.is_running)
        return self._value

    def value_for(self, key: object) -> Value | None:
        """As ``get``, but this starts and drops nothing."""
        return self._value if is_same(key, self._key) else None

    def forget(self) -> None:
        """Stop the work and drop its value."""
        self._key = None
        self._work = None
        self._value = None
        self._attempt = None
        self._has_stopped = False
        controls.set_visible(self.button, False)

    @property
    def is_running(self) -> bool:
        return self._attempt is not None

    def _start(self) -> None:
        if self._work is not None and self._value is None and not self.is_running:
            self._attempt = object()
            controls.set_visible(self.button, False)
            self._tab.page.runner.start(self._perform(self._attempt, self._work))

    async def _perform(self, attempt: object, work: Callable[[Progress], Value]) -> None:
        is_wanted = functools.partial(self._is_latest, attempt)
        value = None
        try:
            value = await self._tab.page.runner.perform(self._label, work, is_wanted=is_wanted)
        except Exception as error:
            raise error if is_wanted() else Superseded from None
        finally:
            if is_wanted():
                self._value = value
                self._attempt = None
                self._has_stopped = value is None
                self._tab.redraw()
                self._tab.page.refresh()

    def _is_latest(self, attempt: object) -> bool:
        return self._attempt is attempt


def widgets_in(widget: ipywidgets.Widget) -> Iterator[ipywidgets.Widget]:
    yield widget
    for child in getattr(widget, "children", ()):
        yield from widgets_in(child)
