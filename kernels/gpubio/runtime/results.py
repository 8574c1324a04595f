"""Result folders: tables as TSV, arrays as .npy, and run.json to say what made them. No pickles."""

import contextlib
import dataclasses
import hashlib
import json
import zlib
from collections.abc import Collection, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import gpubio
from gpubio.runtime import stored, tsv
from gpubio.runtime.errors import InputError, listed, quoted
from gpubio.runtime.files import AnyPath, as_path, scratch_in
from gpubio.runtime.job import Job

FORMAT_VERSION = 1
RUN_FILE = stored.RUN_FILE
BYTES_WORTH_A_THREAD = 2**20


@dataclass(frozen=True)
class Run:
    """How a result was made."""

    analysis: str
    gpubio_version: str
    parameters: dict[str, Any]
    seed: int | None
    inputs: dict[str, dict[str, str]]
    """The name and SHA-256 of each input."""
    device: dict[str, Any]
    seconds: dict[str, float]
    notes: list[str] = dataclasses.field(default_factory=list)
    findings: dict[str, Any] = dataclasses.field(default_factory=dict)
    """Single values that the analysis worked out, such as the power it picked."""

    @classmethod
    def of(cls, job: Job, **fields: Any) -> "Run":
        device, threads = job.capacity
        used = {"kind": device.kind, "name": device.name, "reason": device.reason, "threads": threads}
        fields |= {"notes": [*fields.get("notes", ()), *job.spread.notes]} if job.spread else {}
        return cls(gpubio_version=gpubio.__version__, device=used, seconds=dict(job.seconds), **fields)


@dataclass(frozen=True)
class Saved:
    run: Run
    tables: Mapping[str, pd.DataFrame]
    arrays: Mapping[str, np.ndarray]


def sha256_later(values: np.ndarray, of_file: str = "") -> Future[str]:
    """The file's checksum, or else that of the values. If that takes a while, it runs beside the analysis."""

    def checksum() -> str:
        return of_file or hashlib.sha256(np.ascontiguousarray(values).data).hexdigest()

    result: Future[str] = Future()
    if of_file or values.nbytes < BYTES_WORTH_A_THREAD:
        result.set_result(checksum())
    else:
        hasher = ThreadPoolExecutor(1)
        result = hasher.submit(checksum)
        hasher.shutdown(wait=False)
    return result


def check_destination(folder: AnyPath, file_names: Collection[str]) -> None:
    """Refuse a place where writing ``file_names`` would fail, or would replace a file that gpubio did not write."""
    target = as_path(folder)
    try:
        existing = next(place for place in (target, *target.absolute().parents) if place.exists())
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror}. Choose another place.") from None
    if not existing.is_dir():
        raise InputError(f"Cannot write to the folder {target}: {existing} is a file. Choose another place.")
    with scratch_in(existing, target=target) as probe:
        probe.touch()
    ours = _files_of_earlier_result(target)
    foreign = sorted(name for name in {*file_names, RUN_FILE} - ours if (target / name).exists())
    if foreign:
        raise InputError(f"{target} holds {listed(foreign)}, not from a saved gpubio result. Choose another folder.")


def write_saved(saved: Saved, folder: AnyPath) -> Path:
    """Write a result, replacing an earlier one in the same folder and leaving other files there alone."""
    target = as_path(folder)
    names = _file_names(saved.tables, saved.arrays)
    check_destination(target, names)
    is_new = not target.exists()
    with scratch_in(target.parent if is_new else target, target=target) as scratch:
        scratch.mkdir()
        _write_files(saved, scratch)
        if is_new:
            scratch.rename(target)
            return target
        # run.json goes first and returns last, so a mix of two results never passes for a finished one.
        earlier = _files_of_earlier_result(target)
        for name in (RUN_FILE, *earlier):
            (target / name).unlink(missing_ok=True)
        for name in (*names, RUN_FILE):
            (scratch / name).replace(target / name)
    return target


def read_saved(folder: AnyPath, *, analyses: Collection[str]) -> Saved:
    source = as_path(folder)
    stored.require_kind(source, RUN_FILE, "Give the folder that save or --out wrote.")
    with reporting_damage(source):
        record = _read_record(source)
        if record["format_version"] > FORMAT_VERSION or record["analysis"] not in analyses:
            raise InputError(f"{source} was saved by gpubio {quoted(record['gpubio_version'])}. Upgrade to read it.")
        run = Run(**{field.name: record[field.name] for field in dataclasses.fields(Run)})
        tables = {name: _read_table(source / f"{name}.tsv", about) for name, about in record["tables"].items()}
        arrays = {name: np.array(stored.mapped_array(source / f"{name}.npy")) for name in record["arrays"]}
        _require_unchanged(source, record)
    return Saved(run, tables, arrays)


def reporting_damage(folder: AnyPath) -> contextlib.AbstractContextManager[None]:
    return stored.reporting_damage(f"The result in {folder}", "Restore it, or run it again.")


def _checksums(folder: Path, record: dict[str, Any]) -> dict[str, int]:
    """A table that was sorted in a spreadsheet no longer fits the others, and kernels use some arrays as addresses."""
    about = json.loads(json.dumps({key: value for key, value in record.items() if key != "checksums"}))
    checksums = {RUN_FILE: zlib.crc32(json.dumps(about, sort_keys=True).encode())}
    for name in _file_names(record["tables"], record["arrays"]):
        checksums[name] = 0
        with (folder / name).open("rb") as file:
            while block := file.read(2**20):
                # Git may change the line ends of text.
                content = block.replace(b"\r", b"") if name.endswith(".tsv") else block
                checksums[name] = zlib.crc32(content, checksums[name])
    return checksums


def _require_unchanged(folder: Path, record: dict[str, Any]) -> None:
    if (saved := record.get("checksums")) is not None:
        for name, checksum in _checksums(folder, record).items():
            if checksum != saved[name]:
                raise ValueError(f"{name} has changed since it was saved")


def _write_files(saved: Saved, folder: Path) -> None:
    for name, table in saved.tables.items():
        tsv.write_tsv(table, folder / f"{name}.tsv")
    for name, array in saved.arrays.items():
        np.save(folder / f"{name}.npy", array, allow_pickle=False)
    record = {
        "format_version": FORMAT_VERSION,
        **dataclasses.asdict(saved.run),
        "tables": {name: {"rows": len(t), "columns": tsv.column_types(t)} for name, t in saved.tables.items()},
        "arrays": list(saved.arrays),
    }
    record["checksums"] = _checksums(folder, record)
    (folder / RUN_FILE).write_text(json.dumps(record, indent=1, allow_nan=False) + "\n", encoding="utf-8")


def _read_table(path: Path, about: Mapping[str, Any]) -> pd.DataFrame:
    table = tsv.read_tsv(path, about["columns"])
    if len(table) != about["rows"]:
        raise ValueError(f"{path.name} has {len(table):,} rows, not {about['rows']:,}")
    return table


def _read_record(folder: Path) -> dict[str, Any]:
    record = stored.read_json(folder / RUN_FILE)
    if not all(name.isidentifier() for name in (*record.get("tables", ()), *record.get("arrays", ()))):
        raise ValueError(f"{RUN_FILE} names a file outside its folder")
    return record


def _file_names(tables: Collection[str], arrays: Collection[str]) -> list[str]:
    return [f"{name}.tsv" for name in tables] + [f"{name}.npy" for name in arrays]


def _files_of_earlier_result(folder: Path) -> set[str]:
    try:
        record = _read_record(folder)
        return {RUN_FILE, *_file_names(record["tables"], record["arrays"])} if record["format_version"] else set()
    except stored.SIGNS_OF_DAMAGE:
        return set()
