import itertools
import math
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster import hierarchy

from gpubio import InputError
from gpubio.epistasis.method.entropy import entropy_tables, interaction_tree
from tests.epistasis.by_hand import mdr_study, random_calls, study

SEEDS = st.integers(0, 2**32 - 1)


def entropy(values):
    return -sum(count / len(values) * math.log2(count / len(values)) for count in Counter(values).values())


def information(values, status):
    return entropy(values) + entropy(status) - entropy(list(zip(values, status, strict=True)))


def high_risk(cells, status):
    counts = Counter(zip(cells, status, strict=True))
    cases = sum(status)
    return [counts[cell, True] * (len(status) - cases) >= counts[cell, False] * cases for cell in cells]


@given(SEEDS, st.integers(2, 60), st.integers(1, 5), st.sampled_from([0, 0.2]), st.sampled_from(["table", "mdr"]))
def test_tables_match_the_plain_twin(seed, samples, snps, missing, joint):
    calls, status = random_calls(seed, samples, snps, missing, wide=seed % 2)
    nodes, edges = entropy_tables(study(calls, status), joint=joint)
    status = status.tolist()
    pairs = list(itertools.combinations(range(snps), 2))
    alone = [information(column.tolist(), status) for column in calls.T]
    gains = []
    for first, second in pairs:
        cells = list(map(tuple, calls[:, [first, second]]))
        together = information(cells if joint == "table" else high_risk(cells, status), status)
        gains.append(together - alone[first] - alone[second])
    assert edges[["snp1", "snp2"]].to_numpy().tolist() == [[f"s{x}", f"s{y}"] for x, y in pairs]
    for table, column, bits in ((nodes, "information", alone), (edges, "gain", gains)):
        np.testing.assert_allclose(table[column], bits, atol=1e-12)
        np.testing.assert_allclose(table["percent"], 100 * np.array(bits) / entropy(status), atol=1e-9)


@pytest.mark.parametrize("joint", ["table", "mdr"])
def test_exclusive_or_is_all_synergy_and_a_copy_all_redundancy(joint):
    calls = [[0, 0, 0, 0], [0, 1, 1, 1], [1, 0, 1, 1], [1, 1, 0, 0]]
    nodes, edges = entropy_tables(study(calls, [0, 1, 1, 0]), joint=joint)
    assert nodes["percent"].tolist() == [0, 0, 100, 100]
    assert edges["gain"].tolist() == [1, 0, 0, 0, 0, -1]


def test_a_quantitative_trait_and_an_unknown_joint_are_refused():
    calls, status = random_calls(0, 10, 2)
    with pytest.raises(InputError, match="needs cases and controls"):
        entropy_tables(study(calls, np.arange(10), is_quantitative=True), joint="table")
    with pytest.raises(InputError, match="table, mdr"):
        entropy_tables(study(calls, status), joint="both")


@given(SEEDS, st.integers(2, 12))
def test_the_tree_is_scipys_weighted_linkage(seed, snps):
    rng = np.random.default_rng(seed)
    edges = pd.DataFrame(
        itertools.combinations([f"s{snp}" for snp in rng.permutation(snps)], 2), columns=["snp1", "snp2"]
    )
    edges["gain"] = rng.uniform(0.002, 0.3, len(edges)) * rng.choice([-1, 1], len(edges))
    tree = interaction_tree(edges)
    expected = hierarchy.linkage(1 / edges["gain"].abs().to_numpy(), "weighted")
    children = tree[["left", "right"]].to_numpy()
    np.testing.assert_array_equal(np.sort(np.where(children < 0, -children, children + snps) - 1), expected[:, :2])
    np.testing.assert_allclose(tree["height"], expected[:, 2])


def test_snps_that_tell_nothing_join_last_and_one_snp_has_no_tree():
    edges = pd.DataFrame({"snp1": ["a", "a", "b"], "snp2": ["b", "c", "c"], "gain": [0, 1e-5, -0.5]})
    assert interaction_tree(edges).to_numpy().tolist() == [[-2, -3, 2], [-1, 1, 1000]]
    assert interaction_tree(edges.iloc[:0]).shape == (0, 3)


def test_gains_match_scikit_mdr(reference_data):
    expected = pd.read_csv(reference_data / "epistasis/expected/gametes_2way.information_gain.tsv", sep="\t")
    nodes, edges = entropy_tables(mdr_study(reference_data / "epistasis/gametes_2way.tsv.gz"), joint="table")
    assert edges[["snp1", "snp2"]].to_numpy().tolist() == expected[["a", "b"]].to_numpy().tolist()
    np.testing.assert_allclose(edges["gain"], expected["IG"], rtol=0, atol=1e-9)
    np.testing.assert_allclose(nodes.set_index("snp")["information"][expected["b"]], expected["I_b"], rtol=0, atol=1e-9)


def test_gains_match_java_mdr(reference_data):
    lines = (reference_data / "epistasis/expected/gametes_2way.java_entropy.txt").read_text().splitlines()
    rows = [line.split() for line in lines if line[1:2].isdigit()]
    alone = {row[0]: float(row[3]) for row in rows if len(row) == 4}
    table = pd.read_csv(reference_data / "epistasis/gametes_2way.tsv.gz", sep="\t")
    nodes, edges = entropy_tables(mdr_study(table[[*alone, "class"]]), joint="mdr")
    np.testing.assert_allclose(nodes["information"], list(alone.values()), rtol=0, atol=1e-6)
    np.testing.assert_allclose(edges["gain"], [float(row[5]) for row in rows if len(row) == 7], rtol=0, atol=1e-6)
