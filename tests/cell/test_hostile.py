"""Any file gives a model or a message, and one past a limit is refused within little memory."""

import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpubio.cell import read_model
from tests.cell.test_reading_native import SAMPLE
from tests.cell.test_reading_smoldyn import CELL, HEAD, REFLECTS, cube, surface
from tests.cell.test_sbml import assignments, functions, sbml
from tests.hostile import damaged, refusals_under_a_cap, result_or_refusal

GOOD = {
    "native": SAMPLE,
    "smoldyn": HEAD + CELL + surface("s", REFLECTS, *cube(0, 10)) + "define K 2\nmol K A 1-2 u 3\ncmd n 2 molcount f\n",
    "sbml": sbml("f(k, A) / (h + B^2)", before=functions(f="lambda(x, y, x * y)"), after=assignments(k="2 * h")),
}
WORDS = [b"1e308", b"1e9", b"1e-320", b"(", b"->", b";", b"define", b"else", b"A", b"k", b"f", b"cell", b"power"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("models")


@pytest.mark.parametrize("form", GOOD)
@given(data=st.data())
def test_any_damage_gives_a_model_or_a_message(folder, form, data):
    (folder / form).write_bytes(data.draw(damaged(GOOD[form].encode(), WORDS)))
    model = result_or_refusal(read_model, folder / form)
    assert model is None or "molecule" in repr(model)


def many(line, count):
    return "".join(line.format(number) for number in range(count))


def test_input_past_each_limit_is_refused(folder):
    law = sbml("k").replace("<ci> k </ci>", "{}").format
    laughs = "".join(f'<!ENTITY a{level + 1} "{f"&a{level};" * 10}">' for level in range(9))
    native, reagents = "Regions\n0 0 0 0 1 1 1\nReagents\nA 1 1\n", "Reagents\nA 1 1\n"
    files = {
        "declares entities": f'<!DOCTYPE sbml [<!ENTITY a0 "ha">{laughs}]>' + law("<ci>&a9;</ci>"),
        "nested over 1,000": law("<apply><minus/>" * 100_000 + "<ci>k</ci>" + "</apply>" * 100_000),
        "each term of a sum": law("<apply><plus/>" + "<ci>k</ci>" * 2000 + "</apply>"),
        "formula is nested too deep": law("<apply><minus/>" * 900 + "<ci>k</ci>" + "</apply>" * 900),
        "too many elements for the free memory": sbml(after="<x/>" * 300_000),
        "molecules on one side": sbml(right="B B B").replace('species="B"', 'species="B" stoichiometry="1000"'),
        "over 100 MB": gzip.compress(b"x" * 10**6) * 2000,
        "over 5,000,000 lines": gzip.compress(b"x\n" * 10**6) * 6,
        "over 200,000 lines": native + "\n" * 200_000,
        "over 100,000 characters": native + "1" * 100_001,
        "over 32 regions": "Regions\n" + many("{0} {0} 0 0 1 1 1\n", 33) + reagents,
        "over 2,000 reagents": native + many("A{} 1 1\n", 2000),
        "over 20,000 reactions": native + "Reactions\n" + "A = 0, 1\n" * 20_001,
        "too large to work with": native + "Reactions\n1000 A + 1000 A = 0, 1\n",
        "more molecules than can be counted": "Regions\n0 0 0 0 9 9 9\nReagents\nA 1 1e308\n",
        "over 2,000 species": HEAD + many("species S{}\n", 2000),
        "the line has over 100,000": HEAD + f"define BB {'C' * 999}\ndefine C {'D' * 999}\ndifc A BB\n",
        "over 20,000,000 characters": HEAD + f"define M {'1' * 99_000}\n" + "color M\n" * 300,
        "over 1,000 macros": HEAD + many("define M{}_ 1\n", 1001),
        "over 16 files deep": HEAD + "read_file loop\n",
        "not a plain file": HEAD + "read_file /dev/zero\n",
    }
    for name, content in (files | {"loop": "read_file loop\n"}).items():
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    calls = {name: f"read_model({str(folder / name)!r})" for name in files}
    for name in ("formula is nested too deep", "molecules on one side"):  # These still have an ODE.
        calls[name] = f"plan({calls[name]}, time=1, device='cpu')"
    setup = "import libsbml, roadrunner, xopen; from gpubio.cell import plan, read_model"
    for name, message in refusals_under_a_cap(setup, calls, 400).items():
        assert name in message.removeprefix(name)
