"""Damaged results and checkpoints, and a folder of one kind given for another."""

import contextlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpubio
from gpubio import InputError
from gpubio.runtime.files.result_folders import write_saved
from gpubio.runtime.jobs.checkpoint import Checkpoint
from gpubio.runtime.jobs.pieces import Finished
from tests.hostile import damaged, result_or_refusal
from tests.runtime.test_results import SAVED, contents, read

STORED = Path(__file__).parents[1] / "saved"
JSON_WORDS = [b"null", b"true", b"[]", b"{}", b"[" * 5000]
LAYOUT = {"groups": [[0, 5], [5, 12]], "reads": 400}


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("stored")


@given(st.sampled_from(["run.json", "genes.tsv", "values.npy", "originals.zip"]), st.data())
def test_any_damage_gives_the_saved_result_or_a_message(scratch, name, data):
    shutil.rmtree(scratch / "result", ignore_errors=True)
    clean = contents(folder := write_saved(SAVED, scratch / "result"))
    (folder / name).write_bytes(data.draw(damaged(clean[name], JSON_WORDS)))
    loaded = result_or_refusal(read, folder)
    assert loaded or name in ("run.json", "values.npy")
    assert loaded is None or contents(write_saved(loaded, scratch / "again")) == clean


def test_without_its_original_a_sorted_table_is_noticed_and_other_line_ends_are_not(tmp_path):
    table = write_saved(SAVED, tmp_path / "é x") / "genes.tsv"
    table.with_name("originals.zip").unlink()
    header, *rows = table.read_bytes().splitlines()
    table.write_bytes(b"\r\n".join([header, *rows, b""]))
    table.with_name("run.json").write_text(table.with_name("run.json").read_text(), "utf-8-sig", newline="\r\n")
    assert read(table.parent).tables["genes"].equals(SAVED.tables["genes"])
    table.write_bytes(b"\n".join([header, *rows[::-1], b""]))
    with pytest.raises(InputError, match=r"genes\.tsv has changed"):
        read(table.parent)


def test_an_array_takes_no_memory_for_what_its_header_promises(tmp_path):
    path = write_saved(SAVED, tmp_path) / "values.npy"
    path.write_bytes(path.read_bytes().replace(b"(3, 3), }" + b" " * 12, b"(3, 3000000000000), }"))
    with pytest.raises(InputError, match="is damaged"):
        read(tmp_path)


def resumed(folder, piece=None):
    with contextlib.ExitStack() as cleanup:
        journal = Checkpoint(folder, {"analysis": "demo", "seed": 1}, 1, LAYOUT, cleanup)
        found = [(each.units, each.results[0]["values"].tolist()) for each in journal.replay("stage")]
        if piece:
            journal.add("stage", piece)
        return journal.layout, found


@given(st.sampled_from(["checkpoint.json", "pieces.journal"]), st.data())
def test_any_damage_gives_the_kept_pieces_or_none_or_a_message(scratch, name, data):
    shutil.rmtree(folder := scratch / "checkpoint", ignore_errors=True)
    resumed(folder, Finished(3, 0, [{"values": np.arange(2)}]))
    (folder / name).write_bytes(data.draw(damaged((folder / name).read_bytes(), JSON_WORDS)))
    assert result_or_refusal(resumed, folder) in (None, (LAYOUT, []), (LAYOUT, [(3, [0, 1])]))


@pytest.mark.parametrize("change", [{"reads": 0}, {"reads": "4"}, {"groups": [[0, 5]]}, {"groups": [[0, 5], [6, 12]]}])
def test_impossible_pieces_are_refused_even_without_a_checksum(tmp_path, change):
    resumed(tmp_path)
    about = json.loads((tmp_path / "checkpoint.json").read_text())
    (tmp_path / "checkpoint.json").write_text(json.dumps(about | {"layout": LAYOUT | change, "checksum": None}))
    with pytest.raises(InputError, match="pieces are impossible"):
        resumed(tmp_path)


@pytest.mark.parametrize(
    ("place", "message"),
    [
        ("index_1/plain", "it is a gpubio index.*open_index"),
        ("checkpoint_1/mdr", "it is a gpubio checkpoint"),
        ("format_1/cell_run/run.json", "a file, not a folder"),
        ("x" * 300, "no such folder"),
    ],
    ids=["index", "checkpoint", "file", "missing"],
)
def test_what_is_no_result_is_named(place, message):
    with pytest.raises(InputError, match=message):
        gpubio.load(STORED / place)


@pytest.mark.parametrize(("error", "is_verified"), [(AttributeError, False), (AttributeError, True), (KeyError, True)])
def test_an_error_of_our_own_does_not_pass_for_damage(monkeypatch, tmp_path, error, is_verified):
    def fail(*_):
        raise error

    oldest = STORED / "format_1/pbn_screen"
    folder = gpubio.load(oldest).save(tmp_path) if is_verified else oldest
    monkeypatch.setattr(gpubio.pbn.Result, "_restore", fail)
    with pytest.raises(error):
        gpubio.load(folder)


def test_a_result_is_no_index():
    with pytest.raises(InputError, match=r"it is a saved gpubio result.*gpubio\.load"):
        gpubio.align.open_index(STORED / "format_1/align_mapped")
