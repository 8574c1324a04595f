import gc
import sys
from typing import NamedTuple

import pytest

from gpubio import cli


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def command(capsys, monkeypatch, tmp_path):
    """Runs gpubio in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(gc, "set_threshold", lambda _: None)
    monkeypatch.setattr(gc, "freeze", lambda: None)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["gpubio", *map(str, arguments)])
        monkeypatch.setattr(sys, "excepthook", sys.excepthook)  # Typer installs its own
        with pytest.raises(SystemExit) as stopped:
            cli.main()
        return Outcome(stopped.value.code, *capsys.readouterr())

    return run
