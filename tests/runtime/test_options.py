import inspect
from dataclasses import dataclass
from typing import Annotated

import pytest
import typer
from typer.testing import CliRunner

from gpubio import InputError
from gpubio.cli.common import with_flags
from gpubio.runtime import options
from gpubio.runtime.jobs.options import JobOptions
from gpubio.runtime.options import Auto, Changes, Without, keywords


@dataclass(frozen=True)
class CutOptions(options.Options):
    deep_split: int = options.whole_number(2, 0, 4, help="How readily to split.")
    height: float | Auto = options.number(0.9, 0, 1, auto=True, help="It limits ``deep_split``.")
    linkage: str = options.choice("average", ("average", "single-link"), "How to join.")
    trim: bool = options.flag(True, "Whether to trim.")


@dataclass(frozen=True)
class Thresholds(options.Options):
    E: float = options.number(10.0, 0, help="An E-value.", flags=("-E",))
    T: float | None = options.number(None, 0, help="A score.")
    names: tuple[str, ...] = options.option((), "Some names.", from_text=tuple, is_repeatable=True)


@keywords
def cut(tree, *, label=None, cut: CutOptions, job: Annotated[JobOptions, Without({"client", "checkpoint"})]):
    """Cut a tree.

    Args:
        tree: The tree.
    """
    return tree, label, cut, job


def test_options_are_plain_keywords_to_a_caller():
    shown = [(name, each.default) for name, each in inspect.signature(cut).parameters.items()]
    assert shown[1:6] == [("label", None), ("deep_split", 2), ("height", 0.9), ("linkage", "average"), ("trim", True)]
    assert [name for name, _ in shown[6:]] == ["device", "threads", "progress", "allow_long"]
    assert "tree: The tree.\n    deep_split: How readily to split. Give a whole number from 0 to 4." in cut.__doc__
    found = cut(1, label="a", height=" Auto", linkage="Single link", threads=2.0)
    assert found == (1, "a", CutOptions(2, "auto", "single-link"), JobOptions(threads=2))


def test_a_bad_value_and_an_unknown_keyword_are_refused():
    with pytest.raises(InputError, match="deep_split is '5'; give a whole number from 0 to 4"):
        cut(1, deep_split=5)
    with pytest.raises(TypeError, match="unexpected keyword argument 'client'"):
        cut(1, client="somewhere")


def test_what_is_not_given_stays_as_it_was():
    @keywords
    def change(*, cut: Changes[CutOptions], thresholds: Changes[Thresholds]):
        return cut.applied_to(CutOptions(1, 0.5)), thresholds.applied_to(Thresholds(1.0, 20.0))

    assert change(deep_split=None, trim=False, T=None) == (CutOptions(1, 0.5, trim=False), Thresholds(1.0, None))
    assert change(**change.__kwdefaults__) == (CutOptions(1, 0.5), Thresholds(1.0, 20.0))


def test_options_are_flags_of_a_command():
    app, calls = typer.Typer(rich_markup_mode=None), []

    @app.command()
    @with_flags
    def command(tree: str, *, cut: CutOptions, thresholds: Thresholds, job: JobOptions):
        calls.append((tree, cut, thresholds, job))

    run = CliRunner().invoke
    run(app, ["t"], catch_exceptions=False)
    flags = "t --deep-split 3 --height auto --no-trim -E 0.1 --T 5 --names a --names b --scheduler there --no-progress"
    run(app, flags.split(), catch_exceptions=False)
    assert calls == [
        ("t", CutOptions(), Thresholds(), JobOptions()),
        (
            "t",
            CutOptions(3, "auto", trim=False),
            Thresholds(0.1, 5, ("a", "b")),
            JobOptions(progress=False, client="there"),
        ),
    ]
    assert "It limits --deep-split." in " ".join(run(app, ["--help"]).output.split())
