"""Inputs on which co-expression tools are known to crash or to mislead."""

import contextlib
import warnings

import networkx
import numpy as np
import pandas as pd
import pytest

from gpubio import DataWarning, InputError, coexpression
from gpubio.coexpression.method import edges, modules
from gpubio.runtime.compute.devices import choose_device


@pytest.fixture
def build(device):
    return lambda data, **options: coexpression.build(data, **{"power": 6, "device": device} | options)


@contextlib.contextmanager
def warns(text):
    """Unlike pytest.warns, it does not raise other warnings again."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        yield
    assert any(w.category is DataWarning and text in str(w.message) for w in caught), [str(w.message) for w in caught]


def noise(genes, samples):
    return np.random.default_rng(1).standard_normal((genes, samples))


def test_bad_genes_are_dropped_and_listed_and_tables_stay_aligned(build, table):
    spoiled = table.copy()
    spoiled.loc["g3"] = 5.0
    spoiled.loc["g10", spoiled.columns[:21]] = np.nan
    spoiled.loc["g20"] = [9.0] + [1.0] * 39  # constant once s0 is left out
    network = build(spoiled, exclude_samples=["s0"])
    clean = build(table.drop(["g3", "g10", "g20"]).drop(columns="s0"))
    genes = network.genes.set_index("gene")
    assert list(genes.index) == list(table.index)
    dropped = genes.loc[["g3", "g10", "g20"]]
    assert list(dropped["status"]) == ["constant", "too many missing", "constant"]
    assert list(dropped["module"]) == [0, 0, 0]
    assert all(f"'{gene}'" in " ".join(network.run.notes) for gene in dropped.index)
    pd.testing.assert_frame_equal(genes.drop(dropped.index), clean.genes.set_index("gene"))
    pd.testing.assert_frame_equal(network.kme, clean.kme)


@pytest.mark.filterwarnings("ignore:No module was found")
@pytest.mark.parametrize("mode", ["weighted", "threshold"])
@pytest.mark.parametrize("precision", ["float32", "float64"])
def test_duplicate_genes_give_no_negative_distance_and_heights_never_fall(build, table, mode, precision):
    copies = np.vstack([table.to_numpy()[:60], *(scale * table.to_numpy()[:30] + 7 for scale in (1, 3, -0.1, 1e5))])
    network = build(copies, mode=mode, precision=precision)
    heights = network.tree["height"]
    names = network.expression.index
    assert heights.min() >= 0
    assert heights.is_monotonic_increasing
    assert network.correlation(names).abs().max(axis=None) <= 1
    assert network.overlap(names).max(axis=None) <= 1


def test_traits_are_joined_by_id(build, table, traits, network):
    stranger = pd.DataFrame({"weight": [1e3], "diet": ["fat"]}, index=["other"])
    shuffled = build(table, traits=pd.concat([stranger, traits.sample(frac=1, random_state=0)]))
    pd.testing.assert_frame_equal(shuffled.module_trait, network.module_trait)
    assert "1 row of DataFrame matched no sample." in shuffled.run.notes

    with warns("no row for 2 samples: 's0', 's1'"):
        assert set(build(table, traits=traits.iloc[2:]).module_trait["n"]) == {38}
    with pytest.raises(InputError, match="never by position"):
        build(table, traits=traits.set_axis([f"mouse {letter}" for letter in table.index[:40]]))


def test_single_text_and_constant_traits(build, table, traits):
    assert set(build(table, traits=traits["weight"]).module_trait["trait"]) == {"weight"}
    tissue = np.resize(["liver", "brain", "fat"], 40)
    network = build(table, traits=pd.DataFrame({"tissue": tissue, "sex": 2}, index=table.columns))
    assert list(network.traits) == ["tissue=brain", "tissue=fat", "tissue=liver", "sex"]
    assert list(network.traits["tissue=fat"]) == list(tissue == "fat")
    assert network.module_trait.query("trait == 'sex'")[["r", "p", "q"]].isna().all(axis=None)
    assert "The same in every sample, so r and p are NaN: 'sex'." in network.run.notes


@pytest.mark.parametrize(
    ("samples", "network_type", "power"), [(18, "unsigned", 9), (25, "signed", 16), (50, "unsigned", 6)]
)
def test_without_a_scale_free_fit_the_advised_power_is_used_unless_one_is_set(build, samples, network_type, power):
    two_batches = noise(300, samples) + 4 * (np.arange(samples) % 2)
    with warns("sample tree"):
        assert build(two_batches, power="auto", network_type=network_type).power == power
    assert build(two_batches, power=2.5, network_type=network_type).power == 2.5


def test_no_module_is_a_result_with_advice(build, tmp_path):
    with warns("No module was found"):
        network = build(noise(200, 100), traits=pd.Series(np.arange(100.0), [f"sample_{i + 1}" for i in range(100)]))
    assert set(network.genes["module"]) == {0}
    assert network.modules.empty
    assert network.module_trait.empty
    assert (network.save(tmp_path / "result") / "genes.tsv").exists()


def test_one_module_is_a_result_with_advice(build):
    values = noise(200, 100)
    values[:50] += 3 * values[-1]
    network = build(values[:-1])
    assert list(network.genes["module"]) == [1] * 50 + [0] * 149
    assert any("Only one module" in note for note in network.run.notes)


def test_exactly_one_gene_is_reassigned_to_its_true_label():
    labels = np.repeat([1, 3], 6)  # trimming has dissolved module 2
    kme = np.where(labels[:, None] == [1, 2, 3], 0.9, 0.1)
    kme[0] = [0.35, 0.99, 0.95]
    assert list(modules.reassign(labels, kme, 100, 1e-6, 3)) == [3] + [1] * 5 + [3] * 6


def test_unassigned_genes_stay_grey_and_out_of_the_summaries(network):
    merged = network.recut(merge_height=1)
    assert (network.genes["module"] == 0).any()
    assert list(merged.genes["module"] == 0) == list(network.genes["module"] == 0)
    assert set(merged.genes.query("module == 0")["colour"]) == {"grey"}
    assert 0 not in {*network.modules["module"], *network.module_trait["module"]}
    assert 0 in set(network.recut(include_unassigned=True).module_trait["module"])


@pytest.mark.parametrize("pam_respects_tree", [True, False])
def test_the_same_input_gives_the_same_tables_whatever_the_threads(build, table, pam_respects_tree):
    first, second = (build(table, pam_respects_tree=pam_respects_tree, threads=threads) for threads in (1, 3))
    assert first.genes["module"].max() > 1
    pd.testing.assert_frame_equal(first.genes, second.genes, check_exact=True)
    pd.testing.assert_frame_equal(first.tree, second.tree, check_exact=True)


def test_too_many_genes_are_refused_with_the_number_that_fits(build, device, monkeypatch):
    with pytest.raises(InputError, match=r"900,000 genes x 16 samples need 6,4\d\d\.\d GB.*Up to [\d,]+ genes fit"):
        build(noise(900_000, 16))

    room = {"cpu": 120e6, "gpu": 520e6}[device]
    monkeypatch.setattr(type(choose_device(device)), "free_memory", lambda _: room)
    with pytest.raises(InputError, match="Up to 1,500 genes fit: pass keep=1500"):
        build(noise(3000, 16))
    assert len(build(noise(3000, 16), keep=1500).expression) == 1500


def test_exports_hold_the_module_asked_for(network, tmp_path):
    for module in (1, 2):
        members = set(network.genes.query("module == @module")["gene"])
        network.to_cytoscape(tmp_path, module)
        network.to_graphml(tmp_path / "module.graphml", module)
        assert set(pd.read_csv(tmp_path / "cytoscape_nodes.tsv", sep="\t")["nodeName"]) == members
        assert set(networkx.read_graphml(tmp_path / "module.graphml")) == members


def test_a_huge_edge_list_is_counted_and_the_top_offered(network, monkeypatch):
    strongest = network.edges().nlargest(50, "weight").sort_index().reset_index(drop=True)
    monkeypatch.setattr(edges, "MOST_EDGES", 1000)
    with pytest.raises(InputError, match=r"79,800 edges.*top=N"):
        network.edges()
    pd.testing.assert_frame_equal(network.edges(top=50), strongest)


def test_text_in_a_cell_is_named(build, table, tmp_path):
    spoiled = table.astype(object)
    spoiled.loc["g7", "s4"] = "low"
    spoiled.to_csv(tmp_path / "table.csv")
    with pytest.raises(InputError, match=r"table.csv, line 9 \('g7'\), column 's4': 'low' is not a number"):
        build(tmp_path / "table.csv")
