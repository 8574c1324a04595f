"""A quick start: kernels that are compiled ahead of time, and no import that a command does not need."""

import os
import subprocess
import sys
import time

import psutil
import pytest

import gpubio
from benchmarks.start import tiny_jobs
from gpubio.runtime import ANALYSES, PACKAGE_FOLDER

COUNT_COMPILATIONS = """
import sys
from numba.core import event
from gpubio.cli import app

with event.install_recorder("numba:compile") as compilations:
    app(sys.argv[1:], standalone_mode=False)
print("compiled:", *sorted({each.data["dispatcher"].py_func.__qualname__ for _, each in compilations.buffer}))
"""


def python(*arguments, cache=None):
    variables = {"PYTHONPATH": str(PACKAGE_FOLDER.parent)} | ({"NUMBA_CACHE_DIR": str(cache)} if cache else {})
    words = [sys.executable, *map(str, arguments)]
    return subprocess.run(words, capture_output=True, text=True, env=os.environ | variables, check=True).stdout


@pytest.mark.slow
@pytest.mark.parametrize("analysis", ANALYSES)
def test_a_first_job_compiles_nothing_more(analysis, tmp_path):
    cache = tmp_path / "cache"
    printed = python("-m", "gpubio", "compile", analysis, "--device", "cpu", cache=cache)
    assert printed == f"{analysis} is compiled.\n"
    words = [analysis, *tiny_jobs(tmp_path)[analysis], "--device", "cpu"]
    assert python("-c", COUNT_COMPILATIONS, *words, cache=cache).splitlines()[-1] == "compiled:"


@pytest.mark.parametrize("analysis", ["hmmsearch", "align"])
def test_a_command_that_writes_no_table_does_not_import_pandas(analysis, tmp_path):
    script = "import sys, gpubio.cli as cli; cli.app(standalone_mode=False); print('pandas' in sys.modules)"
    printed = python("-c", script, analysis, *tiny_jobs(tmp_path)[analysis], "--device", "cpu")
    assert printed.splitlines()[-1] == "False"


def test_each_analysis_is_reported_when_it_is_ready(command):
    outcome = command("compile", "pbn", "hmmsearch", "pbn", "--device", "cpu")
    assert outcome.code == 0
    assert sorted(outcome.out.splitlines()) == ["hmmsearch is compiled.", "pbn is compiled."]


def test_an_unknown_analysis_is_refused(command):
    outcome = command("compile", "blast")
    assert outcome.code == 2
    assert "blast" in outcome.err
    with pytest.raises(gpubio.InputError, match="blast"):
        gpubio.compile_in_background("blast")


def test_a_card_that_is_not_there_is_reported(command):
    outcome = command("compile", "pbn", "--device", "gpu:99")
    assert outcome.code == 2
    assert "Compiling pbn failed. Cannot use device 'gpu:99'" in outcome.err


def test_compiling_in_the_background_starts_once_and_ends_with_its_parent(tmp_path):
    script = """
import gpubio, os, psutil
gpubio.compile_in_background("align")
gpubio.compile_in_background("align")
print(*(child.pid for child in psutil.Process().children()), flush=True)
os._exit(0)
"""
    (child,) = map(int, python("-c", script, cache=tmp_path).split())
    while psutil.pid_exists(child) and psutil.Process(child).status() != psutil.STATUS_ZOMBIE:
        time.sleep(0.05)
    assert not list(tmp_path.rglob("*.nbi"))
