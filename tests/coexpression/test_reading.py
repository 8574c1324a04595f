import hashlib

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from gpubio import InputError
from gpubio.coexpression import build, read_expression

GENES = ("1552612_at", "007", "1e5", "Actb")
SAMPLES = ("F2_1", "F2_2", "F2_3")
VALUES = np.array([[1.5, -2.25, 3.5], [0.5, np.nan, 1.25], [-1.5, 2.5, 0.75], [4.5, 0.25, -3.5]])
FRAME = pd.DataFrame(VALUES, index=pd.Index(GENES, name="gene"), columns=SAMPLES)
CSV = FRAME.to_csv(na_rep="NA", lineterminator="\n")
ANNOTATED = pd.DataFrame(
    {
        "gene_symbol": ["A", "B", None, "D"],
        "LocusLinkID": [69339, 77871, 52392, 66771],
        "cytogeneticLoc": 0,
        "CHROMOSOME": ["1", "2", "X", "7"],
        "StartPosition": [5e7, 6e7, 7e7, 8e7],
    },
    index=FRAME.index,
).join(FRAME)

R_TABLE = (
    '"F2_1" "F2_2" "F2_3"\n"1552612_at" 1.5 -2.25 3.5\n"007" 0.5 NA 1.25\n"1e5" -1.5 2.5 0.75\n"Actb" 4.5 0.25 -3.5\n'
)
FILES = {
    "csv": CSV,
    "write.table": R_TABLE,
    "write.table with decimal commas": R_TABLE.replace(".", ","),
    "write.csv": '"",' + R_TABLE.replace(" ", ","),
    "write.csv2": '"";' + R_TABLE.replace(" ", ";").replace(".", ","),
    "row numbers first": FRAME.reset_index().to_csv(),
    "row numbers with gaps": FRAME.reset_index(names="spot").set_axis([9, 2, 40, 5]).to_csv(),
    "IDs last": FRAME.assign(spot=GENES).to_csv(index=False),
    "IDs in the middle": FRAME.reset_index()[[SAMPLES[0], "gene", *SAMPLES[1:]]].to_csv(index=False),
    "IDs last, after row numbers": FRAME.assign(spot=GENES).reset_index(drop=True).to_csv(),
    "IDs after annotation": FRAME.reset_index().assign(Length=900)[["Length", "gene", *SAMPLES]].to_csv(index=False),
    "IDs last, before symbols": FRAME.assign(probe=GENES, symbol=list("ABCD")).to_csv(index=False),
    "annotation": ANNOTATED.to_csv(),
    "GCT": "#1.2\n4\t3\n" + FRAME.assign(Description="na")[["Description", *SAMPLES]].to_csv(sep="\t"),
    "summary columns": FRAME.assign(Mean=FRAME.mean(axis=1), padj=0.05).to_csv(),
    "total row": CSV + "Total,5,0.5,2\n",
    "summary counts": CSV + "__no_feature,500,600,700\nN_unmapped,5,6,7\n",
    "summary counts of early HTSeq and after R": CSV + "no_feature,500,600,700\nX__ambiguous,5,6,7\n",
    "row of dashes": CSV.replace("F2_3\n", "F2_3\n,-,-,-\n"),
}
FRAMES = {
    "indexed": FRAME,
    "straight from read_csv": FRAME.reset_index(),
    "filtered after read_csv": FRAME.reset_index().set_axis([9, 2, 40, 5]),
    "IDs last": FRAME.assign(gene=GENES).reset_index(drop=True),
    "nullable": FRAME.convert_dtypes(),
    "objects": FRAME.astype(object),
    "annotated": ANNOTATED,
    "numeric annotation only": FRAME.assign(Length=[900.0, 800.0, 700.0, 600.0]),
    "symbols in the index": ANNOTATED.set_index("gene_symbol", append=True),
}


@pytest.fixture
def write(tmp_path):
    def write_text(text, name="expression.csv"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return write_text


def assert_is_the_table(expression):
    assert (expression.genes, expression.samples) == (GENES, SAMPLES)
    np.testing.assert_array_equal(expression.values, VALUES)


@pytest.mark.parametrize("form", FILES)
def test_files(write, form):
    assert_is_the_table(read_expression(write(FILES[form])))


@pytest.mark.parametrize("form", FRAMES)
def test_data_frames(form):
    assert_is_the_table(read_expression(FRAMES[form]))


def test_what_is_left_out_is_said(write):
    expression = read_expression(write(ANNOTATED.to_csv() + "Total,,,,,,5,0.5,2\n"))
    assert expression.alt_names == ("A", "B", "", "D")
    assert all(f"'{name}'" in " ".join(expression.notes) for name in (*ANNOTATED.columns[:5], "Total"))


def test_numeric_ids(write):
    frame = FRAME.set_axis([7157, 1956, 672, 675])
    with_symbols = frame.assign(symbol=list("ABCD"))[["symbol", *SAMPLES]]
    in_column = frame.reset_index(names="gene")
    for data in (frame, frame.set_axis(frame.index.astype(float)), in_column, write(with_symbols.to_csv())):
        expression = read_expression(data)
        assert (expression.genes, expression.samples) == (("7157", "1956", "672", "675"), SAMPLES)


def test_genes_in_columns(write):
    assert_is_the_table(read_expression(write(FRAME.T.to_csv()), genes_in="columns"))
    assert_is_the_table(read_expression(FRAME.T, genes_in="columns"))
    assert read_expression(FRAME.T).genes == SAMPLES


def test_a_gene_called_gc_is_no_annotation(write):
    path = write(FRAME.rename(index={"007": "GC"}).T.to_csv())
    assert read_expression(path, genes_in="columns").genes[1] == "GC"


def test_a_table_already_read_cannot_be_transposed():
    with pytest.raises(InputError, match="to read_expression instead"):
        build(read_expression(FRAME.T), genes_in="columns")


def test_first_sample_settles_annotation_that_looks_like_values(write):
    path = write(FRAME.assign(score=[0.5, 1.5, 2.5, 3.5])[["score", *SAMPLES]].to_csv())
    assert read_expression(path).samples == ("score", *SAMPLES)
    assert_is_the_table(read_expression(path, first_sample="F2_1"))
    with pytest.raises(InputError, match="no column 'F2'; it has 'score', 'F2_1'"):
        read_expression(path, first_sample="F2")


def test_time_points_are_sample_names(write):
    expression = read_expression(write(CSV.replace("F2_1,F2_2,F2_3", "0,0.5,1.5")))
    assert (expression.samples, expression.notes) == (("0", "0.5", "1.5"), ())


def test_a_header_that_may_be_a_gene_is_refused_unless_vouched_for(write):
    path = write("Actb,10,25,3\nIl6,2,3,4\n")
    with pytest.raises(InputError, match=r"seems to have no header: its first row, 'Actb'.*first_sample"):
        read_expression(path)
    assert read_expression(path, first_sample="10").samples == ("10", "25", "3")
    assert read_expression(write("Hugo_Symbol,10,25,3\nIl6,2,3,4\n")).samples == ("10", "25", "3")


def test_counts_before_the_ids_are_a_sample(write):
    expression = read_expression(write("liver,heart,symbol\n10,20,Actb\n30,40,Il6\n"))
    assert (expression.genes, expression.samples) == (("Actb", "Il6"), ("liver", "heart"))


def test_summary_counts_are_left_out_where_genes_are_in_columns():
    assert_is_the_table(read_expression(FRAME.T.assign(__no_feature=500.0, N_unmapped=9.0), genes_in="columns"))


def test_repeated_absent_and_mangled_ids(write):
    expression = read_expression(write("gene,s1,s2\na,1,2\na,3,4\na.1,5,6\n,7,8\n1-Mar,9,0\n"))
    assert expression.genes == ("a", "a.2", "a.1", "gene_4", "1-Mar")
    assert all(part in " ".join(expression.notes) for part in ("had no ID", "Repeated gene IDs", "into dates: '1-Mar'"))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CSV.replace("0.75", "#DIV/0!"), r"line 4 \('1e5'\), column 'F2_3': '#DIV/0!' is not a number"),
        ("gene,s1,s2,s3\na,1.5,2.5,<1\nb,1.5,2.5,<1\nc,1.5,2.5,3.5\n", "column 's3': '<1' is not a number"),
        (CSV.replace("0.75", "-Inf"), "gene '1e5' is -inf in sample 'F2_3'. If that is the logarithm of 0"),
        (CSV.partition("\n")[2], "has no header"),
        ("ENSG01,10,20,30\nENSG02,1,2,3\n", "has no header"),
        (FRAME.to_csv(index=False), "the first column, 'F2_1', holds values"),
        ("s1,s2,this,that\n10,20,a,c\n30,40,b,d\n", "the first column, 's1', holds values"),
        (FRAME.assign(x=GENES).to_csv(index=False).replace("4.5", "#REF!") + "1,2,3,Il6\n", "'#REF!' is not a number"),
        ("N_unmapped,10,20,30\nActb,1,2,3\n", "has no header"),
        (CSV.replace("F2_3\n", "F2_3\ngroup,fat,fat,chow\n"), "'fat' seems part of a second header row"),
        ("gene,liver,flag,heart,lung\na,1.5,x,2.5,3.5\nb,2.5,y,1.5,0.5\n", "'flag' is not a sample"),
        ("gene,about\na,x\nb,y\n", "no columns of numbers"),
    ],
)
def test_doubtful_files_are_refused_with_the_cause(write, text, message):
    with pytest.raises(InputError, match=message):
        read_expression(write(text))


@pytest.mark.parametrize(
    "data", [VALUES, VALUES.astype(np.float32), VALUES.tolist(), np.ma.masked_invalid(VALUES), sparse.csr_array(VALUES)]
)
def test_arrays(data):
    expression = read_expression(data)
    assert (expression.genes[0], expression.samples[-1]) == ("gene_1", "sample_3")
    np.testing.assert_array_equal(expression.values, VALUES)


def test_values_are_a_read_only_copy():
    values = VALUES.copy()
    expression = read_expression(values)
    values[0, 0] = 99
    assert expression.values[0, 0] == 1.5
    assert not expression.values.flags.writeable


@pytest.mark.parametrize("data", [None, np.ones(3), [[1, 2], [3]], [["a"]], pd.DataFrame(), np.ones((0, 3))])
def test_other_objects_are_refused(data):
    with pytest.raises(InputError, match=r"must be a path|holds no expression values"):
        read_expression(data)


def test_a_workbook_with_a_cover_sheet_and_a_title(tmp_path):
    pytest.importorskip("openpyxl")
    with pd.ExcelWriter(tmp_path / "book.xlsx", engine="openpyxl") as book:
        pd.DataFrame({"About": ["See the next sheet"]}).to_excel(book, sheet_name="Cover", index=False)
        FRAME.to_excel(book, sheet_name="Liver", startrow=2, startcol=1)
        book.sheets["Liver"]["A1"] = "Table S1"
        (FRAME + 1).to_excel(book, sheet_name="Brain")
    assert_is_the_table(read_expression(tmp_path / "book.xlsx"))
    assert read_expression(tmp_path / "book.xlsx", sheet="Brain").values[0, 0] == 2.5


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_matrix])
def test_anndata(tmp_path, layout):
    anndata = pytest.importorskip("anndata")
    obs = pd.DataFrame(index=pd.Index(SAMPLES, dtype=object))
    var = pd.DataFrame({"gene_symbol": list("ABCD")}, index=pd.Index(GENES, dtype=object), dtype=object)
    data = anndata.AnnData(layout(VALUES.T), obs=obs, var=var)
    data.raw = data.copy()
    data.write_h5ad(tmp_path / "cells.h5ad")
    backed = anndata.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    for source in (data, tmp_path / "cells.h5ad", data.raw, data[:, :2].raw, backed, backed.raw):
        assert_is_the_table(read_expression(source))
        assert read_expression(source).alt_names == tuple("ABCD")


def test_a_damaged_h5ad_file(write):
    pytest.importorskip("anndata")
    with pytest.raises(InputError, match=r"not a readable \.h5ad"):
        read_expression(write(CSV, "cells.h5ad"))


def test_a_gene_list_is_split_by_the_ids_of_the_table(table, write):
    table.index = [f"{gene}|{number}" for number, gene in enumerate(table.index)]
    wanted = list(table.index[:300])
    path = write("\n".join(wanted[:30]) + "\n" + " ".join(wanted[30:]), "genes.txt")
    assert list(build(table, genes=path, power=6, device="cpu").kme.index) == wanted


def test_the_run_records_how_the_table_was_read(table, write):
    path = write(table.T.to_csv())
    expression = read_expression(path, genes_in="columns", first_sample="g1", decimal=".")
    run = build(expression, power=6, device="cpu").run
    sha256 = hashlib.sha256(path.read_bytes()).hexdigest()
    assert run.inputs["expression"] == {"name": path.name, "sha256": sha256, "first_sample": "g1", "decimal": "."}
    assert run.parameters["genes_in"] == "columns"
    assert run.seconds["read"] >= expression._seconds > 0
