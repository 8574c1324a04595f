"""WGCNA's name for each module number, so that "the turquoise module" means the same here."""

import functools
from pathlib import Path


@functools.cache
def _palette() -> list[list[str]]:
    return [entry.split("#") for entry in (Path(__file__).parent / "data" / "colours.txt").read_text().split()]


def _entry(module: int) -> tuple[list[str], int]:
    """Past its 435 colours the palette starts again; also returns how often it has."""
    if module == 0:
        return _palette()[0], 0
    lap, place = divmod(module - 1, len(_palette()) - 1)
    return _palette()[place + 1], lap


def colour_name(module: int) -> str:
    (name, _), lap = _entry(module)
    return f"{name}.{lap}" if lap else name


def colour_hex(module: int) -> str:
    return "#" + _entry(module)[0][1]
