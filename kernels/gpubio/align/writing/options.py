"""What to write, beyond the records themselves."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from gpubio.align.writing import cytosine_report
from gpubio.runtime import checks
from gpubio.runtime.errors import InputError, quoted
from gpubio.runtime.files.paths import AnyPath

_EXAMPLE = r"'@RG\tID:run1\tSM:sample1'"


@dataclass(frozen=True, kw_only=True)
class OutputOptions:
    sort: bool = False
    mark_duplicates: bool = False
    """Implies ``sort``."""
    read_group: str | Mapping[str, object] | None = None
    """An ID, the fields by tag, or a whole @RG line as bwa takes it. It is kept as the fields, with ID first."""
    compression: int = 1
    """From 0 (none) to 9."""
    extended_cigar: bool = False
    """= and X in place of M."""
    bisulfite: bool = False
    bismark_flags: bool = False
    """Bismark's own flags for reads of the complementary strands, which depart from SAM's."""
    methylation: AnyPath | None = None
    """Where to write the table of cytosines. Its suffix picks the format."""
    methylation_contexts: str = "cpg"
    """Or "all"."""
    command: str | None = None
    """For the @PG line."""

    def __post_init__(self) -> None:
        flags = ("sort", "mark_duplicates", "extended_cigar", "bisulfite", "bismark_flags")
        checked: dict[str, object] = {name: checks.flag(name, getattr(self, name)) for name in flags}
        checked |= {
            "sort": checked["sort"] or checked["mark_duplicates"],
            "read_group": None if self.read_group is None else _read_group(self.read_group),
            "compression": checks.whole_number("compression", self.compression, 0, 9),
            "methylation_contexts": checks.choice("methylation_contexts", self.methylation_contexts, ("cpg", "all")),
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)
        if self.methylation is not None:
            form = cytosine_report.format_of(self.methylation, self.methylation_contexts)
            object.__setattr__(self, "methylation_contexts", form.contexts)
        if not isinstance(self.command, str | None):
            raise InputError(f"command is {quoted(self.command)}; give text.")
        for name in ("bismark_flags", "methylation"):
            if getattr(self, name) not in (None, False) and not self.bisulfite:
                raise InputError(f"{name} is for bisulfite reads; align in bisulfite mode, or leave it out.")

    @property
    def read_group_fields(self) -> Mapping[str, object]:
        return self.read_group if isinstance(self.read_group, Mapping) else {}


def _read_group(given: object) -> dict[str, str]:
    if isinstance(given, Mapping):
        pairs = [(str(tag), "" if value is None else str(value)) for tag, value in given.items()]
    elif not isinstance(given, str):
        raise InputError(f"read_group is {quoted(given)}; give an ID, a mapping of tags, or a line like {_EXAMPLE}.")
    elif given.startswith(("@RG", "ID:")):
        parts = re.split(r"\t|\\t", given.rstrip("\r\n"))
        if parts[0].startswith("@RG") and parts.pop(0) != "@RG":
            raise InputError(f"read_group is {quoted(given)}; put tabs between its fields, as in {_EXAMPLE}.")
        pairs = [(part.partition(":")[0], part.partition(":")[2]) for part in parts if part]
    else:
        pairs = [("ID", given)]
    fields: dict[str, str] = {}
    for tag, value in pairs:
        if not re.fullmatch("[A-Za-z][A-Za-z0-9]", tag):
            raise InputError(f"read_group has the tag {quoted(tag)}; tags have two letters, as in {_EXAMPLE}.")
        if tag in fields:
            raise InputError(f"read_group has {tag} twice; give it once.")
        if not (value and value.isprintable() and (value.isascii() or tag == "DS")):
            raise InputError(f"read_group's {tag} is {quoted(value)}; give printable ASCII text, without tabs.")
        fields[tag] = value
    if "ID" not in fields:
        raise InputError(f"read_group has no ID; give one, as in {_EXAMPLE}.")
    return {"ID": fields["ID"]} | fields | {"SM": fields.get("SM", fields["ID"])}
