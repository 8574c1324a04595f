"""Bundled reads from honey bees with two of their viruses, and simulators of genomes and reads."""

from pathlib import Path

from gpubio.runtime import checks

EXAMPLES = {"bee": ("bee_viruses.fa.gz", "bee_reads.fq.gz")}


def example(name: str = "bee") -> tuple[Path, Path]:
    """Return the paths of a reference (deformed wing virus and VDV-1) and of 4,500 interleaved pairs of real reads."""
    reference, reads = EXAMPLES[checks.choice("name", name, list(EXAMPLES))]
    folder = Path(__file__).parent
    return folder / reference, folder / reads
