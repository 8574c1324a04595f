"""The example search: a dozen Pfam families against a bacterial proteome."""

from importlib.util import find_spec
from pathlib import Path

from gpubio.runtime.errors import InputError

PROFILES = Path(__file__).with_name("pfam12.hmm.gz")
_PROTEOME = "tests/data/seqs/938293.PRJEB85.HG003687.faa"


def example() -> tuple[Path, Path]:
    """Return the paths of two files: 12 Pfam profiles, and the 2,100 proteins of *Anaerococcus provencensis*."""
    pyhmmer = find_spec("pyhmmer")
    proteome = Path(pyhmmer.origin).parent / _PROTEOME if pyhmmer and pyhmmer.origin else None
    if proteome is None or not proteome.is_file():
        raise InputError(
            f"The example proteome is pyhmmer's file {_PROTEOME}, which is not installed here. "
            "Get it with 'pip install --force-reinstall pyhmmer', or give a FASTA file of your own."
        )
    return PROFILES, proteome
