"""Files that a spreadsheet or damage changed, and names that must stay text."""

import csv

import numpy as np
import pandas as pd
import pytest
from hypothesis import given

import gpubio
from gpubio import DataWarning, InputError, coexpression
from gpubio.coexpression.reading.traits import join_traits, read_traits
from tests.hostile import damaged, refusals_under_a_cap, result_or_refusal
from tests.runtime.test_hostile_tables import TEXT_WORDS, write  # noqa: F401

EXPRESSION = b"gene,symbol,s1,s2,s3,s4\ng1,Actb,1.5,2.5,0.5,4\ng2,Il6,2,NA,1.25,3\ng3,Myc,7,6.5,8,5\ng4,Fos,1,0,2,9.5\n"
TRAITS = b"id,weight,sex,dose\ns1,30.5,F,1 g\ns2,28,M,2 g\ns3,NA,F,3 g\ns4,35.25,M,4 g\n"
NAMES = ["<script>alert(1)</script>", "=cmd|' /C calc'!A0", '"=1+1"', '"open', 'a "b"', "a\tb", "a b", "a\nb", "é&µ"]


def one_module(genes):
    random = np.random.default_rng(0)
    values = random.normal(size=20) + random.normal(0, 0.3, (len(genes), 20))
    return pd.DataFrame(values, genes, [f"s{at}" for at in range(20)])


@pytest.mark.parametrize(
    "date",
    ["2-Sep", "01. Mrz", "Sep-02", "1-mars", "1-déc", "3/1/2020", "01.03.2020", "2020-03-01 00:00:00", "43891"],
)
@pytest.mark.parametrize("spoilt", [b"g2", b"Il6"])
def test_dates_among_ids_or_symbols_get_a_warning(write, date, spoilt):  # noqa: F811
    [note] = coexpression.read_expression(write(EXPRESSION.replace(spoilt, date.encode()))).notes[1:]
    assert note.startswith("Warning: A spreadsheet seems to have turned gene")
    assert note.endswith(f"into dates: '{date}'.")


@pytest.mark.parametrize(
    "genes", [["SEPT2", "MARCH1", "Oct4", "DEC1"], ["43891", "44076", "38961", "Actb"], ["43891", "7157", *"abcde"]]
)
def test_real_names_and_entrez_ids_are_no_dates(genes):
    assert coexpression.read_expression(one_module(genes)).notes == ()


def test_dates_in_a_gene_list_get_a_warning(write):  # noqa: F811
    with pytest.warns(DataWarning) as caught:
        coexpression.build(one_module([*"abcde", "SEPT2"]), genes=write("a\nb\nc\nd\n2-Sep\n"), power=6, device="cpu")
    assert any("names of the gene list into dates: '2-Sep'" in str(warning.message) for warning in caught)


def test_plink_genotypes_are_no_expression(write):  # noqa: F811
    with pytest.raises(InputError, match="for gpubio epistasis"):
        coexpression.read_expression(write("FID IID PAT MAT SEX PHENOTYPE rs1_A\nf a 0 0 1 2 1\ng b 0 0 2 1 0\n"))


@given(damaged(EXPRESSION, [*TEXT_WORDS, b"Total", b"2-Sep"]))
def test_damaged_expression(write, data):  # noqa: F811
    if found := result_or_refusal(coexpression.read_expression, write(data)):
        assert found.values.shape == (len(set(found.genes)), len(set(found.samples)))


@given(damaged(TRAITS, [*TEXT_WORDS, b"s1", b"none"]))
def test_damaged_traits(write, data):  # noqa: F811
    expression = coexpression.read_expression(one_module(list("abcd")).iloc[:, 1:5])
    if found := result_or_refusal(lambda: join_traits(read_traits(write(data)), expression, expression.samples)):
        assert tuple(found.values.index) == expression.samples


class TestH5ad:
    @pytest.fixture
    def path(self, tmp_path):
        from scipy.sparse import csr_matrix

        pytest.importorskip("anndata").AnnData(csr_matrix(np.eye(4))).write_h5ad(tmp_path / "cells.h5ad")
        return tmp_path / "cells.h5ad"

    def test_other_files_under_its_name(self, path):
        for data, message in (
            (b"", "is empty"),
            (EXPRESSION, "end its name in .csv"),
            (path.read_bytes()[:999], "trunc"),
        ):
            path.write_bytes(data)
            with pytest.raises(InputError, match=message):
                coexpression.read_expression(path)

    def test_an_index_outside_the_matrix(self, path):
        with pytest.importorskip("h5py").File(path, "r+") as file:
            file["X/indices"][0] = 2**30
        with pytest.raises(InputError, match="not a readable"):
            coexpression.read_expression(path)

    def test_an_array_that_was_never_written(self, path):
        with pytest.importorskip("h5py").File(path, "r+") as file:
            file.create_dataset("uns/vast", (10**6, 10**6), "f8", chunks=True)
        with pytest.raises(InputError, match=r"its arrays would take 8,000\.0 GB"):
            coexpression.read_expression(path)

    @pytest.mark.slow
    def test_a_compressed_array_under_a_memory_cap(self, path):
        with pytest.importorskip("h5py").File(path, "r+") as file:
            file.create_dataset("uns/large", (10**4, 10**4), "f8", compression="gzip")
        setup = "import anndata, gpubio.coexpression"
        call = f"gpubio.coexpression.read_expression({str(path)!r})"
        assert "its arrays would take 800 MB" in refusals_under_a_cap(setup, {"": call}, megabytes=400)[""]


@pytest.mark.filterwarnings("ignore::gpubio.DataWarning")
def test_names_stay_text(tmp_path):
    frame = one_module(NAMES)
    frame.insert(0, "symbol", NAMES[::-1])
    traits = pd.DataFrame(dict.fromkeys(NAMES, np.arange(20.0)), frame.columns[1:])
    network = coexpression.build(frame, traits=traits.iloc[1:].rename({"s1": NAMES[0]}), power=6, device="cpu")
    assert "<script>" not in network._repr_html_()

    assert gpubio.load(network.save(tmp_path)).genes["gene"].tolist() == NAMES
    network.to_cytoscape(tmp_path)
    tables = {}
    for path in tmp_path.glob("*.tsv"):
        with path.open(encoding="utf-8", newline="") as file:
            tables[path.stem] = rows = list(csv.reader(file, delimiter="\t"))
        assert len(set(map(len, rows))) == 1
        assert not [cell for row in rows for cell in row if cell.startswith("=")]
    plain = [*NAMES[:5], "a b.1", "a b", "a b.2", NAMES[-1]]
    assert [row[0].removeprefix("'") for row in tables["cytoscape_nodes"][1:]] == plain

    network.to_graphml(tmp_path / "network.graphml")
    graph = pytest.importorskip("networkx").read_graphml(tmp_path / "network.graphml")
    assert (list(graph), graph.number_of_edges()) == (plain, 9 * 8 // 2)
