"""What a result does: re-cutting, rewiring, saving, exporting and cancelling."""

import networkx
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.cluster.hierarchy import linkage

import gpubio
from gpubio import coexpression
from gpubio.bench.cases import adjusted_rand_index
from gpubio.coexpression.examples.simulation import simulate_expression
from gpubio.runtime.compute import host
from gpubio.runtime.compute.devices import Device

TABLES = ("genes", "modules", "eigengenes", "kme", "module_trait", "soft_threshold", "tree", "traits", "expression")
AWKWARD_NAMES = ["=1+1", "<b>x</b>", "a\tb", 'say "hi"', "'007", "NA", "$x$ & y", "1e5"]


def assert_same(a, b):
    for name in TABLES:
        pd.testing.assert_frame_equal(getattr(a, name), getattr(b, name), check_exact=True, obj=name)


def test_recut_redoes_only_the_cut_and_equals_a_fresh_build(network, table, traits, device):
    options = {"deep_split": 4, "min_module_size": 8, "merge_height": 0.3}
    stages = set()
    before = network.genes
    recut = network.recut(**options, progress=lambda update: stages.add(update.stage))
    assert stages == {"tree cut", "trim and merge", "hubs and traits"}
    assert_same(recut, coexpression.build(table, traits=traits, power=6, device=device, **options))
    assert not recut.genes.equals(before)
    assert network.genes.equals(before)


@pytest.mark.parametrize(
    ("mode", "change"), [("weighted", {"power": 9, "network_type": "signed"}), ("threshold", {"min_correlation": 0.5})]
)
def test_rewire_equals_a_fresh_build_and_leaves_the_old_network_valid(table, device, mode, change):
    old = coexpression.build(table, mode=mode, power=6, device=device)
    edges = old.edges(1)
    assert_same(old.rewire(**change), coexpression.build(table, mode=mode, device=device, **{"power": 6} | change))
    pd.testing.assert_frame_equal(old.edges(1), edges)


@pytest.mark.parametrize("options", [{"correlation": "bicor", "keep": 0.8}, {"mode": "threshold", "test": "z"}])
def test_a_loaded_result_is_whole_and_can_be_recut(table, traits, device, tmp_path, options):
    table.index = AWKWARD_NAMES + list(table.index[len(AWKWARD_NAMES) :])
    table.iloc[5, 3] = np.nan
    network = coexpression.build(table, traits=traits, power=6, min_module_size=5, device=device, **options)
    loaded = gpubio.load(network.save(tmp_path / "result"), device=device)
    assert_same(loaded, network)
    assert loaded.run == network.run
    assert_same(loaded.recut(deep_split=4), network.recut(deep_split=4))
    pd.testing.assert_frame_equal(loaded.edges(1), network.edges(1))


def test_a_result_cannot_be_changed_through_its_tables_or_its_input(table, device):
    values = table.to_numpy(copy=True)
    network = coexpression.build(values, power=6, device=device)
    genes = network.genes
    before = network.genes
    genes["module"] = values[:] = 0
    network.release()
    pd.testing.assert_frame_equal(network.recut().genes, before)


def test_editing_the_record_changes_neither_later_cuts_nor_what_is_saved(table, tmp_path):
    network = coexpression.build(table, power=6, device="cpu")
    network.run.parameters["keep"] = 7
    assert network.recut().run.parameters["keep"] == gpubio.load(network.save(tmp_path)).run.parameters["keep"] == 1


def test_a_plan_reads_once_and_runs_as_build_does(network, table, traits, device, tmp_path):
    table.to_csv(tmp_path / "table.csv")
    plan = coexpression.plan(tmp_path / "table.csv", traits=traits, power=6, device=device)
    (tmp_path / "table.csv").unlink()
    assert repr(plan) == "A plan for a weighted network of 400 genes x 40 samples"
    estimate = plan.estimate()
    assert (estimate.size, estimate.fits, estimate.is_long) == ("400 genes x 40 samples", True, False)
    first = plan.run()
    first.rewire(power=3)
    assert first.genes["module"].equals(network.genes["module"])
    assert {"read", "clean and filter", "linkage"} <= first.run.seconds.keys()
    assert_same(plan.run(progress=False), first)


def test_a_plan_has_the_notes_and_estimates_what_it_would_refuse(table, monkeypatch):
    table.iloc[3] = 5.0
    plan = coexpression.plan(table, device="cpu")
    assert plan.notes == ["Dropped 1 gene (constant): 'g3'."]
    monkeypatch.setattr(Device, "free_memory", lambda _: 10**6)
    assert not plan.estimate().fits
    with pytest.raises(gpubio.InputError, match="genes fit"):
        plan.run()


def test_the_traits_tell_read_expression_where_the_samples_are(table, traits):
    assert coexpression.read_expression(table.T, traits=traits).samples == tuple(table.columns)


def test_edges_are_counted_and_overlaps_binned(network):
    assert network.count_edges(1, threshold=0.02) == len(network.edges(1, threshold=0.02)) > 0
    assert network.count_edges() == 400 * 399 // 2
    every_pair = network.overlap(network.expression.index).to_numpy()[np.triu_indices(400, 1)]
    assert network.binned_overlap(1).item() == pytest.approx(every_pair.mean())
    assert network.binned_overlap(1000).shape == (400, 400)


def test_a_sample_tree_is_refused_only_if_it_does_not_fit(monkeypatch):
    expression = coexpression.read_expression(np.random.default_rng(0).normal(size=(5, 1000)), genes_in="rows")
    monkeypatch.setattr(host, "available_memory", lambda: 10**7)
    with pytest.raises(gpubio.InputError, match="1,000 samples needs 48 MB"):
        coexpression.sample_tree(expression)


def test_names_stay_text_in_exports_and_html(table, device, tmp_path):
    table.index = [f"{AWKWARD_NAMES[i % 8]}{i // 8 or ''}" for i in range(len(table))]
    network = coexpression.build(table, traits=pd.Series(table.iloc[0], name="<i>"), power=6, device=device)
    network.to_cytoscape(tmp_path)
    network.to_graphml(tmp_path / "all.graphml", top=5000)
    rows = [line.split("\t") for line in (tmp_path / "cytoscape_nodes.tsv").read_text().splitlines()]
    assert [row[0] for row in rows[1:4]] == ["'=1+1", "<b>x</b>", "a b"]
    assert {len(row) for row in rows} == {6}
    assert any(name.startswith("$x$ & y") for name in networkx.read_graphml(tmp_path / "all.graphml"))
    assert "<b>x" not in network.recut(min_module_size=2, deep_split=4)._repr_html_()


def test_gene_trait_is_scipys(network, table, traits):
    found = network.gene_trait("weight").iloc[17]
    expected = stats.pearsonr(table.iloc[17], traits["weight"])
    assert (found["r"], found["p"]) == pytest.approx(tuple(expected), rel=1e-9)


def test_a_gene_list_restricts_the_network(table, device):
    names = list(table.index[::2])
    listed = coexpression.build(table, genes=[*map(str.upper, names), "absent"], power=6, device=device)
    pd.testing.assert_frame_equal(listed.kme, coexpression.build(table.loc[names], power=6, device=device).kme)
    assert "1 name of the gene list matched no gene: 'absent'." in listed.run.notes


@pytest.mark.parametrize(
    ("gene_filter", "score"),
    [
        ("variance", lambda x: -x.var(axis=1)),
        ("mad", lambda x: -stats.median_abs_deviation(x, axis=1)),
        ("entropy", lambda x: stats.entropy(x, axis=1)),
    ],
)
def test_filters_keep_the_best_genes(table, gene_filter, score):
    table[:] = simulate_expression(*table.shape)[0]  # unrounded, so that no scores tie
    network = coexpression.build(table, gene_filter=gene_filter, keep=101, power=6, device="cpu")
    assert set(network.expression.index) == set(table.index[np.argsort(score(table.to_numpy()))[:101]])


def test_sample_tree_is_scipys(table):
    assert coexpression.sample_tree(table)["height"].to_numpy() == pytest.approx(linkage(table.T, "average")[:, 2])


@pytest.mark.parametrize("stage", ["correlation", "topological overlap", "linkage", "trim and merge"])
def test_cancelling_a_rewire_at_any_stage_loses_nothing(table, device, stage):
    def cancel(update):
        if update.stage == stage:
            raise gpubio.Cancelled

    network = coexpression.build(table, power=6, device=device)
    edges = network.edges(1)
    if stage == "correlation":
        network.release()
    with pytest.raises(gpubio.Cancelled):
        network.rewire(power=3, progress=cancel)
    pd.testing.assert_frame_equal(network.edges(1), edges)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::gpubio.DataWarning")
def test_students_test_holds_its_false_discovery_rate_on_noise_and_z_does_not(device):
    def edges(seed, test):
        noise = np.random.default_rng(seed).standard_normal((300, 40))
        network = coexpression.build(noise, mode="threshold", test=test, min_correlation=0, device=device)
        return network.run.findings["edges"]

    runs_with_an_edge = sum(edges(seed, "student") > 0 for seed in range(400))
    assert stats.binomtest(runs_with_an_edge, 400, 0.05).pvalue > 0.001
    assert edges(0, "z") > 100


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_float32_gives_the_modules_of_float64_on_the_cpu(device, seed):
    values = simulate_expression(6000, 100, seed)[0]
    exact = coexpression.build(values, power=6, precision="float64", device="cpu")
    quick = coexpression.build(values, power=6, device=device)
    assert adjusted_rand_index(quick.genes["module"], exact.genes["module"]) >= 0.99
