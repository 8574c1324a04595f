import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import gpubio
from gpubio import InputError, align, cell, epistasis, hmmsearch
from gpubio.align.method.aligner import BatchAligner
from gpubio.cell.method.runner import Runner
from gpubio.epistasis.method.exhaustive_search import ExhaustiveSearch
from gpubio.hmmsearch.method.filters import FilterCascade
from gpubio.pbn.method.sampler import Sampler
from gpubio.runtime.jobs.checkpoint import ABOUT_FILE, PIECES_FILE
from gpubio.runtime.jobs.executor import Executor
from tests.cluster.jobs import JOBS, binding, expected, sequencing_run, study, watching


def cancel_at(last):
    def cancel(count):
        if count == last:
            raise gpubio.Cancelled

    return watching(cancel)


@pytest.mark.parametrize("name", JOBS)
def test_a_job_resumes_where_it_stopped(device, tmp_path, name):
    options = {"checkpoint": tmp_path, "device": device, "threads": 1}
    with cancel_at(1), pytest.raises(gpubio.Cancelled):
        JOBS[name](**options)
    with (tmp_path / PIECES_FILE).open("ab") as file:
        file.write(b"\x40" + bytes(40))  # as a crash in mid-write leaves it
    assert JOBS[name](**options | {"threads": 2}) == expected(name, device)
    with watching(lambda _: None) as pieces:
        assert JOBS[name](**options) == expected(name, device)
    assert pieces == [0]
    with pytest.raises(
        InputError, match=r"of another job: its (seed was '1', not '2'|repeat_cap was '100', not '200')"
    ):
        JOBS[name](seed=2, **options)


def test_a_damaged_piece_is_redone(tmp_path):
    JOBS["mdr"](checkpoint=tmp_path)
    content = bytearray((tmp_path / PIECES_FILE).read_bytes())
    content[len(content) // 2] ^= 1
    (tmp_path / PIECES_FILE).write_bytes(content)
    assert JOBS["mdr"](checkpoint=tmp_path) == expected("mdr")


def test_other_inputs_are_refused_by_name(tmp_path):
    (genotypes, status), (index, reads, _), (hmms, _) = study(), sequencing_run(), hmmsearch.example()
    calls = {
        "genotypes": lambda n: epistasis.search(genotypes[:, n:], status=status, max_order=1, checkpoint=folder),
        "trait or covariates": lambda n: epistasis.search(
            genotypes, status=np.roll(status, n), max_order=1, checkpoint=folder
        ),
        "own folds": lambda n: epistasis.search(
            genotypes, status=status, folds=(np.arange(200) + n) // 2 % 3, max_order=1, checkpoint=folder
        ),
        "model": lambda n: cell.simulate(binding().with_changes(concentrations={"A": 9 + n}), checkpoint=folder),
        "targets": lambda n: hmmsearch.search(hmms, {"one": "MKVLWHEDPQ"[n:]}, checkpoint=folder),
        "reads": lambda n: align.map_reads(index, reads.replace(b"TT", b"TA", n), bisulfite=True, checkpoint=folder),
    }
    for name, call in calls.items():
        folder = tmp_path / name
        assert not any("Resumed" in note for note in call(0).run.notes)
        assert "Resumed from a checkpoint" in call(0).run.notes[-1]
        with pytest.raises(InputError, match=f"another job: its {name} differed\\."):
            call(1)
    with pytest.raises(InputError, match="its analysis was 'align', not 'epistasis'"):
        calls["genotypes"](0)


def test_a_checkpoint_in_use_or_from_the_future_is_refused(tmp_path):
    with watching(lambda _: JOBS["mdr"](checkpoint=tmp_path)), pytest.raises(InputError, match="Another job is using"):
        JOBS["mdr"](checkpoint=tmp_path)
    for text, message in ((json.dumps({"format_version": 3, "gpubio_version": "9"}), "Upgrade"), ("{", "damaged")):
        (tmp_path / ABOUT_FILE).write_text(text)
        with pytest.raises(InputError, match=message):
            JOBS["mdr"](checkpoint=tmp_path)


@pytest.mark.parametrize(
    "folder",
    sorted(Path(__file__).parents[1].glob("saved/checkpoint_*/*")),
    ids=lambda path: f"{path.parent.name}-{path.name}",
)
def test_stored_checkpoints_still_resume(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy")
    found, whole = JOBS[folder.name](checkpoint=copy, device="cpu"), expected(folder.name)
    # Another processor may round the particles' steps differently.
    assert found.keys() == whole.keys() if folder.name in ("replicates", "sweep") else found == whole
    before, after = (json.loads((place / ABOUT_FILE).read_text()) for place in (folder, copy))
    if before.get("method", 1) == after.get("method", 1):
        assert (copy / PIECES_FILE).read_bytes().startswith((folder / PIECES_FILE).read_bytes())


@pytest.mark.parametrize("change", ["method", "new option", "former option"])
def test_pieces_of_another_method_are_redone(tmp_path, monkeypatch, change):
    def search():
        return epistasis.search(study()[0], status=study()[1], max_order=2, checkpoint=tmp_path, device="cpu")

    def begin_as_another_release(self, analysis, identity, method=1, **layout):
        identity = identity()
        if change == "new option":
            del identity["tie"]
        identity |= {"former": 1} if change == "former option" else {}
        return begin(self, analysis, lambda: identity, method=method + (change == "method"), **layout)

    begin = Executor.begin
    with monkeypatch.context() as patch, watching(lambda _: None) as first:
        patch.setattr(Executor, "begin", begin_as_another_release)
        earlier = search()
    with watching(lambda _: None) as second:
        again = search()
    assert min(first + second) > 0
    assert "method that has since changed, so they were redone" in again.run.notes[-1]
    assert again.top.equals(earlier.top)
    assert "Resumed from a checkpoint" in search().run.notes[-1]


@pytest.mark.parametrize(
    ("name", "owner", "method", "is_too_big"),
    [
        ("mdr", ExhaustiveSearch, "_score", lambda pairs: len(pairs) > 20),
        ("screen", Sampler, "start", lambda sets: len(sets) > 3),
        ("replicates", Runner, "run", lambda replicates: len(replicates) > 2),
        ("profiles", FilterCascade, "run", lambda batch: len(batch.lengths) > 30),
        ("reads", BatchAligner, "align", lambda reads, *_: len(reads.lengths) > 70),
    ],
)
@pytest.mark.parametrize("has_checkpoint", [False, True])
def test_a_piece_that_runs_out_of_memory_shrinks(
    monkeypatch, tmp_path, name, owner, method, is_too_big, has_checkpoint
):
    if name == "replicates" and not has_checkpoint:
        pytest.skip("one process holds all replicates at once, and refuses too many beforehand")
    whole, original, refusals = expected(name), getattr(owner, method), []

    def scarce(self, *arguments):
        if is_too_big(*arguments):
            refusals.append(method)
            raise MemoryError
        return original(self, *arguments)

    monkeypatch.setattr(owner, method, scarce)
    monkeypatch.setattr("gpubio.runtime.jobs.scheduler.SECONDS_PER_PIECE", 3600)  # pieces grow on a busy machine too
    assert JOBS[name](device="cpu", checkpoint=tmp_path if has_checkpoint else None) == whole
    assert refusals
