"""The options for indexing a reference and for reading reads."""

from dataclasses import dataclass

from gpubio.align.options.alignment import AUTO
from gpubio.runtime import checks, options
from gpubio.runtime.files.paths import AnyPath
from gpubio.runtime.options import Options

PHRED_33, PHRED_64, SOLEXA = QUALITY_ENCODINGS = ("phred33", "phred64", "solexa")


def _flag_or_none(name: str, value: object) -> bool | None:
    return None if value is None else checks.flag(name, value)


@dataclass(frozen=True)
class AltOptions(Options):
    alt: AnyPath | None = options.option(
        None,
        "A file that names the ALT contigs, as BWA's .alt file does. By default it is the FASTA file's name with .alt "
        "added, if that exists.",
        metavar="FILE",
    )
    ignore_alt: bool = options.flag(False, "Treat ALT contigs like any other sequence.", flags=("--ignore-alt",))


@dataclass(frozen=True)
class SeedOptions(Options):
    bisulfite: bool = options.flag(
        False, "Make the seeds for bisulfite reads of any library, which doubles their number.", flags=("--bisulfite",)
    )
    sparse: bool = options.flag(
        False, "Keep under half as many seeds, for a genome that would not fit otherwise.", flags=("--sparse",)
    )
    sensitive: bool | None = options.option(
        None,
        "Whether to add the table of short seeds, which finds short and noisy reads. By default a genome of up to "
        "268 million bases gets it at once, and a larger one gets it when short reads are aligned.",
        _flag_or_none,
    )


@dataclass(frozen=True)
class IndexOptions(AltOptions, SeedOptions):
    pass


@dataclass(frozen=True)
class InputOptions(AltOptions):
    interleaved: bool | None = options.option(
        None,
        "Whether one file holds pairs. By default, neighbours with the same name are mates, and the other reads are "
        "single. If it is set, a list's sequences are also paired two by two. "
        "In BAM and CRAM the flags always decide.",
        _flag_or_none,
        flags=("--interleaved/--single", "-p"),
    )
    qualities: str = options.choice(
        AUTO,
        (AUTO, *QUALITY_ENCODINGS),
        "How the input encodes base qualities. By default that is found from the first reads. The output has Phred+33.",
    )
