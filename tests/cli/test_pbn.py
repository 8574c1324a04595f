import inspect
from pathlib import Path

import pandas as pd
import pytest

import gpubio
from gpubio import pbn
from gpubio.cli.pbn import pbn as command_function

COMMON = {"device": "cpu", "perturbation": 0.01}


@pytest.fixture
def analyse(command):
    pbn.example().write("cycle.bnet")
    common = ["--device", "cpu", "--perturbation", "0.01", "--out", "out"]
    return lambda flags="": command("pbn", "cycle.bnet", *common, *flags.split())


def assert_saved_as(expected):
    saved = gpubio.load("out")
    pd.testing.assert_frame_equal(saved.table, expected.table)
    assert saved.run.parameters == expected.run.parameters


def test_every_keyword_of_steady_state_has_a_flag():
    assert set(pbn.steady_state.__kwdefaults__) <= set(inspect.signature(command_function).parameters)


def test_the_defaults_are_those_of_steady_state(command):
    Path("switch.bnet").write_text("a, !a\n")
    assert command("pbn", "switch.bnet", "--out", "out").code == 0
    assert_saved_as(pbn.steady_state("switch.bnet"))


def test_it_prints_and_saves_the_steady_state(analyse):
    outcome = analyse()
    expected = pbn.steady_state("cycle.bnet", **COMMON)
    lines = outcome.out.splitlines()
    columns = ["query", "probability", "low", "high"]
    assert outcome.code == 0
    assert lines[0].split() == [*columns, "status"]
    assert lines[11::2] == [repr(expected), "Saved in out"]
    assert Path("out/steady_state.tsv").read_text().split("\t")[:4] == columns
    assert_saved_as(expected)


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--exact --update async", {"method": "exact", "update": "async", "noise": "rule"}),
        ("--exact --update async --noise after", {"method": "exact", "update": "async", "noise": "after"}),
        ("--exact --update async --noise rule", {"method": "exact", "update": "async", "noise": "rule"}),
        ("--clamp CycD=0,Rb=0 --clamp p27=1", {"clamp": {"CycD": 0, "Rb": 0, "p27": 1}}),
        ("--clamp CycD=True,Rb=false", {"clamp": {"CycD": 1, "Rb": 0}}),
        ("--query CycA --query CycB&!Cdh1 --seed 3", {"queries": ["CycA", "CycB&!Cdh1"], "seed": 3}),
        ("--non-perturbed CycD --start CycD=0.25", {"non_perturbed": ["CycD"], "start": {"CycD": 0.25}}),
        (
            "--precision 0.02 --confidence 0.9 --max-steps 9000",
            {"precision": 0.02, "confidence": 0.9, "max_steps": 9000},
        ),
    ],
)
def test_flags_reach_the_analysis(analyse, flags, options):
    assert analyse(flags).code == 0
    assert_saved_as(pbn.steady_state("cycle.bnet", **COMMON, **options))


def test_a_screen_of_pairs_prints_only_its_head(analyse):
    outcome = analyse("--screen --pairs --query CycB --max-steps 512 --precision 0.1")
    assert outcome.code == 0
    assert "... and 180 more" in outcome.out
    assert len(pd.read_csv("out/screen.tsv", sep="\t")) == 200


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--screen", "Add --query"),
        ("--pairs", "Add --screen"),
        ("--screen --query CycB --exact", "always sampled"),
        ("--exact --method two-state", "disagree"),
        ("--clamp CycD", "NODE=VALUE"),
        ("--clamp CycD=2", "Give 0 to knock it out"),
        ("--clamp CycD=0,CycD=1", "two values"),
        ("--clamp cycd=0", "Did you mean"),
        ("--start CycD=often", "often"),
        ("--perturbation much", "much"),
    ],
)
def test_bad_flags_are_explained(analyse, flags, message):
    outcome = analyse(flags)
    assert (outcome.code, outcome.out) == (2, "")
    assert message in outcome.err
    assert not Path("out").exists()


def test_the_destination_is_checked_before_the_model_is_read(command):
    Path("out").write_text("mine")
    outcome = command("pbn", "missing.bnet", "--out", "out")
    assert outcome.code == 2
    assert "out is a file" in outcome.err
