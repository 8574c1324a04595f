"""Saves that are stopped at every step, and what killed runs leave behind."""

import itertools
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

import gpubio
from gpubio import InputError
from gpubio.runtime.files import atomic
from gpubio.runtime.files.result_folders import write_saved
from tests.runtime.test_results import OTHER, SAVED, contents, export, read

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and Linux's signals")

STORED = Path(__file__).parents[1] / "saved"
STOPS = {
    "Ctrl-C": lambda: signal.raise_signal(signal.SIGINT),
    "SIGTERM": lambda: signal.raise_signal(signal.SIGTERM),
    "SIGKILL": lambda: signal.raise_signal(signal.SIGKILL),
    "I/O error": lambda: os.fstat(-1),
}


def is_stopped(work, stop, step):
    """Runs ``work`` in a child, and stops it before its change of the file system with that number."""
    if not (child := os.fork()):
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
        steps = itertools.count()

        def watch(event, _):
            if event in ("os.rename", "os.remove", "os.rmdir", "os.mkdir") and next(steps) == step:
                STOPS[stop]()

        sys.addaudithook(watch)
        try:
            work()
        finally:
            os._exit(next(steps) > step)
    return os.waitpid(child, 0)[1] != 0


def visible(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*")}


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("stop", STOPS)
def test_a_folder_holds_one_result_whole_wherever_a_save_is_stopped(tmp_path, stop):
    old, new = write_saved(SAVED, tmp_path / "old"), write_saved(OTHER, tmp_path / "new")
    export(old, SAVED, "export.txt")
    for place in (old, new):
        (place / "notes.txt").write_text("mine")
    seeds = []
    for step in itertools.count():
        folder = shutil.copytree(old, tmp_path / str(step))
        if not is_stopped(lambda: write_saved(OTHER, folder), stop, step):  # noqa: B023
            break
        left = visible(folder)
        seeds.append(read(folder).run.seed)
        assert visible(folder) == visible(old if seeds[-1] == SAVED.run.seed else new)
        assert stop == "SIGKILL" or left == visible(folder)
        if stop == "Ctrl-C":
            assert not list(folder.glob(atomic.PARTIAL))
    assert set(seeds) == {SAVED.run.seed, OTHER.run.seed}


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_an_index_is_whole_wherever_its_save_is_killed(tmp_path):
    new, kinds = gpubio.align.open_index(STORED / "index_1/bisulfite"), set()
    for step in itertools.count():
        folder = shutil.copytree(STORED / "index_1/plain", tmp_path / str(step))
        if not is_stopped(lambda: new.save(folder), "SIGKILL", step):  # noqa: B023
            break
        kinds.add(gpubio.align.open_index(folder).bisulfite)
    assert kinds == {False, True}


WRITER = """
import signal
signal.signal(signal.SIGHUP, signal.SIG_DFL)  # the tests may be running under nohup
import sys, time
from pathlib import Path
from gpubio.runtime import signals
from gpubio.runtime.files import atomic
with signals.exit_cleanly(), atomic.replacing(sys.argv[1]) as draft:
    draft.write_text("half")
    print(flush=True)
    time.sleep(100)
"""


@pytest.fixture
def writer(tmp_path):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", WRITER, tmp_path / "first"]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        yield process
        process.kill()


def write(path):
    with atomic.replacing(path) as draft:
        draft.write_text("whole")
    return len(list(path.parent.glob(atomic.PARTIAL)))


@pytest.mark.parametrize("number", ["SIGTERM", "SIGHUP"])
def test_a_terminating_signal_cleans_up(tmp_path, writer, number):
    writer.send_signal(getattr(signal, number))
    assert writer.wait() == 128 + getattr(signal, number)
    assert contents(tmp_path) == {}


def test_the_next_run_removes_a_killed_runs_drafts_and_not_a_living_runs(tmp_path, writer):
    assert write(tmp_path / "second") == 1
    writer.kill()
    writer.wait()
    assert write(tmp_path / "second") == 0


def test_another_hosts_drafts_go_only_with_their_own_file_or_with_age(tmp_path, writer, monkeypatch):
    writer.kill()
    writer.wait()
    monkeypatch.setattr(socket, "gethostname", lambda: "another node")
    (tmp_path / ".gpubio-0123456789ab.partial").write_text("without an owner")
    assert write(tmp_path / "second") == 2
    assert write(tmp_path / "first") == 1
    later = time.time() + 2 * atomic.SECONDS_UNTIL_ABANDONED
    monkeypatch.setattr(time, "time", lambda: later)
    assert write(tmp_path / "second") == 0


def test_files_that_cannot_be_put_back_are_kept_for_later(tmp_path, monkeypatch):
    before, moves, replace = contents(write_saved(SAVED, tmp_path)), itertools.count(), Path.replace
    monkeypatch.setattr(Path, "replace", lambda *paths: replace(*paths) if next(moves) < 4 else os.fstat(-1))
    with pytest.raises(InputError, match="Cannot write"):
        write_saved(OTHER, tmp_path)
    monkeypatch.undo()
    assert read(tmp_path).run == SAVED.run
    assert contents(tmp_path) == before
