"""The example alignment: real reads from honey bees, and two of their viruses."""

from pathlib import Path

from gpubio.runtime import checks

EXAMPLES = {"bee": ("bee_viruses.fa.gz", "bee_reads.fq.gz")}


def example(name: str = "bee") -> tuple[Path, Path]:
    """The paths of a reference and of reads: deformed wing virus and VDV-1, and 4,500 interleaved pairs."""
    reference, reads = EXAMPLES[checks.choice("name", name, list(EXAMPLES))]
    folder = Path(__file__).parent
    return folder / reference, folder / reads
