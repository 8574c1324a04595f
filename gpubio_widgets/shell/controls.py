"""Labelled controls that fit the sidebar. Each takes its label and the hint shown on hovering."""

from collections.abc import Sequence
from typing import Any

import ipywidgets


def _common(label: str, hint: str) -> dict[str, Any]:
    return {"description": label, "tooltip": hint, "style": {"description_width": "112px"}, "layout": {"width": "auto"}}


def menu(label: str, hint: str, options: Sequence[Any]) -> ipywidgets.Dropdown:
    return ipywidgets.Dropdown(options=options, **_common(label, hint))


def slider(label: str, hint: str, options: Sequence[Any]) -> ipywidgets.SelectionSlider:
    return ipywidgets.SelectionSlider(options=options, continuous_update=False, **_common(label, hint))


def number(label: str, hint: str, step: float) -> ipywidgets.FloatText:
    return ipywidgets.FloatText(step=step, **_common(label, hint))


def text(label: str, hint: str, placeholder: str) -> ipywidgets.Text:
    return ipywidgets.Text(placeholder=placeholder, continuous_update=False, **_common(label, hint))


def tick(label: str, hint: str) -> ipywidgets.Checkbox:
    return ipywidgets.Checkbox(description=label, tooltip=hint, indent=False, layout={"width": "auto"})


def device_menu() -> ipywidgets.Dropdown:
    return menu("Device", "auto takes a working GPU, and otherwise the CPU.", ["auto", "cpu", "gpu"])


def folded(title: str, children: Sequence[ipywidgets.Widget]) -> ipywidgets.Accordion:
    return ipywidgets.Accordion([ipywidgets.VBox(children)], titles=[title], layout={"margin": "6px 2px 0"})


def set_value(control: ipywidgets.Widget, value: Any) -> None:
    """Set a control, first giving a menu or slider the stop that it lacks."""
    stops = getattr(control, "options", None)
    if stops is not None and value not in [stop[1] if isinstance(stop, tuple) else stop for stop in stops]:
        stops = [*stops, (str(value), value) if isinstance(stops[0], tuple) else value]
        control.options = sorted(stops, key=lambda stop: stop if isinstance(stop, int | float) else -1)
    control.value = value


def set_visible(widget: ipywidgets.Widget, visible: bool) -> None:
    widget.layout.display = None if visible else "none"
