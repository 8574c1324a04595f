from dataclasses import replace

import pytest

from gpubio import InputError
from gpubio.cell import Model, example, join
from gpubio.cell.data.components import Face, Release, Species, reactions

FIRST = Model([Species("A", concentration=10), Species("B")], reactions("A <-> B", 1, 2), name="first", dt=0.1)


def test_shared_species_and_reactions_are_kept_once():
    species = [Species("C", count=80), Species("B", concentration=3), Species("A")]
    steps = [reactions("A -> B", 1), reactions("B + C -> A", 4)]
    joined = join(FIRST, Model(species, steps, bounds=((0, 0, 0), (2, 2, 2)), dt=0.01, time=5))
    assert [(s.name, s.concentration, s.count) for s in joined.species] == [("A", 10, 0), ("B", 3, 0), ("C", 0, 10)]
    assert [step.equation for step in joined.reactions] == ["A -> B", "B -> A", "B + C -> A"]
    assert (joined.volume, joined.dt, joined.time) == (1, 0.01, 5)
    assert "share these species: 'A', 'B'" in joined.notes[-1]


def test_a_model_joined_with_itself_is_unchanged():
    model = replace(
        example("jak_stat_spatial"),
        releases=[Release("STAT1n", 5, (0, 0, 0))],
        faces=[Face("PPN", "nucleus", "nuclear membrane", 1)],
    )
    assert replace(join(model, model, model), name=model.name, notes=()) == model
    with pytest.raises(InputError, match="how 'PPN' passes"):
        join(model, replace(model, faces=[Face("PPN", "nucleus", "nuclear membrane", 2)]))


def test_models_that_share_nothing_are_pointed_out():
    assert "share no species" in join(example("jak_stat"), example("binding")).notes[-1]


def test_two_rates_for_one_reaction_need_a_choice():
    second = FIRST.with_changes(rates={"A -> B": 3})
    with pytest.raises(InputError, match=r"different rates to 'A -> B'.*duplicates="):
        join(FIRST, second)
    assert [step.rate for step in join(FIRST, second, duplicates="first").reactions] == [1, 2]
    assert [step.rate for step in join(FIRST, second, duplicates="both").reactions] == [1, 2, 3]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (Model([Species("A", concentration=5)]), r"start \(.*\) of 'A'"),
        (Model([Species("A", diffusion=1)]), r"diffusion \(10 and 1 µm²/s\) of 'A'"),
        (Model([Species("A", clamped=True)]), "clamping of 'A'"),
        (Model([Species("A", volume=0.5)]), "volume of 'A'"),
        (Model([Species("A")], walls="periodic"), "walls differ"),
        (Model([Species("A")], bounds=((0, 0, 0), (1, 2, 3))), "differs in shape"),
        (example("gradient"), "regions"),
        ("model.xml", "needs models"),
    ],
)
def test_conflicts_are_refused(second, message):
    with pytest.raises(InputError, match=message):
        join(FIRST, second)
