import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpubio import InputError
from gpubio.pbn.data.circuit import Circuit
from gpubio.pbn.reading.expressions import parse

STATES = list(itertools.product([False, True], repeat=3))


def table(text, names="abc"):
    circuit = Circuit()
    literal = parse(text, circuit, list(names).index, "The query")
    return circuit.evaluate([literal], np.array(STATES).T.__getitem__, np.zeros(8, bool))[0].tolist()


@pytest.mark.parametrize(
    ("text", "function"),
    [
        ("a | b & !c", lambda a, b, c: a or (b and not c)),
        ("!a && b || ~c", lambda a, b, c: (not a and b) or not c),
        ("NOT(a)AND(b Or c)", lambda a, b, c: not a and (b or c)),
        ("a | b ^ c & a", lambda a, b, c: a or b != (c and a)),
        ("a xor b xor c", lambda a, b, c: (a + b + c) % 2),
        ("!!a & TRUE & 1 | false | 0", lambda a, b, c: a),
        ("all(a, b | c)", lambda a, b, c: a and (b or c)),
        ("!any(a, all(b, c))", lambda a, b, c: not (a or (b and c))),
        ("maj(a, b, c)", lambda a, b, c: a + b + c > 1),
        ("maj(a, b)", lambda a, b, c: a and b),
        ("sumgt(a, b, !c, 1)", lambda a, b, c: a + b + (not c) > 1),
        ("sumlt(a, b, c, 2 )", lambda a, b, c: a + b + c < 2),
        ("sumgt(a, 1, b, 2)", lambda a, b, c: a and b),
        ("sumlt(a, b, 0) | sumgt(a, b, 99)", lambda a, b, c: False),
    ],
)
def test_values(text, function):
    assert table(text) == [bool(function(*state)) for state in STATES]


def test_odd_names():
    assert table('"NF-kB (p65)" & !"a ""b""" | 4EBP1.p', ["NF-kB (p65)", 'a "b"', "4EBP1.p"]) == table("a & !b | c")
    assert table('"true" & all & android', ["true", "all", "android"]) == table("a & b & c")


def test_deep_and_long_expressions():
    assert table("!(" * 5000 + "a" + ")" * 5000) == table("a")
    assert table(" | ".join(["a & b", "c"] * 3000)) == table("a & b | c")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "column 1, at the end"),
        ("a & | b", r"column 5, at '\|'"),
        ("a b", "column 3, at 'b'"),
        ("a and or (b)", "column 7, at 'or'"),
        ("a & (b | c", "the bracket in column 5 is not closed"),
        ("a)", "column 2.*never opened"),
        ("a & 2", "column 5, at '2'"),
        ('a & "b', "column 5"),
        ("a[-2]", "time delays"),
        ("timeis(3)", "time delays"),
        ("print(a)", "at 'print': there is no such function"),
        ("sumgt(a, b)", "must end with a whole number"),
        ("any()", "column 5"),
    ],
)
def test_errors_give_column_and_token(text, message):
    with pytest.raises(InputError, match=f"^The query, .*{message}"):
        table(text)


@given(st.lists(st.sampled_from([*'abc!&|^(),01" ', "not ", " or ", "maj(", "sumlt("]), max_size=12))
def test_any_text_is_parsed_or_refused(tokens):
    circuit = Circuit()
    try:
        literal = parse("".join(tokens), circuit, len, "The query")
    except InputError:
        return
    assert literal >> 1 < len(circuit.gates)
