"""Tables whose genes or samples are not what they were read as: transposed ones, and those with numeric annotation."""

import numpy as np
import pandas as pd
import pytest

from gpubio import InputError, coexpression
from gpubio.coexpression.examples.simulation import plant_modules, simulate_counts
from gpubio.coexpression.reading.odd_samples import refuse_odd_samples
from gpubio.coexpression.reading.orientation import oriented

pytestmark = pytest.mark.filterwarnings("ignore::gpubio.DataWarning")

SYMBOLS = ["Actb", "Cd4", "Slc2a1", "Zfp36", "Rpl13a", "Col1a1", "Lep", "Ucp1", "Adipoq", "Pparg"]


def build(data, **options):
    return coexpression.build(data, power=6, device="cpu", **options)


def named(values):
    frame = pd.DataFrame(values)
    return frame.add_prefix("f", axis=0).add_prefix("m", axis=1)


@pytest.fixture(scope="module")
def clean():
    values = plant_modules([40] * 3, 80, 30, (0.9, 0.7))[0] + np.random.default_rng(1).normal(8, 2, (200, 1))
    return named(values.round(3))


@pytest.fixture(scope="module")
def modules(clean):
    return build(clean).genes["module"].tolist()


class TestTransposed:
    @pytest.mark.parametrize("form", ["frame", "array", "file", "read"])
    def test_it_is_refused_unless_genes_in_says(self, clean, modules, tmp_path, form):
        clean.T.to_csv(path := tmp_path / "transposed.csv")
        data = {"frame": clean.T, "array": clean.T.to_numpy(), "file": path}.get(form)
        with pytest.raises(InputError, match=r"looks transposed. As read it has 30 genes .* 200 samples.*genes_in"):
            build(coexpression.read_expression(path) if data is None else data)
        if data is None:
            assert build(coexpression.read_expression(path), genes_in="rows").expression.shape == (30, 200)
        else:
            assert build(data, genes_in="columns").genes["module"].tolist() == modules
            assert build(data, genes_in="rows").expression.shape == (30, 200)

    @pytest.mark.parametrize(
        "name",
        ["ENSG{:011d}.4".format, "{}_s_at".format, lambda n: f"{SYMBOLS[n % 10]}|{n}"],
        ids=["Ensembl", "probes", "symbols"],
    )
    def test_gene_ids_settle_it_either_way(self, clean, modules, tmp_path, name):
        table = clean.set_axis([name(number) for number in range(len(clean))])
        table.T.to_csv(tmp_path / "transposed.csv")
        for data in (table.T, tmp_path / "transposed.csv"):
            network = build(data)
            assert network.genes["module"].tolist() == modules
            assert "Read with genes in columns" in network.run.notes[0]
        assert build(table.head(20)).expression.shape == build(table.head(20).T).expression.shape == (20, 30)

    @pytest.mark.parametrize("genes", [200, 20])
    def test_the_traits_settle_it_either_way(self, clean, genes):
        table = clean.head(genes)
        traits = clean.iloc[0].rename("weight")
        expected = build(table, traits=traits, genes_in="rows")
        for data in (table, table.T, coexpression.read_expression(table.T)):
            network = build(data, traits=traits)
            pd.testing.assert_frame_equal(network.genes, expected.genes)
            pd.testing.assert_frame_equal(network.module_trait, expected.module_trait)

    def test_traits_that_contradict_genes_in_are_refused(self, clean):
        with pytest.raises(InputError, match=r"those of what was read as the genes.*genes_in"):
            build(clean.T, genes_in="rows", traits=clean.iloc[0])

    def test_the_traits_do_not_transpose_a_table_of_which_a_gene_was_taken_for_annotation(self, clean):
        with pytest.raises(InputError, match="genes_in"):
            build(clean.rename(index={"f199": "GC"}).T, traits=clean.iloc[0])

    def test_sample_ids_in_the_rows_of_a_long_table(self, clean):
        with pytest.raises(InputError, match="looks transposed"):
            build(clean.set_axis([f"GSM{1000 + number}" for number in range(len(clean))]))

    def test_samples_named_after_genes_are_never_taken_for_genes(self):
        knockouts = named(np.ones((3000, 10))).set_axis(SYMBOLS, axis=1)
        with pytest.raises(InputError, match="genes_in"):
            oriented(coexpression.read_expression(knockouts), None)


class TestExpressionAsTraits:
    @pytest.mark.parametrize("genes", [200, 20])
    def test_the_table_itself_is_refused(self, clean, tmp_path, genes):
        table = clean.head(genes)
        table.to_csv(path := tmp_path / "table.csv")
        message = rf"looks like an expression table of {genes} genes \('f0', 'f1'.* x 30 samples, and not like traits"
        for traits in (path, table, pd.read_csv(path)):
            with pytest.raises(InputError, match=message):
                build(table, traits=traits, genes_in="rows")
        with pytest.raises(InputError, match="looks like an expression table"):
            build(table.T, traits=table.T)

    def test_a_transposed_or_another_expression_table_is_refused(self, clean):
        probes = clean.set_axis([f"{number}_at" for number in range(len(clean))])
        other_genes = clean.add_prefix("x", axis=0)
        other_samples = clean.set_axis([f"GSM{1000 + number}" for number in range(30)], axis=1)
        for traits in (clean.T, probes.T, other_genes, other_samples, coexpression.example().expression):
            with pytest.raises(InputError, match="looks like an expression table"):
                build(clean, traits=traits)

    def test_marker_genes_and_many_measurements_are_traits(self, clean):
        assert build(clean, traits=clean.head(10)).traits.shape == (30, 10)
        assert build(clean.head(20), traits=clean.head(20).T).traits.shape == (30, 20)
        assert build(clean, traits=clean.T.add_prefix("metabolite_")).traits.shape == (30, 200)

    def test_samples_named_after_genes_have_traits(self):
        knockouts = [f"{symbol}|{guide}" for symbol in SYMBOLS for guide in range(6)]
        random = np.random.default_rng(0)
        table = pd.DataFrame(random.random((100, 60)), [f"{number}_at" for number in range(100)], knockouts)
        traits = pd.DataFrame(random.random((60, 5)), knockouts, list("abcde"))
        for data in (table, table.T):
            assert build(data, traits=traits).traits.shape == (60, 5)


def annotations(genes):
    random = np.random.default_rng(2)
    return {
        "on the samples' scale": random.normal(8, 2, genes),
        "a share": random.random(genes),
        "large": random.lognormal(8, 1, genes),
        "a flag": random.integers(0, 2, genes) * 1.0,
        "constant": np.full(genes, 7.5),
    }


class TestAnnotation:
    @pytest.mark.parametrize("kind", annotations(1))
    @pytest.mark.parametrize("place", [0, 11, 30])
    def test_it_is_named_and_can_be_left_out_or_kept(self, clean, modules, kind, place):
        table = clean.copy()
        table.insert(place, "phyloP", annotations(len(table))[kind])
        with pytest.raises(InputError, match=r"'phyloP' does not follow the genes' means.*exclude_samples"):
            build(table)
        assert build(table, exclude_samples=["phyloP"]).genes["module"].tolist() == modules
        assert "phyloP" in build(table, keep_odd_samples=True).expression

    def test_first_sample_leaves_it_out_or_vouches_for_it(self, clean, modules):
        table = clean.assign(score=annotations(len(clean))["a share"])[["score", *clean]]
        assert build(coexpression.read_expression(table, first_sample="m0")).genes["module"].tolist() == modules
        assert "score" in build(coexpression.read_expression(table, first_sample="score")).expression

    def test_several_among_counts(self):
        counts = named(simulate_counts(plant_modules([40] * 3, 200, 20, (0.9, 0.7))[0]))
        extra = annotations(len(counts))
        with pytest.raises(InputError, match="each of 'bp', 'tau' does not follow"):
            build(counts.assign(bp=extra["large"].round(), tau=extra["a share"]))

    def test_in_centred_data_only_another_scale_shows(self, clean):
        centred = clean.sub(clean.mean(axis=1), axis=0)
        assert build(centred).expression.shape == clean.shape
        with pytest.raises(InputError, match="'bp' is on another scale"):
            build(centred.assign(bp=annotations(len(clean))["large"]))

    @pytest.mark.parametrize("spread_of_means", [0, 0.3, 0.6, 1, 3])
    def test_real_samples_are_never_refused(self, spread_of_means):
        random = np.random.default_rng(3)
        for seed in range(60):
            genes = random.choice([40, 100, 600])
            samples = random.choice([5, 15, 60, 300])
            values = plant_modules([genes // 4] * 3, genes // 4, samples, (0.95, 0.7), seed)[0]
            values += random.normal(0, spread_of_means, (len(values), 1))
            refuse_odd_samples(coexpression.read_expression(values))

    def test_a_shallow_library_is_a_sample(self):
        counts = simulate_counts(plant_modules([40] * 3, 400, 20, (0.9, 0.7))[0])
        counts[:, 3] = np.random.default_rng(0).binomial(counts[:, 3], 0.003)
        assert build(counts).expression.shape[1] == 20
