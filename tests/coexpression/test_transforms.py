"""Counts, TPM and FPKM. deseq2_vst.npz holds simulated counts and what deseq2_vst.R made of them with DESeq2 1.38.3.

To store it again, with R installed: python -m tests.coexpression.test_transforms
"""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.cluster.hierarchy import linkage

import gpubio
from gpubio import InputError, coexpression
from gpubio.coexpression.examples.simulation import plant_modules, recovery, simulate_counts
from gpubio.coexpression.method.transforms import COUNTS, LINEAR, LOG_SCALE, kind_of_values, transformed
from gpubio.runtime.compute.threads import Threads

pytestmark = pytest.mark.filterwarnings("ignore::gpubio.DataWarning")

STORED = Path(__file__).with_name("deseq2_vst.npz")
CENTRED, PLANTED = plant_modules([60] * 6, 440, 40, (0.95, 0.8))
READS = simulate_counts(CENTRED)


def transform(values, method="auto", threads=1):
    with Threads(threads, lambda _: None) as pool:
        return transformed(pool, coexpression.read_expression(values, genes_in="rows"), method)


def build(data, **options):
    return coexpression.build(data, **{"device": "cpu"} | options)


@pytest.mark.parametrize(
    ("case", "fit", "tolerance"),
    [
        ("many", "parametric", 1e-3),
        ("few", "parametric", 1e-3),
        ("sparse", "parametric", 1e-3),
        ("rising", "local", 0.1),
    ],
)
def test_vst_is_deseq2s(case, fit, tolerance):
    with np.load(STORED) as stored:
        counts, factors, expected = (stored[f"{case}_{part}"] for part in ("counts", "factors", "values"))
    found = transform(counts)
    assert found.findings["dispersion_trend"]["fit"] == fit
    assert_allclose(list(found.findings["size_factors"].values()), factors, atol=1e-6, rtol=0)
    assert_allclose(found.values, expected, atol=tolerance, rtol=0)


def test_counts_from_unequal_libraries_give_the_planted_modules(device, tmp_path):
    network = build(READS, device=device)
    assert len(network.modules) == 6
    assert recovery(PLANTED, network.genes["module"].to_numpy()).min() > 0.8
    assert network.modules["size"].max() < 70
    assert build(READS, transform="log", device=device).modules["size"].max() > 140  # the libraries' sizes
    assert all(step in network.run.notes[0] for step in ("read counts", "rarely seen", "median of ratios", "vst"))

    recut = gpubio.load(network.save(tmp_path), device=device).recut(deep_split=3)
    assert recut.run.findings == network.run.findings
    assert recut.run.findings["transform"] == "vst"
    pd.testing.assert_frame_equal(recut.expression, network.expression)


def test_rarely_seen_genes_are_dropped_and_stay_in_the_gene_table():
    counts = READS.copy()
    counts[:3] = 0
    counts[1, :3] = counts[2, :4] = 10
    assert build(counts).genes["status"][:3].tolist() == ["rarely seen", "rarely seen", "analysed"]


def test_summary_rows_and_annotation_do_not_change_the_values(tmp_path):
    table = pd.DataFrame(READS).add_prefix("g", axis=0).add_prefix("s", axis=1)
    unassigned = pd.DataFrame(10**6, ["N_unmapped", "N_multimapping", "__no_feature", "__ambiguous"], table.columns)
    pd.concat([unassigned[:2], table, unassigned[2:]]).assign(Length=1500).to_csv(tmp_path / "counts.tsv", sep="\t")
    pd.testing.assert_frame_equal(build(tmp_path / "counts.tsv").expression, build(table).expression)


def test_libraries_are_sized_by_all_genes_but_without_excluded_samples():
    whole = build(READS[:, :-1])
    listed = [f"gene_{number}" for number in range(1, 61)]
    part = build(READS, genes=listed, exclude_samples=["sample_40"]).expression
    pd.testing.assert_frame_equal(part, whole.expression.loc[part.index])


def test_estimated_counts_are_rounded():
    shared_out = np.abs(READS + np.random.default_rng(0).uniform(-0.49, 0.49, READS.shape))
    assert np.array_equal(transform(shared_out).values, transform(READS).values)


def test_missing_counts_stay_missing_and_hardly_move_the_rest():
    incomplete = np.where(np.random.default_rng(0).random(READS.shape) < 0.02, np.nan, READS + 10)
    incomplete[:, 5] = np.nan
    found = transform(incomplete).values
    assert np.array_equal(np.isnan(found), np.isnan(incomplete))
    assert np.nanmax(np.abs(found - transform(READS + 10).values)) < 0.1


def test_threads_change_no_bit():
    counts = np.tile(READS, (3, 2))
    assert np.array_equal(transform(counts, threads=1).values, transform(counts, threads=3).values)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("counts", [np.full((30, 8), 50), READS[:5, :4] + 10, np.outer(range(10, 60), range(1, 9))])
def test_counts_without_a_trend_are_still_stabilised(counts):
    assert np.isfinite(transform(counts, "vst").values).all()


def tables_of_every_kind():
    random = np.random.default_rng(0)
    reads = READS * (random.random((len(READS), 1)) < 0.8)
    per_kilobase = reads / random.lognormal(0.7, 0.6, (len(reads), 1))
    tpm = 1e6 * per_kilobase / per_kilobase.sum(axis=0)
    fpkm = 1e6 * per_kilobase / reads.sum(axis=0)
    ambiguous = random.random((len(reads), 1)) < 0.6
    levels = random.uniform(5, 13, (len(reads), 1))
    return {
        "counts": (reads, COUNTS),
        "shallow counts": (random.binomial(reads, 0.005), COUNTS),
        "RSEM": (np.where(ambiguous, reads * random.uniform(0.9, 1.1, reads.shape), reads).round(2), COUNTS),
        "counts scaled by length": (reads * random.uniform(0.9, 1.1, reads.shape), COUNTS),
        "TPM": (tpm, LINEAR),
        "TPM to one decimal": (tpm.round(1), LINEAR),
        "TPM of some genes": (tpm[:300] / 30, LINEAR),
        "TPM of variable genes": (levels**2 / 20 * np.exp(2 * CENTRED[:1] + CENTRED), LINEAR),
        "FPKM": (fpkm, LINEAR),
        "low FPKM": ((fpkm / 200).round(2), LINEAR),
        "intensities": (2 ** (levels + CENTRED / 2), LINEAR),
        "log intensities": (levels + CENTRED / 2, LOG_SCALE),
        "log intensities of proteins": (levels + 22 + CENTRED, LOG_SCALE),
        "rounded logs": ((levels + CENTRED).round(), LOG_SCALE),
        "log TPM": (np.log2(tpm + 1), LOG_SCALE),
        "log counts": (np.log2(reads + 1), LOG_SCALE),
        "log ratios": (CENTRED, LOG_SCALE),
        "percentages": (100 * random.beta(0.3, 0.6, reads.shape), LOG_SCALE),
        "genotypes": (random.binomial(2, 0.3, reads.shape), LOG_SCALE),
    }


def test_the_kind_of_values_is_told():
    tables = tables_of_every_kind()
    found = {name: kind_of_values(values.astype(float)) for name, (values, _) in tables.items()}
    assert found == {name: kind for name, (_, kind) in tables.items()}


def test_tpm_get_a_log_and_transform_overrides():
    tpm = 1e6 * (READS + 0.5) / (READS + 0.5).sum(axis=0)
    network = build(tpm)
    assert np.array_equal(network.expression, np.log2(tpm + 1))
    assert "log2(x + 1)" in network.run.notes[0]
    assert np.array_equal(build(tpm, transform="none").expression, tpm)
    assert np.array_equal(transform(READS, "log").values, np.log2(READS + 1))
    assert build(network.expression).run.findings["transform"] == "none"


def test_the_sample_tree_is_of_the_transformed_values():
    expected = linkage(transform(READS).values.T, "average")[:, 2]
    assert coexpression.sample_tree(READS)["height"].to_numpy() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (CENTRED, {"transform": "vst"}, r"gene 'gene_1' is -.* cannot be negative.*transform"),
        (CENTRED, {"transform": "log"}, "cannot be negative"),
        (np.minimum(READS, 9), {"transform": "vst"}, "only 0 genes reached 10 reads in 4 samples"),
        (READS * (np.arange(40) != 2), {"keep_odd_samples": True}, r"no reads in 'sample_3'.*exclude_samples"),
        (READS, {"transform": "rlog"}, "choose one of: auto, vst, log, none"),
    ],
)
def test_what_cannot_be_transformed_is_refused(values, options, message):
    with pytest.raises(InputError, match=message):
        build(values, **options)


if __name__ == "__main__":
    random = np.random.default_rng(0)
    levels = random.lognormal(5, 1, (150, 1))
    cases = {
        "many": simulate_counts(plant_modules([100] * 4, 750, 8, (0.9, 0.6))[0]),
        "few": simulate_counts(plant_modules([30] * 2, 90, 20, (0.9, 0.6))[0]),
        "sparse": simulate_counts(3 * plant_modules([30], 100, 30, (0.9, 0.6))[0]) // 200,
        "rising": random.poisson(levels * random.lognormal(0, 0.07 * np.log(levels), (150, 20))),
    }
    arrays = {}
    with tempfile.TemporaryDirectory() as folder:
        for case, counts in cases.items():
            paths = [f"{folder}/counts.csv", f"{folder}/values.csv"]
            pd.DataFrame(counts[~transform(counts).is_rare]).to_csv(paths[0])
            subprocess.run(["Rscript", STORED.with_suffix(".R"), *paths], check=True)
            table = pd.read_csv(paths[1], index_col=0).to_numpy(np.float32)
            arrays |= {
                f"{case}_counts": counts.astype(np.int32),
                f"{case}_factors": table[0],
                f"{case}_values": table[1:],
            }
    np.savez_compressed(STORED, **arrays)
