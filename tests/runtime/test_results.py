import dataclasses
import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpubio
from gpubio import InputError
from gpubio.runtime.files import result_folders, side_files
from gpubio.runtime.files.atomic import replacing
from gpubio.runtime.files.result_folders import Saved, write_saved
from gpubio.runtime.files.runs import Run

RUN = Run("demo", "0.1.0", {"power": 6}, 7, {"data": {"name": "x", "sha256": "0"}}, {"kind": "cpu"}, {"read": 0.5})
SAVED = Saved(RUN, {"genes": pd.DataFrame({"gene": ["007", "=b"], "k": [0.1, 0.125]})}, {"values": np.eye(3)})
OTHER = Saved(dataclasses.replace(RUN, seed=8), {"modules": pd.DataFrame({"module": [1]})}, {})


@pytest.fixture
def folder(tmp_path):
    return write_saved(SAVED, tmp_path / "deep" / "result")


def read(folder):
    saved = result_folders.read_saved(folder, analyses=["demo"])
    return dataclasses.replace(saved, tables=dict(saved.tables))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def edit_record(folder, **changes):
    record = json.loads((folder / "run.json").read_text())
    (folder / "run.json").write_text(json.dumps(record | changes))


def test_round_trip(folder):
    loaded = read(folder)
    assert set(contents(folder)) == {"run.json", "genes.tsv", "values.npy", "originals.zip"}
    assert loaded.run == RUN
    pd.testing.assert_frame_equal(loaded.tables["genes"], SAVED.tables["genes"])
    np.testing.assert_array_equal(loaded.arrays["values"], np.eye(3))


def test_an_earlier_result_is_replaced_and_other_files_stay(folder):
    (folder / "notes.txt").write_text("mine")
    write_saved(OTHER, folder)
    assert set(contents(folder)) == {"run.json", "modules.tsv", "originals.zip", "notes.txt"}
    assert read(folder).run.seed == 8


@pytest.mark.parametrize("name", ["genes.tsv", "values.npy", "run.json", "originals.zip"])
def test_foreign_files_are_never_replaced(tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(InputError, match=f"holds '{name}', which was edited or is not from gpubio"):
        write_saved(SAVED, tmp_path)
    assert contents(tmp_path) == {name: b"{}"}


def test_a_file_in_the_way(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="file is a file"):
        write_saved(SAVED, tmp_path / "file" / "result")


@pytest.mark.parametrize(
    ("failure", "raised"), [(OSError(28, "No space left"), InputError), (KeyboardInterrupt(), KeyboardInterrupt)]
)
def test_a_failed_save_leaves_nothing_half_written(folder, monkeypatch, failure, raised):
    def fail(*_, **__):
        raise failure

    before = contents(folder)
    monkeypatch.setattr(np, "save", fail)
    for target in (folder, folder.parent / "new"):
        with pytest.raises(raised):
            write_saved(SAVED, target)
    assert contents(folder) == before
    assert list(folder.parent.iterdir()) == [folder]


def test_a_file_is_replaced_only_on_success(tmp_path):
    def write(text, fail):
        with replacing(tmp_path / "file") as scratch:
            scratch.write_text(text)
            if fail:
                raise KeyboardInterrupt

    write("old", fail=False)
    with pytest.raises(KeyboardInterrupt):
        write("new", fail=True)
    assert contents(tmp_path) == {"file": b"old"}


@pytest.mark.parametrize("name", ["run.json", "genes.tsv", "values.npy"])
@pytest.mark.parametrize("length", [0, 15, -2])
def test_a_file_cut_short(folder, name, length):
    (folder / "originals.zip").unlink()
    (folder / name).write_bytes((folder / name).read_bytes()[:length])
    with pytest.raises(InputError, match="is damaged"):
        read(folder)


DAMAGE = {
    "table deleted": lambda folder: (folder / "genes.tsv").unlink(),
    "row deleted": lambda folder: (folder / "genes.tsv").write_text("gene\tk\n007\t0.1\n"),
    "column renamed": lambda folder: (folder / "genes.tsv").write_text("gene\tq\na\t1\nb\t2\n"),
    "text for a number": lambda folder: (folder / "genes.tsv").write_text("gene\tk\na\t1\nb\tx\n"),
    "pickled array": lambda folder: np.save(folder / "values.npy", np.array([{}]), allow_pickle=True),
    "record is a list": lambda folder: (folder / "run.json").write_text("[]"),
    "file elsewhere": lambda folder: edit_record(folder, arrays=["../result/values"]),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damaged_folders(folder, damage):
    (folder / "originals.zip").unlink()
    DAMAGE[damage](folder)
    with pytest.raises(InputError, match="is damaged"):
        read(folder)


@pytest.mark.parametrize("damage", ["table deleted", "row deleted", "column renamed", "text for a number"])
def test_what_becomes_of_a_table_does_not_matter(folder, damage):
    DAMAGE[damage](folder)
    pd.testing.assert_frame_equal(read(folder).tables["genes"], SAVED.tables["genes"])


def test_an_edited_table_is_the_users_own(folder):
    DAMAGE["row deleted"](folder)
    before = contents(folder)
    with pytest.raises(InputError, match=r"holds 'genes\.tsv', which was edited"):
        write_saved(SAVED, folder)
    assert contents(folder) == before
    assert contents(write_saved(OTHER, folder))["genes.tsv"] == before["genes.tsv"]


def export(folder, saved, name, text="exported"):
    with side_files.writing(folder, [name], saved.run) as draft:
        (draft / name).write_text(text)


def test_exports_go_with_the_result_that_they_show(folder):
    for saved, name in ((SAVED, "old.txt"), (SAVED, "edited.txt"), (OTHER, "new.txt")):
        export(folder, saved, name)
    (folder / "edited.txt").write_text("mine")
    assert {"old.txt", "edited.txt", "new.txt"} <= set(contents(write_saved(SAVED, folder)))
    assert {"old.txt", "edited.txt", "new.txt"} - set(contents(write_saved(OTHER, folder))) == {"old.txt"}
    export(folder, OTHER, "new.txt", "again")
    with pytest.raises(InputError, match=r"holds 'edited\.txt', which was edited"):
        export(folder, OTHER, "edited.txt")
    assert [(folder / name).read_text() for name in ("new.txt", "edited.txt")] == ["again", "mine"]


def test_the_exports_of_a_format_1_folder_go_with_it(tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "saved/format_1/cell_run", tmp_path / "run")
    (folder / "steps.txt").write_text("Step")
    (folder / side_files.LIST_FILE).write_text(json.dumps({"steps.txt": hashlib.sha256(b"Step").hexdigest()}))
    assert set(contents(write_saved(OTHER, folder))) == {"run.json", "modules.tsv", "originals.zip"}


@pytest.mark.parametrize("change", [{"format_version": result_folders.FORMAT_VERSION + 1}, {"analysis": "future"}])
def test_a_newer_result_asks_for_an_upgrade(folder, change):
    edit_record(folder, gpubio_version="9.0", **change)
    with pytest.raises(InputError, match=r"saved by gpubio '9\.0'\. Upgrade"):
        read(folder)


def test_a_folder_without_a_result(tmp_path):
    with pytest.raises(InputError, match=r"has no run\.json"):
        gpubio.load(tmp_path)
