import dataclasses

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpubio import InputError
from gpubio.pbn import read_model
from gpubio.pbn.examples.networks import random_network
from tests.pbn.rule_values import rule_values

DIALECTS = st.sampled_from(["bnet", "assa"])
RULES = st.recursive(
    st.sampled_from(["a", "b", "c", "d", "e", "true", "0"]),
    lambda inner: st.builds(
        str.format, st.sampled_from(["!({})", "({} & {})", "{} | {}", "{} ^ {}", "maj(a, {}, {})"]), inner, inner
    ),
    max_leaves=10,
)


def assert_round_trip(model, dialect):
    again = read_model(model.to_text(dialect))
    assert (again.nodes, again.inputs) == (model.nodes, model.inputs)
    assert rule_values(again) == rule_values(model)


@given(st.dictionaries(st.sampled_from("abcd"), RULES, min_size=1), DIALECTS)
def test_rules_survive(rules, dialect):
    assert_round_trip(read_model("\n".join(f"{node}, {rule}" for node, rule in rules.items())), dialect)


@given(st.integers(1, 8), st.integers(0, 1000), DIALECTS)
def test_probabilities_survive(nodes, seed, dialect):
    assert_round_trip(random_network(nodes, seed=seed), dialect)


@pytest.mark.parametrize("dialect", ["bnet", "assa"])
def test_constants_inputs_and_self_rules_keep_their_kind_and_place(dialect):
    assert_round_trip(read_model("# gpubio input: unused\nv2, 1\nv1, lost & false\nx, x"), dialect)


def test_text_is_flat():
    model = read_model("a, ((a & b) & (!c))\nb, !(!a & !(b | (c & a)))\nv, true")
    assert model.to_text() == "targets, factors\na, a & b & !c\nb, a | b | (a & c)\nv, 1\n# gpubio input: c\n"


def test_a_declared_input_can_be_given_a_rule():
    assert read_model(read_model("a, b").to_text() + "b, !a").inputs == ()


def test_assa_keeps_the_settings():
    model = dataclasses.replace(read_model("a, b"), _perturbation=0.0, _update="async", _non_perturbed=(1,))
    again = read_model(model.to_text("assa"))
    assert (again._perturbation, again._update, again._non_perturbed) == (0.0, "async", (1,))


ODD_NAMES = st.sampled_from(["a b", "a-b", "a_b", "a_b_2", "1", "not", "True", "endNode", "node", "targets", "factors"])


@given(st.lists(ODD_NAMES | st.text(min_size=1, max_size=3), min_size=5, max_size=5, unique=True), DIALECTS)
def test_odd_names_are_rewritten_uniquely(names, dialect):
    model = dataclasses.replace(random_network(5), nodes=tuple(names))
    again = read_model(model.to_text(dialect))
    original = dict(zip(again.nodes, names, strict=True))
    assert rule_values(again, original.get) == rule_values(model)
    assert original.get("a_b") == "a_b" or "a_b" not in names


def test_deep_rules_are_written():
    assert_round_trip(read_model("a, " + "a & (b | (" * 1500 + "c" + "))" * 1500), "bnet")


def test_huge_text_and_unknown_dialects_are_refused():
    with pytest.raises(InputError, match=r"too large.*'parity'"):
        read_model("parity, " + " ^ ".join(f"x{n}" for n in range(40))).to_text()
    with pytest.raises(InputError, match="bnet, assa"):
        read_model("a, a").to_text("sbml")


@pytest.mark.parametrize("dialect", ["bnet", "assa"])
def test_reference_models_survive(reference_data, dialect):
    for name in ("erbb247.bnet", "arthritis1076.bnet", "pancreatic_aspc1.txt", "assa_table8.pbn"):
        assert_round_trip(read_model(reference_data / "pbn/models" / name), dialect)
