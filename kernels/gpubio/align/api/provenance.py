"""What a run of the aligner says of itself, in run.json and in a checkpoint."""

from typing import Any, NamedTuple

from gpubio.align.data.genome import Genome
from gpubio.align.data.index import Index
from gpubio.align.method.statistics import Columns
from gpubio.align.options.alignment import AlignmentOptions, PlacementOptions
from gpubio.align.options.writing import OutputSettings
from gpubio.align.reading.lanes import Lane, sources_by_role
from gpubio.align.reading.reads import ReadSource
from gpubio.align.writing.encoder import Encoding
from gpubio.runtime import notes
from gpubio.runtime.jobs.pieces import fingerprint

LEAST_USUAL_SHARE_MAPPED = 0.05
FEWEST_READS_TO_JUDGE = 100
_OF_ALIGNMENT = ("scores", "end_to_end", "repeat_cap", *PlacementOptions.__dataclass_fields__)
_OF_OUTPUT = (
    *("sort", "mark_duplicates", "compression", "extended_cigar", "bismark_flags"),
    *("copy_comments", "soft_clip_splits", "splits_as_secondary"),
)


class FinishedLane(NamedTuple):
    source: ReadSource
    library: str | None
    insert_size: dict[str, dict[str, float]]
    notes: list[str]


def parameters_of(alignment: AlignmentOptions, writing: OutputSettings, lanes: list[Lane]) -> dict[str, Any]:
    """Return the options that shape the records."""
    groups = [lane.read_group for lane in lanes]
    return {
        **{name: getattr(alignment, name) for name in _OF_ALIGNMENT},
        "insert_size": alignment.insert_size and list(alignment.insert_size),
        "read_group": groups[0] if len(lanes) == 1 else groups,
        **{name: getattr(writing, name) for name in _OF_OUTPUT},
        **writing.methylation_parameters(),
    }


def identity_of(alignment: AlignmentOptions, encoding: Encoding, lanes: list[Lane], index: Index) -> dict[str, Any]:
    """Return all that a checkpoint's pieces depend on, apart from their own reads."""
    writing = encoding.options
    genome = index._genome
    # Records that wait to be sorted are not yet in the form of any file.
    encoded_as = "unsorted_format" if writing.sort else "format"
    return parameters_of(alignment, writing, lanes) | {
        "reference": fingerprint(genome.names, genome.md5s),
        "alt_contigs": list(genome.alt_contigs),
        "library": alignment.library,
        "seeds": [table.seeding for table in index._tables],
        "read_groups": [line for line in writing.header_lines if line.startswith("@RG")],
        **writing.methylation_identity(),
        encoded_as: [encoding.is_bam, encoding.level],
    }


def inputs_of(genome: Genome, lanes: list[Lane], finished: list[FinishedLane]) -> dict[str, dict[str, str]]:
    files = [file for lane in finished for file in zip(lane.source.names, lane.source.checksums, strict=True)]
    described = {"reference": {"name": genome.name, "sha256": genome.sha256}}
    for role, (name, checksum) in zip(sources_by_role(lanes), files, strict=True):
        described[role] = {"name": name, "sha256_of_first_mib": checksum}
    return described


def findings_of(finished: list[FinishedLane]) -> dict[str, Any]:
    """``insert_size`` is that of the first lane with pairs."""
    findings: dict[str, Any] = {
        "paired": any(lane.source.pairs for lane in finished),
        "single_reads": sum(lane.source.single_reads for lane in finished),
        "insert_size": next(filter(None, (lane.insert_size for lane in finished)), {}),
    }
    if len(finished) > 1:
        findings["lanes"] = [
            {"insert_size": lane.insert_size, "bisulfite": lane.library, "qualities": lane.source.encoding}
            for lane in finished
        ]
    return findings


def notes_on_mapping(finished: list[FinishedLane], summary: Columns, genome: Genome) -> list[str]:
    """If almost nothing maps, ask about the reference. Advice on the insert size would then mislead."""
    of_lanes = [
        note + f" (lane {number})" * (len(finished) > 1)
        for number, lane in enumerate(finished, 1)
        for note in lane.notes
    ]
    counts = dict(zip(summary["kind"], summary["count"], strict=True))
    if counts["reads"] < FEWEST_READS_TO_JUDGE or counts["mapped"] >= LEAST_USUAL_SHARE_MAPPED * counts["reads"]:
        return of_lanes
    found = f"Only {counts['mapped']:,} of {counts['reads']:,} reads mapped to {genome.name}."
    others = [note for note in of_lanes if "insert size" not in note]
    return [notes.warning(f"{found} Is that the right reference?"), *others]
