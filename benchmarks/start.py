"""How long a tiny job of each analysis takes as a whole command, which is nearly all starting up.

python -m benchmarks.start --device gpu --repeats 5 tiny
"""

import gzip
import itertools
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.commands import BINDING, command
from benchmarks.timing import measure, run_cases
from gpubio import align, epistasis, hmmsearch, pbn
from gpubio.runtime.compute.devices import Device


def tiny_jobs(folder: Path) -> dict[str, list[object]]:
    """Write the inputs into ``folder``, and return the words of each command."""
    random = np.random.default_rng(0)
    values = random.normal(size=(4, 30)).repeat(50, axis=0) + random.normal(size=(200, 30))
    pd.DataFrame(values).add_prefix("gene", axis=0).add_prefix("sample").to_csv(folder / "expression.csv")
    epistasis.simulate(snps=20, cases=100, controls=100).to_csv(folder / "study.txt", sep="\t", index=False)
    pbn.example().write(folder / "model.bnet")
    (folder / "binding.txt").write_text(BINDING.format(edge=1).replace("5000000", "50"))
    profiles, proteome = hmmsearch.example()
    (folder / "proteins.faa").write_text(">".join(proteome.read_text().split(">")[:51]))
    reference, reads = align.example()
    with gzip.open(reads, "rt") as lines:
        (folder / "reads.fq").write_text("".join(itertools.islice(lines, 4 * 200)))
    return {
        "coexpression": [folder / "expression.csv", "-o", folder / "network"],
        "epistasis": [folder / "study.txt", "-o", folder / "models"],
        "pbn": [folder / "model.bnet", "-o", folder / "steady_state"],
        "cell": [folder / "binding.txt", "-o", folder / "simulation"],
        "hmmsearch": [profiles, folder / "proteins.faa", "--tblout", folder / "hits.tbl"],
        "align": [reference, folder / "reads.fq", "-o", folder / "reads.sam"],
    }


def tiny(device: Device, repeats: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for name, words in tiny_jobs(Path(folder)).items():
            measure(f"gpubio {name}", command(device, name, *words), repeats)


if __name__ == "__main__":
    run_cases(__doc__, tiny)
