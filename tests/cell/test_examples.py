import numpy as np
import pytest

from gpubio import InputError
from gpubio.cell import example
from tests.cell.biomodels import counts_over_time, nanomolar_over_time, worst_share_of_peak
from tests.cell.jak_stat_names import BIOMODELS_IDS


@pytest.mark.parametrize("name", ["jak_stat", "jak_stat_spatial"])
@pytest.mark.parametrize(("number", "knock_out"), [(93, ()), (94, "transcription")])
def test_jak_stat_follows_the_published_model(reference_data, name, number, knock_out):
    model = example(name).with_changes(knock_out=knock_out)
    assert worst_share_of_peak(model, reference_data, number, BIOMODELS_IDS) < 1e-5


@pytest.mark.parametrize("name", ["jak_stat", "jak_stat_spatial"])
@pytest.mark.parametrize("volume", [None, 50])
def test_the_nuclear_dimer_peaks_alike_at_any_volume(name, volume):
    model = example(name, volume=volume)
    assert {one.name for one in model.species} == set(BIOMODELS_IDS)
    assert model._initial_count(model._species_named("STAT1c")) == pytest.approx(602.214 * (volume or 5))
    dimer = nanomolar_over_time(model, np.array([0.0, 600, 2700]))["pSTAT1n_dimer"]
    assert list(dimer) == pytest.approx([0, 35.4, 270.7], abs=0.06)


def test_the_round_cell_has_room_for_its_reactions():
    model = example("jak_stat_spatial", volume=4)
    assert min(map(model._space.thickness, range(5))) > 0.2499
    for step in model.reactions:
        assert all(model._site_of(step) & ~model._regions_of(name) == 0 for name in step.products) or step.law, (
            step.name
        )


def test_the_small_examples_settle():
    assert counts_over_time(example("binding"), np.array([0.0, 10]))[-1, 2] == pytest.approx(1219, abs=1)
    assert counts_over_time(example("gradient"), np.array([0.0, 30]))[-1, 0] == pytest.approx(4000, rel=1e-3)


@pytest.mark.parametrize(("name", "volume"), [("mapk", None), ("binding", 0), ("jak_stat_spatial", 1)])
def test_bad_choices_are_refused(name, volume):
    with pytest.raises(InputError, match=r"choose one of|give a number"):
        example(name, volume=volume)
