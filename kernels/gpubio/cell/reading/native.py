"""The native format, which has rows under the titles Regions, Reagents, Reactions and Settings. Amounts are in nM."""

import dataclasses
import itertools
import math
import re
from collections.abc import Iterable

from gpubio.cell.data import components
from gpubio.cell.data.components import USUAL_DIFFUSION, Box, Reaction, Species
from gpubio.cell.data.geometry import MOST_REGIONS, SLACK
from gpubio.cell.data.model import MOST_REACTIONS, MOST_SPECIES, Model
from gpubio.cell.reading.lines import located, numbered, require_at_most
from gpubio.runtime import checks
from gpubio.runtime.errors import InputError, counted, listed, quoted
from gpubio.runtime.files.numbers import parse_number

SETTINGS = ("dt", "time", "D0", "length_unit", "volume_pL")
PER_PICOLITRE = 1000.0  # µm³

Row = tuple[str, str]
"""A row's place in the file, and its text."""

_TITLE = re.compile(r"[\s\"\[,;]*(region|reagent|reaction|setting)s[\s\"\]:,;]*", re.IGNORECASE)
_SETTING = re.compile(rf"({'|'.join(SETTINGS)})[\s=:,;]+\.?\d[\d.,e+-]*", re.IGNORECASE)
_QUOTED = re.compile(r'"([^"]*)"')
_DECIMAL_COMMA = re.compile(r"(?<![^\s;=])([+-]?\d+),(\d+(?:[eE][+-]?\d+)?)(?![^\s;])")
_SPREADSHEET_ERROR = re.compile(r"[^#]*(#(?:DIV/0!|REF!|N/A|VALUE!|NAME\?|NUM!))")
_EQUATION = re.compile(r"([^=]*?)(?:<=>|<->|=>|->|=)\s*((?:[^\s,;]+\s+\+\s+)*[^\s,;]*)(.*)")


def is_native(lines: list[str]) -> bool:
    return any(_TITLE.fullmatch(line.partition("#")[0]) for line in lines)


def read_native(lines: list[str], name: str, diffusion: float | None) -> Model:
    sections, notes = _sections(lines, name)
    settings = _settings(sections["setting"])
    if diffusion is None and "D0" not in settings:
        notes.append(f"{name} sets no D0, so each species diffuses at {USUAL_DIFFUSION:g} µm²/s over its inertia.")
    diffusion = settings.get("D0", USUAL_DIFFUSION) if diffusion is None else diffusion
    volume = settings["volume_pL"] * PER_PICOLITRE if "volume_pL" in settings else None
    regions = _regions(sections["region"], settings.get("length_unit", 1.0))
    species: dict[str, Species] = {}
    for where, text in sections["reagent"]:
        with located(where):
            one = _reagent(text, [region.name for region in regions], diffusion, volume)
            if species.setdefault(one.name, one) is not one:
                raise InputError(f"The reagent {quoted(one.name)} is listed twice. Remove one.")
    with located(name):
        model = Model(tuple(species.values()), regions=regions, dt=settings.get("dt"), time=settings.get("time"))
    reactions: list[Reaction] = []
    for where, text in sections["reaction"]:
        with located(where):
            for reaction in _reactions(text):
                model._check_reaction(dataclasses.replace(reaction, name=reaction.equation))
                reactions.append(reaction)
    if not reactions:
        notes.append(f"{name} has no reactions, so its molecules only diffuse.")
    with located(name):
        return dataclasses.replace(model, reactions=tuple(reactions), notes=tuple(notes))


def _sections(lines: list[str], name: str) -> tuple[dict[str, list[Row]], list[str]]:
    """Return the rows under each title, and a note on any lines that were skipped."""
    sections: dict[str, list[Row]] = {"region": [], "reagent": [], "reaction": [], "setting": []}
    above: list[Row] = []
    rows = above
    for where, line in numbered(lines, name):
        if error := _SPREADSHEET_ERROR.match(line):  # It would otherwise pass for a comment.
            raise InputError(f"{where}: {quoted(error[1])} is a spreadsheet's error. Give a number.")
        text = _QUOTED.sub(lambda cell: _with_points(cell[1]), line).replace('"', "").partition("#")[0]
        if title := _TITLE.fullmatch(text):
            rows = sections[title[1].lower()]
        elif text := " ".join(text.split()).strip(",; "):
            rows.append((where, text))
    for title_word in ("region", "reagent"):
        if not sections[title_word]:
            raise InputError(f"{name} has no rows under the title {title_word.title()}s. Is it cut short?")
    most = {"region": MOST_REGIONS, "reagent": MOST_SPECIES, "reaction": MOST_REACTIONS}
    for title_word, count in most.items():
        with located(name):
            require_at_most(f"{title_word}s", len(sections[title_word]), count)
    for where, text in above:
        if _SETTING.fullmatch(text):
            raise InputError(f"{where}: {quoted(text)} is in no section. Put the title Settings above it.")
    notes = [f"Skipped {counted(len(above), 'line')} above the first section: {listed([t for _, t in above], 3)}."]
    return sections, notes if above else []


def _with_points(text: str) -> str:
    return _DECIMAL_COMMA.sub(r"\1.\2", text)


def _fields(text: str) -> list[str]:
    """Split a row. A comma between digits is a decimal mark if the row has no other use for commas."""
    if "," not in _with_points(text):
        if thousands := re.search(r"(?<![\d.,])[1-9]\d{0,2},\d{3}(?!\d)", text if ";" not in text else ""):
            raise InputError(f"{quoted(thousands[0])} could be a decimal or a number in thousands. Drop the comma.")
        text = _with_points(text)
    elif re.search(r"[,;]\s", text) and (doubtful := re.search(r"(?<=[\s;])\d+,\d+(?![^\s,;])", text)):
        raise InputError(f"The comma in {quoted(doubtful[0])} could be decimal. Write a point, or a blank after it.")
    return re.findall(r"[^\s,;]+", text)


def _refuse_empty_cell(text: str) -> None:
    """In a row that lacks its last, optional field, the values after an empty cell would move up unseen."""
    if re.search(r"[,;] ?[,;]", text):
        raise InputError(f"{quoted(text)} has an empty cell. Give each value.")


def _number(what: str, text: str, low: float = 0, *, above_low: bool = False) -> float:
    value = parse_number(text, ".")
    if value is None or not math.isfinite(value):
        raise InputError(f"{what} is {quoted(text)}; give a number.")
    return checks.number(what, value, low, above_low=above_low)


def _region_name(text: str) -> str:
    return str(checks.whole_number("A region's id", _number("A region's id", text, -math.inf), -(10**9), 10**9))


def _settings(rows: Iterable[Row]) -> dict[str, float]:
    spellings = {key.lower(): key for key in SETTINGS}
    settings = {}
    for where, text in rows:
        with located(where):
            fields = _fields(re.sub("[=:]", " ", text))
            if len(fields) != 2 or (key := spellings.get(fields[0].lower())) is None:
                raise InputError(f"{quoted(text)} is not a setting. Give one of {', '.join(SETTINGS)}, and a number.")
            if key in settings:
                raise InputError(f"{key} is set twice. Remove one.")
            settings[key] = _number(key, fields[1], above_low=key != "D0")
    return settings


def _regions(rows: Iterable[Row], length_unit: float) -> tuple[Box, ...]:
    regions: list[Box] = []
    for where, text in rows:
        with located(where):
            if len(fields := _fields(text)) != 7:
                raise InputError(f"{quoted(text)} has {counted(len(fields), 'field')}; give 7: id x y z lx ly lz.")
            name = _region_name(fields[0])
            x, y, z = (_number("A corner", field, -math.inf) * length_unit for field in fields[1:4])
            lx, ly, lz = (_number("An edge", field, above_low=True) * length_unit for field in fields[4:])
            box = Box(name, (x, y, z), (x + lx, y + ly, z + lz))
            for other in regions:
                if other.name == name:
                    raise InputError(f"The region {name} is listed twice. Give each its own id.")
                if _overlap(box, other):
                    raise InputError(f"The region {name} overlaps the region {other.name}. They may only touch.")
            regions.append(box)
    return tuple(regions)


def _overlap(one: Box, other: Box) -> bool:
    slack = SLACK * max(map(abs, itertools.chain(one.low, one.high, other.low, other.high)))
    lows = map(max, one.low, other.low)
    highs = map(min, one.high, other.high)
    return all(high - low > slack for low, high in zip(lows, highs, strict=True))


def _reagent(text: str, known: list[str], diffusion: float, volume: float | None) -> Species:
    name, *fields = _fields(re.sub(r" ?\| ?", "|", text))
    if len(fields) not in (2, 3):
        raise InputError(f"{quoted(text)} is not a reagent. Give its name, inertia, nM and regions: 'A, 1.0, 20, 0|1'.")
    if len(fields) == 2:
        _refuse_empty_cell(text)
    inertia = _number(f"The inertia of {quoted(name)}", fields[0], above_low=True)
    concentration = _number(f"The concentration of {quoted(name)}", fields[1])
    regions = tuple(_region_name(region) for field in fields[2:] for region in field.split("|"))
    if unknown := [region for region in regions if region not in known]:
        raise InputError(f"{quoted(name)} is given the region {unknown[0]}; the regions are {listed(known, 8)}.")
    if name == "0":
        raise InputError("'0' stands for nothing in a reaction, so it cannot name a reagent. Rename it.")
    one = Species(name, concentration=concentration, diffusion=diffusion / inertia, volume=volume)
    return dataclasses.replace(Model((one,)).species[0], regions=regions)  # Checked now, so errors have a line.


def _reactions(text: str) -> tuple[Reaction, ...]:
    if not (found := _EQUATION.fullmatch(text)):
        raise InputError(f"{quoted(text)} is not a reaction. Write it as 'A + B = C, 0.02, 0.1'.")
    left, right, rest = found.groups()
    fields = _fields(rest)
    if not (left.strip() and right and len(fields) in (1, 2)):
        raise InputError(f"{quoted(text)} needs two sides ('0' is nothing) and one or two constants: 'A = B, 2, 0.1'.")
    if len(fields) == 1:
        _refuse_empty_cell(text)
    forward, reverse = (_number("A rate constant", field) for field in [*fields, "0"][:2])
    return components.reactions(f"{left} {'<->' if reverse else '->'} {right}", forward, reverse or None, units="nM")
