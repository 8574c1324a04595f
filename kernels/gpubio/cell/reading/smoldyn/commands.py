"""Smoldyn's timed commands. Some are obeyed, those that only observe are skipped, and the rest are refused."""

import math
import re

from gpubio.cell.data.components import Output
from gpubio.cell.reading.lines import located, require_at_most
from gpubio.cell.reading.smoldyn.script import Command, Script, expect, unsupported
from gpubio.runtime import checks
from gpubio.runtime.errors import InputError, listed, quoted
from gpubio.runtime.notes import warning

OBEYED = ("molcount", "molcountheader", "listmols", "overwrite", "incrementfile")
MOST_DIGITS = 99
MOST_GEOMETRIC_TIMES = 1000  # Each of a command's growing intervals becomes an output of its own.

Schedule = tuple[float | None, float | None, float]
"""The first time, the last time, and the interval."""

_TIMINGS = {"b": 0, "a": 0, "e": 0, "n": 1, "@": 1, "&": 1, "i": 3, "j": 3, "x": 4}  # The numbers after each.
_SEPARATORS = {"ssv": " ", "csv": ","}
_CONSOLES = ("stdout", "stderr")
_NO_EFFECT = re.compile(r"pause|beep|keypress|updategraphics|setgraphic\w+|setflag")
_OBSERVES = re.compile(
    r"molcount\w+|listmols\w+|mol(pos|moments)|meansqrdisp\d?|radialdistribution\d?|residencetime|trackmol|savesim"
    r"|executiontime|diagnostics|warnings|echo|evaluate|writeVTK|print\w+"
)


def add_command(script: Script, keyword: str, words: list[str]) -> None:
    timing = words[0].replace("I", "j").lower() if words else ""
    if timing not in _TIMINGS or len(words) < _TIMINGS[timing] + 2:
        raise InputError("cmd needs a timing (b, a, e, n, @ or i) with its numbers, and then a command.")
    times = words[1 : _TIMINGS[timing] + 1]
    name, *arguments = words[_TIMINGS[timing] + 1 :]
    if name in OBEYED:
        numbers = [script.number("The time of a command", word, -math.inf) for word in times]
    elif _OBSERVES.fullmatch(name) or _NO_EFFECT.fullmatch(name):
        numbers = []
    else:
        raise unsupported(f"The command {quoted(name)}, which may change the run,")
    script.commands.append(Command(script.where, timing, numbers, name, arguments))


def describe_files(script: Script, keyword: str, words: list[str]) -> None:
    files = script.files
    if keyword == "output_format":
        files.separator = _SEPARATORS[checks.choice(keyword, expect(words, f"{keyword} FORMAT")[0], list(_SEPARATORS))]
    elif keyword == "output_precision":
        digits = script.number(keyword, expect(words, f"{keyword} DIGITS")[0], -math.inf, MOST_DIGITS)
        files.digits = round(digits) if digits >= 0 else Output.digits
    elif keyword == "output_root":
        (files.root,) = expect(words, f"{keyword} TEXT")
    elif keyword == "output_file_number":
        file, number = expect(words, f"{keyword} FILE NUMBER")
        files.numbers[file] = round(script.number(keyword, number, 0, 10**9))
    elif appended := [file for file in words if file not in _CONSOLES]:
        script.notes.append(f"A result's folder holds one run, so no earlier rows are kept in {listed(appended)}.")


def read_outputs(script: Script, start: float, dt: float | None) -> tuple[Output, ...]:
    outputs = []
    for command in (one for one in script.commands if one.name in OBEYED):
        with located(command.where):
            outputs += _outputs_of(script, command, start, dt)
    if skipped := [one.name for one in script.commands if _OBSERVES.fullmatch(one.name) and one.name not in OBEYED]:
        names = listed(list(dict.fromkeys(skipped)), 20)
        script.notes.append(warning(f"These commands do not change the run, and were skipped: {names}."))
    return tuple(outputs)


def _outputs_of(script: Script, command: Command, start: float, dt: float | None) -> list[Output]:
    files = script.files
    file, *_ = [*expect(command.arguments, f"{command.name} [FILE]"), "stdout"]
    if file in _CONSOLES and command.name in ("overwrite", "incrementfile"):
        return []
    path, number = (file, 0) if file in _CONSOLES else (files.root + file, files.numbers.get(file, 0))
    if command.timing == "x":
        schedules = _geometric(start, *command.numbers)
    else:
        schedules = [_schedule(command.timing, command.numbers, start, dt)]
    return [
        Output(command.name, path, *schedule, separator=files.separator, digits=files.digits, file_number=number)
        for schedule in schedules
    ]


def _schedule(timing: str, numbers: list[float], start: float, dt: float | None) -> Schedule:
    if timing in "nij" and numbers[-1] <= 0:
        raise InputError(f"The interval of this command is {numbers[-1]:g}; give a number above 0.")
    if timing in "n&j":
        if dt is None:
            raise InputError("This command counts steps, so the file needs a time_step.")
        moments = 0 if timing == "n" else 2  # Any number after these is an interval.
        numbers = [steps * dt + (start if place < moments else 0) for place, steps in enumerate(numbers)]
    if timing == "a":
        return None, None, 0.0
    if timing in "en":
        return start, None, numbers[0] if numbers else 0.0
    first = max([start, *numbers[:1]])
    return (first, numbers[1], numbers[2]) if timing in "ij" else (first, first, 0.0)


def _geometric(start: float, first: float, last: float, interval: float, growth: float) -> list[Schedule]:
    if interval <= 0 or growth <= 1:
        raise InputError("This command needs an interval above 0, and a factor above 1 by which that grows.")
    times = list[float]()
    time = max(start, first)
    while time <= last:
        times.append(time)
        require_at_most("times for this command", len(times), MOST_GEOMETRIC_TIMES)
        time = time + interval
        interval = interval * growth
    return [(time, time, 0.0) for time in times]
