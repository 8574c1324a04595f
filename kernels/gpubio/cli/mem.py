"""The command gpubio mem, which turns the command line of bwa mem into that of gpubio align."""

import functools
import getopt
import re
import sys
from typing import Any

from gpubio import InputError
from gpubio.align.options.alignment import SCORE_PRESETS, SECOND_SCORES
from gpubio.cli.align import AlignCommand, align
from gpubio.runtime.errors import quoted

SWITCHES = {
    "-Y": "--soft-clip-splits",
    "-M": "--splits-as-secondary",
    "-p": "--interleaved",
    "-C": "--copy-comments",
    "-a": "--secondary",
    "-5": "--five-prime-primary",
    "-q": "--keep-split-mapq",
    "-S": "--no-rescue-mates",
    "-P": "--no-pair-mates",
    "-j": "--ignore-alt",
}
RENAMED = {"-R": "--read-group", "-H": "--header", "-T": "--min-score", "-U": "--unpaired-penalty", "-o": "--out"}
SCORES = {"-A": "match", "-B": "mismatch", "-O": "gap_open", "-E": "gap_extend", "-L": "clip"}
HEURISTICS = ("-k", "-w", "-d", "-r", "-y", "-c", "-D", "-W", "-m", "-s", "-G", "-N")
_WITH_VALUES = (*RENAMED, *SCORES, *HEURISTICS, "-t", "-K", "-I", "-h", "-v", "-x", "-f")
_LETTERS = "".join(flag[1] for flag in SWITCHES) + "1" + "".join(flag[1] + ":" for flag in _WITH_VALUES)
_INTRA_SPECIES = {"-B": "9", "-O": "16", "-L": "5"}
WARNINGS, MESSAGES = 2, 3  # the levels of -v


@functools.wraps(align, assigned=("__module__", "__annotations__"))
def mem(**arguments: Any) -> None:
    """Stand in for bwa mem, with its command line. The reference is the FASTA file or the prefix of BWA's index.

    \b
    As in bwa:      -t -R -Y -M -p -C -H -a -T -A -B -O -E -L -U -I -5 -q -S -P -j -h -v -o
    Needless here:  -K, since no result depends on the size of a batch
    Without effect: -k -w -d -r -y -c -D -W -m, which tune BWA's own search

    The long options of gpubio align, below, can be added. gpubio index REFERENCE spares each run the indexing.
    """
    align(**arguments)


class MemCommand(AlignCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        with_values = {flag for option in self.params if not getattr(option, "is_flag", True) for flag in option.opts}
        long_options = []
        others = []
        words = iter(args or ["--help"])
        for word in words:
            if not re.match("--[a-z]", word):
                others.append(word)
            elif word in with_values and word != "--bisulfite":  # its kind, if any, must follow an equals sign
                long_options += [word, next(words, "")]
            else:
                long_options.append(word)
        return super().parse_args(ctx, translated(others, long_options))


def translated(arguments: list[str], long_options: list[str]) -> list[str]:
    """Return the arguments of gpubio align. The long options come last, so that they prevail."""
    try:
        flags, files = getopt.gnu_getopt(arguments, _LETTERS)
    except getopt.GetoptError as error:
        raise InputError(f"gpubio mem: {error}. gpubio mem --help lists the flags of bwa mem that it takes.") from None
    given = dict(flags)
    verbosity = _numbers(given, "-v", 1, [MESSAGES])[0]
    words = ["--allow-long", *(["--quiet", "--no-progress"] if verbosity < MESSAGES else [])]
    words += [SWITCHES[flag] for flag in given if flag in SWITCHES]
    words += [f"{RENAMED[flag]}={value}" for flag, value in flags if flag in RENAMED]
    words += [f"--out={given['-f']}"] if "-f" in given else []
    words += [f"--threads={max(1, count)}" for count in _numbers(given, "-t", 1)]
    words += _scores(given)
    if limits := _numbers(given, "-h", 2):
        words += [f"--max-xa={limits[0]}", f"--max-xa-with-alt={limits[-1]}"]
    if sizes := _numbers(given, "-I", 4, kind=float):
        words += ["--insert-size=" + ",".join(map(str, sizes if len(sizes) > 1 else [sizes[0], sizes[0] / 10]))]

    if "-p" in given and len(files) == 3:
        _say(verbosity, WARNINGS, f"With -p the first file holds the pairs, so {files.pop()} is ignored, as by bwa.")
    if "-p" not in given and len(files) == 2:
        words.append("--single")
    if ignored := [flag for flag in given if flag in HEURISTICS]:
        _say(verbosity, MESSAGES, f"These flags tune BWA's own search, and have no effect here: {' '.join(ignored)}.")
    return [*words, *long_options, "--", *files]


def _scores(given: dict[str, str]) -> list[str]:
    """As in bwa, -A scales the penalties that are not given."""
    if given.get("-x", "intractg") != "intractg":
        raise InputError(f"-x {given['-x']} is for noisy long reads. Use a long-read aligner, such as minimap2.")
    scale = 1 if "-x" in given else _numbers(given, "-A", 1, [1])[0]
    given = _INTRA_SPECIES | given if "-x" in given else given
    scores = {}
    for flag, name in SCORES.items():
        values = _numbers(given, flag, 1 if flag in ("-A", "-B") else 2, [scale * SCORE_PRESETS["bwa"][name]])
        scores[name] = values[0]
        scores |= {second: values[-1] for second, first in SECOND_SCORES.items() if first == name}
    return ["--scores=" + ",".join(f"{name}={value}" for name, value in scores.items())]


def _numbers(
    given: dict[str, str], flag: str, most: int, default: list[Any] | None = None, kind: type = int
) -> list[Any]:
    if flag not in given:
        return default or []
    try:
        numbers = [kind(part) for part in given[flag].split(",")]
    except ValueError:
        numbers = []
    if not 0 < len(numbers) <= most:
        wanted = "a whole number" if most == 1 else f"up to {most} numbers with commas between them"
        raise InputError(f"{flag} is {quoted(given[flag])}; give {wanted}.")
    return numbers


def _say(verbosity: int, level: int, text: str) -> None:
    if verbosity >= level:
        print(text, file=sys.stderr)
