"""Gillespie's method through the public functions: its tables, and how a run is followed, stopped and split."""

import numpy as np
import pandas as pd
import pytest

import gpubio
from gpubio import InputError, cell
from gpubio.cell.method import gillespie
from tests.cell.ensembles import assert_near, means, run, standard_errors

SLABS = """Regions
1  0 0 3  1 1 1
0  0 0 0  1 1 3
Reagents
R, 5, 300, 1
S, 1, 300, 0|1
RS, 5, 0, 1
Reactions
R + S = RS, 0.008, 0.8
"""
SMOLDYN = """dim 3
species A B
difc all 1
boundaries 0 0 2 p
boundaries 1 0 2 p
boundaries 2 0 2 p
time_start 5
time_stop 6
time_step 0.01
mol 800 A u u u
reaction pair A + A -> B 0.01
reaction decay B -> 0
reaction_probability decay 0.01
output_files counts.txt
cmd i 5 6 0.25 molcount counts.txt
end_file
"""


def gillespie_run(model, device, **options):
    return run(model, device, method="gillespie", **options)


@pytest.mark.parametrize("text", [SLABS, SMOLDYN], ids=["slabs", "Smoldyn"])
def test_text_models_follow_their_odes(device, text):
    found = gillespie_run(text, device, time=1, record_every=0.25, replicates=50)
    ode = found.ode().set_index("time")
    assert (ode.iloc[-1] > 10).all()
    assert_near(means(found.counts), ode, standard_errors(found.counts), bias=1)


def test_regions_share_a_species_by_volume(device, tmp_path):
    whole = gillespie_run(SLABS, device, time=1, record_every=0.5)
    regions = whole.levels(by_region=True).query("time == 1").set_index("region")
    total = whole.counts.iloc[-1]
    assert regions[["R", "S", "RS"]].sum().tolist() == total[["R", "S", "RS"]].tolist()
    assert regions.loc["0", ["R", "S"]].tolist() == pytest.approx([0, 0.75 * total["S"]], abs=0.5)
    gillespie_run(SLABS, device, time=0.5, record_every=0.5).save(tmp_path / "half")
    pd.testing.assert_frame_equal(gpubio.load(tmp_path / "half", device=device).resume(0.5).counts, whole.counts)


def test_jak_stat_has_the_linear_noise(device, reference_data):
    folder = reference_data / "cell" / "biomodels"
    volume = 8
    found = gillespie_run(
        folder / "BIOMD0000000093.xml.gz", device, volume=volume, time=300, record_every=60, replicates=64
    ).levels(units="nM")
    ode, sd = (
        pd.read_csv(folder / f"BIOMD0000000093.{kind}.csv.gz", index_col="time").loc[60:300]
        for kind in ("ode", "lna_sd_1um3")
    )
    common = ode.columns[(ode.min() > 10) & (sd.min() > 1)]  # Rarer species, and rarer changes, are far from normal.
    assert len(common) >= 2
    sd = sd[common] / np.sqrt(volume)
    later = found.query("time > 0").groupby("time")[common]
    assert_near(later.mean(), ode[common], sd / 8, bias=0.01 * ode[common])
    assert_near(later.std(), sd, sd / np.sqrt(128), bias=0.1 * sd)


def test_a_listener_sees_the_counts_so_far(device):
    updates = []
    options = {"method": "gillespie", "time": 1, "replicates": 3, "device": device}
    found = cell.simulate(cell.example("binding"), progress=updates.append, **options)
    early = next(update.early_results for update in updates if "counts" in update.early_results)
    so_far = found.counts[found.counts["time"] <= early["counts"]["time"].max()].reset_index(drop=True)
    pd.testing.assert_frame_equal(early["counts"], so_far)
    pd.testing.assert_frame_equal(early["ode"], found.ode())


def test_a_paused_run_goes_on_as_if_unbroken(device):
    options = {"time": 1, "record_every": 0.1, "replicates": 3, "first_passage": {"C": 30}}
    whole = gillespie_run(cell.example("binding"), device, **options)
    paused = gillespie_run(cell.example("binding"), device, pause=lambda: True, **options)
    assert paused.time == 0.1
    resumed = paused.resume(0.9, progress=False)
    pd.testing.assert_frame_equal(resumed.counts, whole.counts)
    pd.testing.assert_frame_equal(resumed.first_passage, whole.first_passage)


def endless():
    return cell.Model([cell.Species("A", count=10**6), cell.Species("B")], cell.reactions("A <-> B", 1, 1))


def test_cancel_acts_between_two_records(device):
    def cancel(update):
        if update.stage == "simulating" and update.fraction:
            raise gpubio.Cancelled

    with pytest.raises(gpubio.Cancelled):
        cell.simulate(endless(), method="gillespie", time=1e9, record_every=1e9, device=device, progress=cancel)


@pytest.mark.parametrize("has_checkpoint", [False, True])
def test_a_run_that_would_not_end_is_refused(device, monkeypatch, tmp_path, has_checkpoint):
    monkeypatch.setattr(gillespie, "SECONDS_BEFORE_JUDGING", 0.05)
    monkeypatch.setattr(gillespie, "TRIAL_SECONDS", 0.01)
    with pytest.raises(InputError, match=r'method="ode".*allow_long'):
        gillespie_run(endless(), device, time=1e9, checkpoint=tmp_path if has_checkpoint else None)


def test_too_many_molecules_are_refused_while_planning():
    with pytest.raises(InputError, match=r"'A' starts with 1e\+10 molecules.*volume below"):
        cell.plan(endless().with_volume(1e4), method="gillespie", time=1)
