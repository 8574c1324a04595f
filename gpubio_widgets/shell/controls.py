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


def whole_number(label: str, hint: str) -> ipywidgets.IntText:
    return ipywidgets.IntText(**_common(label, hint))


def text(label: str, hint: str, placeholder: str) -> ipywidgets.Text:
    return ipywidgets.Text(placeholder=placeholder, continuous_update=False, **_common(label, hint))


def tick(label: str, hint: str) -> ipywidgets.Checkbox:
    return ipywidgets.Checkbox(description=label, tooltip=hint, indent=False, layout={"width": "auto"})


def example_button() -> ipywidgets.Button:
    return ipywidgets.Button(description="Load the example", layout={"width": "auto"})


def folded(title: str, children: Sequence[ipywidgets.Widget]) -> ipywidgets.Accordion:
    return ipywidgets.Accordion([ipywidgets.VBox(children)], titles=[title], layout={"margin": "6px 2px 0"})


def set_value(control: ipywidgets.Widget, value: Any) -> None:
    """Set a control, first giving a menu or slider the stop that it lacks."""
    stops = getattr(control, "options", None)
    if stops is not None and value not in map(_value_of, stops):
        control.options = sorted([*stops, (str(value), value) if isinstance(stops[0], tuple) else value], key=_rank)
    control.value = value


def _value_of(stop: Any) -> Any:
    return stop[1] if isinstance(stop, tuple) else stop


def _rank(stop: Any) -> float:
    """Words come before numbers."""
    return value if isinstance(value := _value_of(stop), int | float) else -1


def set_visible(widget: ipywidgets.Widget, visible: bool) -> None:
    widget.layout.display = None if visible else "none"
