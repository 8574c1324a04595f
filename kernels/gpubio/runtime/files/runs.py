"""The record of a run, which a result carries and run.json holds."""

import dataclasses
import json
import zlib
from dataclasses import dataclass
from typing import Any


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

    @property
    def fingerprint(self) -> int:
        """A checksum of the whole record, which ties exports to the run that they come from."""
        return json_checksum(dataclasses.asdict(self))


def json_checksum(value: Any) -> int:
    """Return a checksum that is the same before and after the value is stored as JSON."""
    return zlib.crc32(json.dumps(json.loads(json.dumps(value)), sort_keys=True).encode())
