"""The mouse liver data against the stored output of R WGCNA 1.72 and of FastGCN."""

import functools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from gpubio import DataWarning, coexpression
from gpubio.coexpression import module_colour
from gpubio.coexpression.method.edge_tests import q_values
from tests.coexpression.twins import assert_same_modules

TUTORIAL = {"min_module_size": 30, "reassign_threshold": 0, "merge_height": 0.25, "pam_respects_tree": False}


@pytest.fixture(scope="module")
def folder(reference_data):
    return reference_data / "coexpression"


@pytest.fixture(scope="module")
def expected(folder):
    return functools.cache(lambda name: pd.read_csv(next(folder.glob(f"{name}.csv*"))))


@pytest.fixture(scope="module", params=["float64", "float32"])
def precision(request):
    return request.param


@pytest.fixture(scope="module")
def tolerance(precision):
    return 1e-9 if precision == "float64" else 1e-5


@pytest.fixture(scope="module")
def liver(folder, expected, device, precision):
    table = expected("liver_expr")
    table = pd.concat([expected("labels")[["probe", "symbol"]], table.drop(columns="probe")], axis=1)
    return functools.partial(
        coexpression.build, coexpression.read_expression(table), device=device, precision=precision
    )


@pytest.fixture(scope="module")
def tutorial(liver, folder):
    traits = folder / "liver_traits.csv.gz"
    return liver(traits=traits, power=6, tom_type="unsigned", include_unassigned=True, **TUTORIAL)


def of_pairs(block, pairs):
    return np.diag(block(pairs["a"], pairs["b"]))


def test_default_call_gives_blockwise_modules(folder, expected, device, precision, tolerance):
    network = coexpression.build(folder / "liver_expr.csv.gz", device=device, precision=precision)
    assert network.power == 6
    assert np.array_equal(network.genes["unmerged_module"], expected("labels")["defaults_unmerged"])
    assert_same_modules(network.genes["module"], expected("labels")["defaults"])
    pairs = expected("pairs")
    assert_allclose(of_pairs(network.overlap, pairs), pairs["tom_signedtom_unsigned6"], atol=tolerance, rtol=0)


def test_signed_bicor_pipeline(liver, expected, tolerance):
    network = liver(power=12, network_type="signed", correlation="bicor", max_p_outliers=0.05, **TUTORIAL)
    pairs = expected("pairs")
    assert_allclose(of_pairs(network.correlation, pairs), pairs["bicor_p05"], atol=tolerance, rtol=0)
    assert_allclose(of_pairs(network.overlap, pairs), pairs["tom_signed12_bicor_p05"], atol=tolerance, rtol=0)
    assert_same_modules(network.genes["module"], expected("labels")["signed_bicor"])


@pytest.mark.parametrize("method", ["pearson", "bicor", "spearman"])
def test_correlations(liver, expected, method, tolerance):
    pairs = expected("pairs")
    network = liver(correlation=method, genes=[*pairs["a"], *pairs["b"]], power=6)
    assert_allclose(of_pairs(network.correlation, pairs), pairs[method], atol=tolerance, rtol=0)
    present = network.expression.notna()
    assert np.array_equal((present.loc[pairs["a"]].to_numpy() & present.loc[pairs["b"]].to_numpy()).sum(1), pairs["n"])


def test_hybrid_overlap(liver, expected, tolerance):
    network = liver(network_type="signed hybrid", power=6)
    pairs = expected("pairs")
    assert_allclose(of_pairs(network.overlap, pairs), pairs["tom_hybrid6"], atol=tolerance, rtol=0)


@pytest.mark.filterwarnings("ignore:No power reaches")
@pytest.mark.parametrize(("network_type", "power"), [("unsigned", 6), ("signed", 12), ("signed hybrid", 6)])
def test_soft_threshold(liver, expected, precision, network_type, power):
    network = liver(network_type=network_type)
    fit = expected("soft_threshold")
    fit = fit[fit["network"] == network_type].drop(columns="network")
    assert_allclose(network.soft_threshold, fit, rtol=1e-6 if precision == "float64" else 1e-4)
    assert network.power == power
    assert any("No power reaches" in note for note in network.run.notes) == (network_type == "signed")
    assert any("would take 14" in note for note in network.run.notes) == (network_type == "signed hybrid")


def test_tutorial_overlap_tree_and_modules(tutorial, expected, precision, tolerance):
    pairs = expected("pairs")
    tree = expected("tree")
    assert_allclose(of_pairs(tutorial.overlap, pairs), pairs["tom_unsigned6"], atol=tolerance, rtol=0)
    assert_allclose(tutorial.tree["height"], tree["height"], atol=tolerance, rtol=0)
    if precision == "float64":
        assert np.array_equal(tutorial.tree[["left", "right"]], tree[["left", "right"]])
    assert np.array_equal(tutorial.genes["unmerged_module"], expected("labels")["tutorial_unmerged"])
    assert np.array_equal(tutorial.genes["module"], expected("labels")["tutorial"])


@pytest.mark.parametrize(
    ("column", "options"),
    [
        ("cut_ds0", {"deep_split": 0}),
        ("cut_ds2", {}),
        ("cut_ds4", {"deep_split": 4}),
        ("cut_ds2_nopam", {"pam": False}),
        ("cut_ds2_dendro", {"pam_respects_tree": True}),
    ],
)
def test_cuts(tutorial, expected, column, options):
    genes = tutorial.recut(cut_height="auto", trim=False, **options).genes
    assert np.array_equal(genes["cut_module"], expected("labels")[column])
    if column == "cut_ds2":
        assert_same_modules(genes["module"], expected("labels")["cut_ds2_merged"])


def test_eigengenes_hubs_and_traits(tutorial, expected, precision):
    assert_allclose(tutorial.eigengenes, expected("eigengenes").set_index("sample"), atol=1e-6, rtol=0)
    genes = expected("genes")
    relative = 0 if precision == "float64" else 1e-5
    assert_allclose(tutorial.genes[["k_total", "k_within"]], genes[["k_total", "k_within"]], atol=1e-6, rtol=relative)
    assert_allclose(tutorial.genes["kme"], genes["kme_own"], atol=1e-6, rtol=0)
    assert_allclose(tutorial.gene_trait("weight_g")["r"], genes["gs_weight"], atol=1e-6, rtol=0)
    assert tutorial.modules["hub"].tolist()[1:] == expected("hubs")["probe"].tolist()

    tests = expected("module_trait")
    as_r_names = tutorial.module_trait.replace(
        {"100xfat_weight": "X100xfat_weight", "Aortic lesions": "Aortic.lesions"}
    )
    found = pd.concat([tutorial.module_trait, as_r_names]).drop_duplicates(["module", "trait"])
    found = tests[["module", "trait"]].merge(found, how="left")
    assert_allclose(found[["r", "n"]], tests[["r", "n"]], atol=1e-6, rtol=0)
    assert_allclose(found["p"], tests["p"], rtol=1e-6)


def test_cytoscape_files(tutorial, folder, tolerance, tmp_path):
    tutorial.to_cytoscape(tmp_path, 18, threshold=0.45)

    def both(name):
        return (pd.read_csv(place / name, sep="\t", keep_default_na=False) for place in (tmp_path, folder))

    found, wanted = both("cytoscape_edges.tsv")
    pd.testing.assert_frame_equal(found, wanted, atol=tolerance, rtol=0)
    found, wanted = both("cytoscape_nodes.tsv")
    assert np.array_equal(found.iloc[:, :3], wanted)


def test_colours(folder):
    names = (folder / "module_colours.txt").read_text().split()
    assert [module_colour(module).name for module in range(len(names) + 2)] == ["grey", *names, "turquoise.1"]


def test_fastgcn(liver, expected, precision, tolerance):
    with pytest.warns(DataWarning, match="Entropy ignores sign"):
        network = liver(mode="threshold", gene_filter="entropy", keep=0.5, test="z")
    genes = network.genes
    wanted = expected("fastgcn_genes")
    assert_allclose(genes["entropy"], wanted["entropy"], atol=1e-9, rtol=0)
    assert np.array_equal(genes["status"] != "filtered out", wanted["kept"] == 1)
    assert np.array_equal(genes["k_total"].fillna(0), wanted["degree"].fillna(0))

    summary = expected("fastgcn_summary").set_index("key")["value"]
    findings = network.run.findings
    for key in ("pairs", "mean_abs_r", "sd_abs_r"):
        assert findings["pair_test"][key] == pytest.approx(summary[key], abs=tolerance)
    assert len(network.edges()) == findings["edges"] == summary["edges_z_3.29"]
    assert network.edges()["z"].max() == pytest.approx(summary["max_z"], abs=tolerance)
    assert (genes["status"] == "analysed").sum() == summary["connected_genes_z_3.29"]

    pairs = expected("fastgcn_pairs")
    test = network._adjacency.test
    r = of_pairs(network.correlation, pairs)
    relative = 1e-6 if precision == "float64" else 1e-4
    assert_allclose(r, pairs["r"], atol=tolerance, rtol=0)
    assert_allclose(test.z(r), pairs["z"], atol=tolerance, rtol=0)
    assert_allclose(of_pairs(network.overlap, pairs), pairs["similarity"], atol=tolerance, rtol=0)
    assert_allclose(test.p(r), pairs["p"], rtol=relative)
    with network._store() as (job, store):
        assert_allclose(q_values(job, store, test, r), pairs["q"], rtol=relative)

    for key, options in {
        "edges_z_bh_0.05": {"test": "z-fdr"},
        "edges_t_bh_0.05": {"test": "student", "min_correlation": 0},
        "edges_t_bh_1e-20": {"test": "student", "min_correlation": 0, "fdr": 1e-20},
    }.items():
        network = network.rewire(**options)
        assert network.run.findings["edges"] == summary[key]
