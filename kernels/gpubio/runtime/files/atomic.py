"""Writing files so that neither a failure nor a signal leaves anything half-written.

Everything is drafted in a hidden ``.gpubio-*.partial`` folder beside its place, and then renamed. The writer holds a
lock in that folder, so a later run can tell the drafts of a killed run from those of one that is still at work.
"""

import contextlib
import json
import os
import secrets
import shutil
import socket
import time
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

from gpubio.runtime import signals
from gpubio.runtime.errors import InputError
from gpubio.runtime.files.paths import AnyPath, as_path

SECONDS_UNTIL_ABANDONED = 7 * 86400  # for drafts whose writer cannot be asked
PARTIAL = ".gpubio-*.partial"
_OWNER = "owner"
_DRAFT = "draft"
_REPLACED = "replaced"
_MOVES = "moves.json"


@contextlib.contextmanager
def scratch_in(folder: Path, *, target: Path) -> Iterator[Path]:
    """Yield an unused path on ``folder``'s disk, to be written and then renamed. What is left of it is removed."""
    partial = folder / PARTIAL.replace("*", secrets.token_hex(6))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        _remove_abandoned(folder, target)
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(_remove, partial)
            partial.mkdir()
            owner = cleanup.enter_context((partial / _OWNER).open("w", encoding="utf-8"))
            if lock(owner):
                json.dump({"host": socket.gethostname(), "target": target.name}, owner)
                owner.flush()
            yield partial / _DRAFT
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror or error}. Choose another place.") from None


@contextlib.contextmanager
def replacing(path: AnyPath) -> Iterator[Path]:
    """Yield a path to write to, which becomes ``path`` only if the block succeeds."""
    target = as_path(path)
    with scratch_in(target.parent, target=target) as scratch:
        yield scratch
        scratch.replace(target)


def move_together(draft: Path, names: Sequence[str], obsolete: Collection[str] = ()) -> None:
    """Move files from ``draft``, a folder made at ``scratch_in(folder)``, into that folder: all of them, or none.

    Files of those names, and the ``obsolete`` ones, are first set aside, so that old and new never mix. Moving the
    last of ``names`` completes the change. Until then it is undone: at once, or after a kill by ``recover``.
    """
    partial = draft.parent
    folder = draft.parents[1]
    (partial / _REPLACED).mkdir()
    with signals.deferred():
        (partial / _MOVES).write_text(json.dumps(list(names)), encoding="utf-8")
        for name in {*names, *obsolete} - {names[-1]}:
            if os.path.lexists(folder / name):
                (folder / name).replace(partial / _REPLACED / name)
        for name in names:
            (draft / name).replace(folder / name)


def recover(folder: Path) -> None:
    """Put back the files that a run had set aside when it was killed within ``move_together``."""
    with contextlib.suppress(OSError):
        for moves in list(folder.glob(f"{PARTIAL}/{_MOVES}")):
            with _owner_if_gone(moves.parent):
                _remove(moves.parent)


def lock(file: IO[Any]) -> bool:
    """Lock a file until it is closed or the process ends.

    Return False if the file system has no locks, and raise BlockingIOError if another process holds the lock.
    """
    try:
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise
    except (ImportError, OSError):
        return False
    return True


def _remove_abandoned(folder: Path, target: Path) -> None:
    """Remove the drafts that killed runs have left in the folder."""
    recover(folder)
    for partial in list(folder.glob(PARTIAL)):
        # Some cluster file systems keep locks for each node, so a free lock says little about another host's job.
        with contextlib.suppress(OSError, ValueError, LookupError), _owner_if_gone(partial) as owner:
            about = json.load(owner)
            if about["host"] == socket.gethostname() or about["target"] == target.name:
                _remove(partial)
        with contextlib.suppress(OSError, ValueError):
            last_change = max(path.lstat().st_mtime for path in (partial, *partial.rglob("*")))
            if time.time() - last_change > SECONDS_UNTIL_ABANDONED and _is_own(partial):
                _remove(partial)


@contextlib.contextmanager
def _owner_if_gone(partial: Path) -> Iterator[IO[str]]:
    """Lock and yield the file that describes a draft's writer. Raise OSError if that is at work or another user."""
    if not _is_own(partial):
        raise PermissionError
    with (partial / _OWNER).open("r+", encoding="utf-8") as owner:
        lock(owner)
        yield owner


def _is_own(path: Path) -> bool:
    return not path.is_symlink() and (not hasattr(os, "geteuid") or path.stat().st_uid == os.geteuid())


def _remove(partial: Path) -> None:
    """Remove a folder of drafts. If files that were set aside cannot be put back, it stays for ``recover``."""
    with signals.deferred():
        _undo_moves(partial)
        shutil.rmtree(partial, ignore_errors=True)
        with contextlib.suppress(OSError):
            partial.unlink()


def _undo_moves(partial: Path) -> None:
    """Reverse a ``move_together`` that did not get as far as its last file."""
    folder = partial.parent
    draft = partial / _DRAFT
    try:
        *others, last = (Path(name).name for name in json.loads((partial / _MOVES).read_bytes()))
    except (OSError, ValueError):  # nothing has been moved
        return
    if os.path.lexists(draft / last):
        for name in others:
            if not os.path.lexists(draft / name) and os.path.lexists(folder / name):
                (folder / name).replace(draft / name)
        for old in list((partial / _REPLACED).iterdir()):
            if not os.path.lexists(folder / old.name):
                old.replace(folder / old.name)
    (partial / _MOVES).unlink()
