"""The panes that hold an app's figures."""

import holoviews

from gpubio_widgets.plots.base import figure, layers
from gpubio_widgets.shell import Page, PanningPane
from gpubio_widgets.shell.panes import ChartWidget
from tests.widgets.driving import on_a_loop, until


def track(start, end):
    return figure(layers.line([0, 1], [1, 2]), height=100, xlim=(start, end), ylim=(0, 3))


def test_a_replaced_plot_is_collected_without_a_traceback():
    shown = ChartWidget(holoviews.render(track(0, 1), backend="bokeh"))
    shown.close()
    shown.__del__()
    assert shown.comm is None


@on_a_loop
async def test_a_late_answer_does_not_undo_a_later_move():
    asked = []
    pane = PanningPane(Page(None, lambda: None), "depth", lambda *ends: asked.append(ends))
    pane.show(track(0, 10))
    view = pane.chart.x_range
    view.update(start=2, end=12)
    await until(lambda: asked)
    view.update(start=5, end=15)
    pane.update(track(2, 12))
    await until(lambda: len(asked) == 2)
    assert asked == [(2, 12), (5, 15)]
    pane.update(track(5.5, 15.5))
    assert (view.start, view.end) == (5.5, 15.5)

    view.update(start=6.02, end=16.02)
    await until(lambda: len(asked) == 3)
    pane.update(track(6, 16))
    assert (view.start, view.end) == (6.02, 16.02)
