"""Writing exports whose names gpubio chooses, such as Cytoscape's two files, into a folder that holds other files.

Exports have the layouts of other tools and cannot carry a mark, so a list of checksums tells them from a user's files.
"""

import contextlib
import hashlib
import json
import os
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from gpubio.runtime.errors import InputError, listed
from gpubio.runtime.files import atomic, inputs
from gpubio.runtime.files.paths import AnyPath, as_path
from gpubio.runtime.files.runs import Run

LIST_FILE = ".gpubio-side-files.json"

Listed = dict[str, dict[str, Any]]
"""Maps the name of each export to its "sha256" and to the fingerprint of the "run" that it comes from."""


@contextlib.contextmanager
def writing(folder: AnyPath, names: Collection[str], run: Run) -> Iterator[Path]:
    """Yield an empty folder in which to write ``names``. If the block succeeds, they all move into ``folder``."""
    target = as_path(folder)
    with atomic.scratch_in(target, target=target) as draft:
        known = unchanged(target)
        require_free(target, names, known, inputs.of_run(run.inputs))
        draft.mkdir()
        yield draft
        write_list(draft, known | {name: {"sha256": _sha256(draft / name), "run": run.fingerprint} for name in names})
        atomic.move_together(draft, [*dict.fromkeys(names), LIST_FILE])


def require_free(folder: Path, names: Collection[str], replaceable: Collection[str], read: inputs.Files) -> None:
    """Refuse to write or remove any of ``names`` that is an input, or that exists and is not ``replaceable``."""
    if needed := sorted(name for name in set(names) if inputs.holds(read, folder / name)):
        raise InputError(f"{folder} holds {listed(needed)}, which is also an input. Choose another folder.")
    if foreign := sorted(name for name in set(names) - set(replaceable) if os.path.lexists(folder / name)):
        raise InputError(
            f"{folder} holds {listed(foreign)}, which was edited or is not from gpubio. "
            "Rename or delete it, or choose another folder."
        )


def unchanged(folder: Path) -> Listed:
    """Return the folder's exports that are still as they were written."""
    try:
        known = dict(json.loads((folder / LIST_FILE).read_bytes()))
        present = [path.name for path in folder.iterdir() if known.get(path.name) and path.is_file()]
        # Result folders of format 1 list checksums alone, all of the run that is saved there.
        entries = {name: known[name] if isinstance(known[name], dict) else {"sha256": known[name]} for name in present}
        return {name: entry for name, entry in entries.items() if entry.get("sha256") == _sha256(folder / name)}
    except (OSError, ValueError, TypeError, RecursionError):
        return {}


def write_list(folder: Path, entries: Mapping[str, Any]) -> None:
    (folder / LIST_FILE).write_text(json.dumps(entries), encoding="utf-8")


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
