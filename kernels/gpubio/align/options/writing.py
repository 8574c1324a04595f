"""The options for the output: its records, its order and its duplicates."""

import re
import typing
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gpubio.align.options.methylation import MethylationOptions
from gpubio.runtime import options
from gpubio.runtime.errors import InputError, quoted
from gpubio.runtime.files.paths import AnyPath, is_path

USUAL_SORT_MEMORY = 4 * 2**30
LEAST_SORT_MEMORY = 2**20
_EXAMPLE = r"'@RG\tID:run1\tSM:sample1'"


def _text_or_none(name: str, value: object) -> str | None:
    if not isinstance(value, str | None):
        raise InputError(f"{name} is {quoted(value)}; give text.")
    return value


def read_group_fields(given: object) -> dict[str, str]:
    """Return the fields of an @RG line by tag, with ID first."""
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
    return {"ID": fields["ID"]} | fields


def _lines_or_files(name: str, value: object) -> tuple[AnyPath, ...]:
    items = () if value is None else tuple(value) if isinstance(value, list | tuple) else (value,)
    if others := [item for item in items if not is_path(item)]:
        raise InputError(f"{name} has {quoted(others[0])}; give lines that start with '@', or files of them.")
    return items


def _bytes_or_none(name: str, value: object) -> int | None:
    """Take a size as samtools does, in which K, M and G are powers of 1,024."""
    if value is None:
        return None
    found = re.fullmatch(r"(\d{1,15}(?:\.\d*)?) ?([KMGT]?)(?:I?B)?", str(value).strip().upper())
    size = int(float(found[1]) * 1024 ** " KMGT".index(found[2] or " ")) if found else 0
    if size < LEAST_SORT_MEMORY:
        raise InputError(f"{name} is {quoted(value)}; give a size of at least 1M, such as 768M or 16G.")
    return size


@dataclass(frozen=True)
class OutputOptions(MethylationOptions):
    read_group: str | Mapping[str, object] | None = options.option(
        None,
        rf"The read group: an ID, a whole line such as {_EXAMPLE}, or in Python a mapping of tags.",
        lambda _, value: None if value is None else read_group_fields(value),
        is_on_command=False,  # there it is given once for each lane
    )
    header: AnyPath | Sequence[AnyPath] | None = options.option(
        None,
        "Lines to add to the header, or files of them. @SQ lines must match the reference.",
        _lines_or_files,
        metavar="LINE|FILE",
        is_repeatable=True,
    )
    copy_comments: bool = options.flag(
        False,
        "Copy the SAM tags that follow a read's name into its records. Reads from BAM or CRAM always keep theirs.",
        flags=("--copy-comments",),
    )
    soft_clip_splits: bool = options.flag(
        False, "Give supplementary records all their bases, with soft clips.", flags=("--soft-clip-splits",)
    )
    splits_as_secondary: bool = options.flag(
        False, "Flag the further parts of a split read as secondary, for old tools.", flags=("--splits-as-secondary",)
    )
    sort: bool = options.flag(False, "Sort the records by position, and index a BAM file.", flags=("--sort",))
    mark_duplicates: bool = options.flag(
        False, "Flag PCR duplicates, as samtools markdup does. This sorts too.", flags=("--mark-duplicates",)
    )
    duplicate_metrics: AnyPath | None = options.option(
        None, "Where to write the counts of duplicates, in Picard's format. This marks duplicates too.", metavar="FILE"
    )
    optical_distance: int = options.whole_number(
        100, 0, 10**6, help="The most pixels between copies that count as optical. Patterned flow cells need 2500."
    )
    sort_memory: int | str | None = options.option(
        None,
        'The most memory for records that wait to be sorted, in bytes or as in "768M" and "16G". Past it, they go to '
        "the disk beside the output. By default it is 4G, or a quarter of the free memory if that is less. "
        "Records that wait on a GPU take up to two thirds of its free memory instead.",
        _bytes_or_none,
        metavar="SIZE",
    )
    compression: int = options.whole_number(1, 0, 9, help="The level of compression, where 0 is none.")
    extended_cigar: bool = options.flag(False, "Write = and X in place of M in the CIGAR.", flags=("--extended-cigar",))
    bismark_flags: bool = options.flag(
        False,
        "For reads of the complementary strands (CTOT and CTOB), write Bismark's flags, which depart from SAM's.",
        flags=("--bismark-flags",),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "mark_duplicates", self.mark_duplicates or self.duplicate_metrics is not None)
        object.__setattr__(self, "sort", self.sort or self.mark_duplicates)


@dataclass(frozen=True)
class OutputSettings(OutputOptions):
    """All that the writers need to know: the user's options, and two facts about the run."""

    bisulfite: bool = options.flag(False, "Whether the records get Bismark's tags.")
    command: str | None = options.option(None, "The command line, for the @PG line of the header.", _text_or_none)

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ["bismark_flags"] * self.bismark_flags + self.methylation_options_given():
            if not self.bisulfite:
                raise InputError(f"{name} is for bisulfite reads; align in bisulfite mode, or leave it out.")

    @property
    def read_group_fields(self) -> Mapping[str, object]:
        return self.read_group if isinstance(self.read_group, Mapping) else {}

    @property
    def header_lines(self) -> tuple[str, ...]:
        """The plan replaces any file among them by its lines."""
        return typing.cast(tuple[str, ...], self.header)
