import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import gpubio
from gpubio import cell
from tests.cell.test_sbml import sbml

SMOLDYN = """dim 3
species C D
difc all 10
boundaries x 0 2 p
boundaries y 0 2 p
boundaries z 0 2 p
time_start 0
time_stop 1
time_step 0.01
mol 100 C u u u
reaction decay C -> D 1
output_files decay.txt
cmd i 0 1 0.5 molcount decay.txt
end_file
"""
BINDING = "example:binding --time 1"


@pytest.fixture
def analyse(command):
    Path("decay.smol").write_text(SMOLDYN)
    return lambda flags: command("cell", "--device", "cpu", "--out", "out", *flags.split())


def assert_saved_as(expected):
    pd.testing.assert_frame_equal(gpubio.load("out").counts, expected.counts)


def test_help_imports_nothing_heavy():
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "gpubio", "cell", "--help"], capture_output=True)
    assert b"--sweep-rate" in done.stdout
    assert b" numpy" not in done.stderr


def test_it_prints_the_plan_and_saves_the_run(analyse):
    outcome = analyse(f"{BINDING} --dt 0.02 --volume 4 --replicates 2 --record-every 0.5 --first-passage C=10 --seed 3")
    options = {"time": 1, "dt": 0.02, "replicates": 2, "record_every": 0.5, "seed": 3, "device": "cpu"}
    assert outcome.code == 0
    assert ["reaction", "k", "radius", "probability"] in [line.split() for line in outcome.out.splitlines()]
    assert "hazard x dt" in outcome.out
    assert_saved_as(cell.simulate(cell.example("binding", volume=4), **options))
    assert Path("out/counts.tsv").read_text().split()[:5] == ["replicate", "time", "A", "B", "C"]
    assert Path("out/steps.txt").read_text().startswith("Step A B C\n0 1000 1000 0\n")
    assert gpubio.load("out").first_passage["time"].between(0, 1).all()


def test_the_plan_alone_lists_every_reaction_and_writes_nothing(analyse):
    outcome = analyse("example:jak_stat --time 10 --plan")
    assert all(reaction.name in outcome.out for reaction in cell.example().reactions)
    assert "The proposed step is" in outcome.out
    assert not Path("out").exists()


def test_changes_apply_to_the_joined_model(analyse):
    assert analyse(f"{BINDING} --join decay.smol --rate decay=2 --knock-out binding --diffusion 5").code == 0
    model = gpubio.load("out").model
    assert {one.name: one.rate for one in model.reactions} == {"binding": 0, "binding reverse": 0.25, "decay": 2}
    assert {one.diffusion for one in model.species} == {5}


def test_smoldyns_file_statements_are_obeyed(analyse):
    statements = """output_format csv
output_precision 2
output_root results/run_
output_file_number places.txt 7
cmd b molcountheader decay.txt
cmd i 0 1 0.25 molcount decay.txt
cmd i 0.5 1 0.5 incrementfile places.txt
cmd i 0 1 0.5 listmols places.txt
cmd e overwrite last.txt
cmd e molcount last.txt
"""
    Path("decay.smol").write_text(SMOLDYN.replace("cmd i 0 1 0.5 molcount decay.txt\n", statements))
    assert analyse("decay.smol").code == 0
    table, final = pd.read_csv("out/run_decay.txt"), gpubio.load("out").counts.iloc[-1]
    assert (list(table), list(table["time"])) == (["time", "C", "D"], [0, 0.25, 0.5, 0.75, 1])
    assert Path("out/run_last.txt").read_text() == f"1,{final['C']:.0f},{final['D']:.0f}\n"
    for number in (7, 8, 9):
        rows = [line.split(",") for line in Path(f"out/run_places_00{number}.txt").read_text().splitlines()]
        assert len(rows) == 100
        assert all(x == f"{float(x):.2g}" for row in rows for x in row[1:4])


def test_a_count_at_one_time_is_written_whatever_is_recorded(analyse):
    Path("decay.smol").write_text(SMOLDYN.replace("i 0 1 0.5", "@ 0.37"))
    assert analyse("decay.smol --record-every 0.5").code == 0
    assert Path("out/decay.txt").read_text().startswith("0.37 ")


def test_units_and_duplicates_settle_what_the_files_leave_open(analyse):
    Path("bare.xml").write_text(sbml("cell * k * A", substance="", size=1e-18))
    assert "--units" in analyse("bare.xml --time 1").err
    assert analyse("bare.xml --time 1 --units uM").code == 0
    assert gpubio.load("out").counts["A"][0] == 60
    Path("faster.smol").write_text(SMOLDYN.replace("D 1", "D 2"))
    assert "--join-duplicates" in analyse("decay.smol --join faster.smol").err
    assert analyse("decay.smol --join faster.smol --join-duplicates first").code == 0


def test_a_resumed_run_is_the_unbroken_one(analyse):
    analyse(f"{BINDING} --record-every 0.5 --seed 2")
    assert analyse("out --resume --time 1").code == 0
    assert_saved_as(cell.simulate(cell.example("binding"), time=2, record_every=0.5, seed=2, device="cpu"))
    analyse("out --resume --time 1 --knock-out binding")
    assert gpubio.load("out").counts["C"].iloc[-3:].is_monotonic_decreasing


def test_a_sweep_replaces_a_run_and_cannot_be_resumed(analyse):
    analyse(BINDING)
    assert analyse(f"{BINDING} --sweep-rate binding=0.001,0.004 --sweep-concentration A=10,20,30").code == 0
    assert len(gpubio.load("out").points) == 6
    assert not Path("out/steps.txt").exists()
    assert "cannot be resumed" in analyse("out --resume --time 1").err


def test_a_trajectory_in_the_result_folder(analyse):
    for _ in range(2):
        assert analyse(f"{BINDING} --trajectory out/cell.pvd --frame-every 0.5 --unwrap --selection distance").code == 0
    assert Path("out/cell.pvd").read_text().count("<DataSet") == 3


def test_a_rerun_replaces_only_its_own_files(analyse):
    for seed in (1, 2):
        assert analyse(f"decay.smol --seed {seed}").code == 0
        Path("out/notes.txt").write_text("mine")
    assert Path("out/decay.txt").read_text().startswith("0 100 0\n0.5 ")
    analyse(BINDING)
    assert not Path("out/decay.txt").exists()
    assert Path("out/notes.txt").read_text() == "mine"


@pytest.mark.parametrize("name", ["steps.txt", "decay.txt", "counts.tsv"])
def test_a_file_of_the_users_stops_it_before_the_run(analyse, name):
    Path("out").mkdir()
    Path("out", name).write_text("mine")
    outcome = analyse("decay.smol")
    assert (outcome.code, outcome.out) == (2, "")
    assert name in outcome.err
    assert Path("out", name).read_text() == "mine"


def test_an_edited_step_table_is_kept(analyse):
    analyse(BINDING)
    Path("out/steps.txt").write_text("mine")
    assert analyse(BINDING).code == 2


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("missing.xml", "missing.xml"),
        ("example:liver", "jak"),
        (f"{BINDING} --rate binding", "NAME=NUMBER"),
        (f"{BINDING} --rate binding=1,2", "NAME=NUMBER"),
        (f"{BINDING} --rate binding=1 --rate binding=2", "twice"),
        (f"{BINDING} --sweep-rate binding=1,x", "NAME=V1,V2"),
        (f"{BINDING} --knock-out Z", "'Z'"),
        (f"{BINDING} --sweep-rate binding=1,2 --unwrap", "--unwrap does not go with a sweep"),
        ("example:binding --dt 5", "proposed step"),
        ("out --resume", "--time"),
        ("out --resume --time 1 --dt 0.1", "--dt does not go with --resume"),
        ("out --resume --time 1", "not a saved gpubio result"),
    ],
)
def test_bad_input(analyse, flags, message):
    outcome = analyse(flags)
    assert outcome.code == 2
    assert message in outcome.err
    assert not Path("out").exists()


@pytest.mark.parametrize("method", ["ode", "gillespie"])
def test_a_well_mixed_run_is_saved_and_resumed(analyse, method):
    analyse(f"{BINDING} --method {method} --record-every 0.5")
    analyse("out --resume --time 1")
    assert_saved_as(cell.simulate(cell.example("binding"), time=2, record_every=0.5, method=method, device="cpu"))
    assert not Path("out/steps.txt").exists()
