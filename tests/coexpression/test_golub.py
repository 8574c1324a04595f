"""The bundled example against labels stored from R WGCNA 1.72-1's blockwiseModules.

To store them again, with R installed: python -m tests.coexpression.test_golub
"""

import tempfile
from pathlib import Path

import pandas as pd
import pytest

from gpubio import coexpression
from gpubio.bench.cases import adjusted_rand_index

STORED = Path(__file__).with_name("golub_r_modules.csv.gz")
CASES = {
    "defaults": (3051, {"power": 6}),
    # Merging compares eigengenes by the network's own correlation.
    "bicor_merge": (1500, {"power": 12, "network_type": "signed", "correlation": "bicor", "merge_height": 0.4}),
    # The tree's top lies below the cut height, which still sets how far PAM reaches.
    "low_tree": (400, {"power": 1, "min_module_size": 9, "pam_respects_tree": False}),
    "reassigning": (1000, {"power": 4, "deep_split": 4, "min_module_size": 9, "reassign_threshold": 0.01}),
}


def first_genes(count):
    return coexpression.read_expression(coexpression.example().expression).to_frame().head(count)


@pytest.mark.parametrize("case", CASES)
def test_modules_are_rs(case, device):
    genes, options = CASES[case]
    found = coexpression.build(first_genes(genes), device=device, **options).genes["module"]
    expected = pd.read_csv(STORED)[case].dropna()
    assert adjusted_rand_index(found, expected) == 1
    assert list(found == 0) == list(expected == 0)


if __name__ == "__main__":
    from benchmarks.wgcna import run_r, write_table

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        jobs = [(write_table(first_genes(n).to_numpy(), folder / f"{c}.csv"), o) for c, (n, o) in CASES.items()]
        pd.DataFrame(dict(zip(CASES, run_r(folder, jobs)[0], strict=True)), dtype="Int64").to_csv(STORED, index=False)
