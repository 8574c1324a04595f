import gzip
import hashlib
import re

import pytest

from gpubio import InputError
from gpubio.cell import read_model
from gpubio.cell.data.components import PER_NANOMOLAR

SETTINGS = "Settings\ndt 0.002\ntime 60\nD0 5.0\n"
SECTIONS = """Regions
2  0 0 3.5  4 4 0.5   # medium
1  0 0 3.0  4 4 0.5   # membrane
0  0 0 0.0  4 4 3.0   # cytoplasm
Reagents
L,   0.5, 200, 1|2
Rec, 5.0, 100, 1
LR,  5.0,   0, 1
S,   1.0, 300, 0|1
Sp,  1.0,   0, 0|1
Sp2, 2.0,   0, 0|1
Reactions
L + Rec = LR,     0.02,  0.02
LR + S = LR + Sp, 0.008, 0.0,
Sp + Sp = Sp2,    0.02,  0.1
Sp = S,           0.05
"""
SAMPLE = SETTINGS + SECTIONS


def starts(model):
    return [round(model._initial_count(one)) for one in model.species]


def test_the_sample():
    model = read_model(SAMPLE)
    assert starts(model) == [1927, 482, 0, 10117, 0, 0]
    assert [one.diffusion for one in model.species] == [10, 1, 1, 5, 5, 2.5]
    assert [region.name for region in model.regions] == ["2", "1", "0"]
    assert (model.dt, model.time, set(model.walls), model.notes) == (0.002, 60, {"reflecting"}, ())
    rates = [0.02 / PER_NANOMOLAR, 0.02, 0.008 / PER_NANOMOLAR, 0.02 / PER_NANOMOLAR, 0.1, 0.05]
    assert [reaction.rate for reaction in model.reactions] == pytest.approx(rates)


def test_without_settings_the_diffusion_is_assumed_and_noted():
    model = read_model(SECTIONS)
    assert (model.dt, model.time, model.species[0].diffusion) == (None, None, 20)
    assert "D0" in model.notes[0]


def test_units_and_options():
    assert read_model("Settings\nlength_unit 0.5\n" + SECTIONS).volume == pytest.approx(8)
    assert starts(read_model("Settings\nvolume_pL 0.1\n" + SECTIONS))[:2] == [12044, 6022]
    model = read_model(SAMPLE, volume=128, diffusion=1)
    assert (starts(model)[0], model.species[0].diffusion) == (3854, 2)
    assert {one.diffusion for one in read_model(model, diffusion=3).species} == {3}


def test_odd_names_and_sources():
    model = read_model("Regions\n0 0 0 0 1 1 1\nReagents\nA-B* 1 0\n2x 1 0\nReactions\n0 = A-B*, 2\nA-B* = 2x + 2x 1\n")
    assert [reaction.equation for reaction in model.reactions] == ["0 -> A-B*", "A-B* -> 2x + 2x"]
    assert model.reactions[0].rate == pytest.approx(2 * PER_NANOMOLAR)


SEMICOLONS = re.sub(r"(?<=\d) +(?=\d)|, *", ";", SAMPLE)
SAVED = {
    "upper-case titles": re.sub(r"(?m)^(Re\w+s|Settings)$", lambda title: title[0].upper() + ":", SAMPLE).encode(),
    "tabs": SEMICOLONS.replace(";", "\t").encode(),
    "semicolons and decimal commas": SEMICOLONS.replace(".", ",").encode(),
    "no blanks after commas": re.sub(", *", ",", SAMPLE).encode(),
    "quoted decimal commas": re.sub(r"(\d+)\.(\d+)", r'"\1,\2"', SEMICOLONS.replace(";", ",")).encode(),
    "trailing separators": SAMPLE.replace("\n", ",,,\n").encode(),
    "mark and CRLF": SAMPLE.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16": SAMPLE.encode("utf-16"),
    "gzip": gzip.compress(SAMPLE.encode()),
    "title rows": ("My cell, version 2\n\n" + SAMPLE).encode(),
}


@pytest.mark.parametrize("form", SAVED)
def test_however_it_was_saved(tmp_path, form):
    (tmp_path / "cell.txt").write_bytes(SAVED[form])
    model, expected = read_model(tmp_path / "cell.txt"), read_model(SAMPLE)
    assert (model.species, model.reactions, model.regions) == (expected.species, expected.reactions, expected.regions)
    assert (model.name, model.sha256, model.dt) == ("cell.txt", hashlib.sha256(SAVED[form]).hexdigest(), 0.002)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("dt 0.002", "step 1", "line 2: .*not a setting"),
        ("time 60", "time 3,600", "line 3: '3,600' could be"),
        ("1  0 0 3.0  4 4 0.5", "1  0 0 3.2  4 4 0.5", "line 7: .*overlaps the region 2"),
        ("1  0 0 3.0  4 4 0.5", "1  1 1 3.6  1 1 0.1", "line 7: .*overlaps"),
        ("1  0 0 3.0", "2  0 0 3.0", "line 7: .*twice"),
        ("4 4 3.0", "4 4", "line 8: .*6 fields"),
        ("L,   0.5", "L,   0", "line 10: The inertia of 'L'"),
        ("1|2", "1|7", "line 10: .*region 7"),
        ("L,   0.5, 200, 1|2", "L, 0,5, 200, 1|2", "line 10: .*decimal"),
        ("L,   0.5", "time,   0.5", "line 10: .*name of a species"),
        ("Sp2, 2.0", "Sp, 2.0", "line 15: .*twice"),
        ("L + Rec =", "L + Rec + S =", "line 17: .*3 reactants"),
        ("= LR,", "= LR + S + S,", "line 17: .*3 reactants"),
        ("L + Rec =", "L + Rex =", "line 17: .*'Rex'"),
        ("0.05", "0,05", "line 20: .*decimal"),
        ("L,   0.5, 200, 1|2", "L,,200,1", "line 10: .*empty cell"),
        ("0.02,  0.1", ",0.1", "line 19: .*empty cell"),
        ("0.02,  0.1", "0.02,#REF!", "line 19: .*spreadsheet's error"),
        ("0.05", "fast", "line 20: .*'fast'"),
        (",           0.05", "", "line 20: .*constants"),
    ],
)
def test_errors_give_the_line(old, new, message):
    with pytest.raises(InputError, match=message):
        read_model(SAMPLE.replace(old, new))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n", "empty"),
        ("targets, factors\na, b & !c\n", "Boolean network"),
        (">one\nACGT\n", "FASTA"),
        ("gene,s1,s2\ng1,1,2\n", "not a reaction model"),
        (SAMPLE[:100], "cut short"),
        ("missing.txt", "no file"),
        (3, "give a file's path"),
    ],
)
def test_other_files_are_named(text, message):
    with pytest.raises(InputError, match=message):
        read_model(text)


def test_a_setting_above_the_first_title_is_not_skipped():
    with pytest.raises(InputError, match=r"line 2: 'D0 5' is in no section"):
        read_model("Setings\nD0 5\nRegions\n0 0 0 0 1 1 1\nReagents\nA, 1, 10\n")
