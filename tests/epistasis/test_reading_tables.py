import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from gpubio import InputError
from gpubio.epistasis.data.genotypes import ABSENT, Study
from gpubio.epistasis.options import ReadingOptions
from gpubio.epistasis.reading import levels
from gpubio.epistasis.reading.study import read_genotypes
from gpubio.runtime.compute.threads import Threads

CALLS = st.tuples(st.integers(4, 13), st.integers(1, 5)).flatmap(
    lambda shape: arrays(np.int8, shape, elements=st.integers(-1, 2))
)


def read(data, **options):
    with Threads(2, lambda _: None) as threads:
        return read_genotypes(threads, data, ReadingOptions(**options))


def codes(study):
    return study.codes(np.arange(len(study.snps))).view(np.int8)


def spelled(study, snp=0):
    return [None if code == ABSENT else study.levels(snp)[code] for code in study.codes([snp])[:, 0]]


def column(cells, **options):
    cells = cells.split() if isinstance(cells, str) else cells
    return read(pd.DataFrame({"x": cells, "class": np.arange(len(cells)) % 2}), **options)


@pytest.fixture
def write(tmp_path):
    def write_file(text, name="study.txt"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return write_file


@given(CALLS, st.sampled_from("\t,; "), st.sampled_from(["NA", "-9", ".", "?"]), st.sampled_from(["\n", "\r\n"]))
def test_mdr_text_round_trips(tmp_path, calls, separator, missing, newline):
    rows = [[f"rs{snp}" for snp in range(calls.shape[1])] + ["Class"]]
    rows += [[missing if call < 0 else str(call) for call in row] + [str(at % 2)] for at, row in enumerate(calls)]
    path = tmp_path / "study.txt.gz"
    path.write_bytes(gzip.compress("".join(separator.join(row) + newline for row in rows).encode("utf-8-sig")))
    study = read(path)
    assert codes(study).tolist() == calls.tolist()
    assert study.trait.tolist() == [at % 2 for at in range(len(calls))]
    assert list(study.snps) == rows[0][:-1]
    assert study.inputs["genotypes"]["name"] == "study.txt.gz"


@given(CALLS, st.sampled_from([np.int8, np.int64, np.float32, np.float64]), st.sampled_from("CF"), st.booleans())
def test_arrays_round_trip(calls, kind, order, status_is_last):
    status = np.arange(len(calls)) % 2
    values = np.array(np.column_stack([calls, status]) if status_is_last else calls, kind, order=order)
    if values.dtype.kind == "f":
        values[values < 0] = np.nan
    before = values.copy()
    study = read(values, status=None if status_is_last else status)
    assert codes(study).tolist() == calls.tolist()
    assert study.trait.tolist() == status.tolist()
    assert (study.snps[0], study.samples[-1], study.inputs) == ("snp_1", f"sample_{len(calls)}", {})
    np.testing.assert_array_equal(values, before)


@pytest.mark.parametrize("order", "CF")
def test_an_array_of_many_chunks(order):
    calls = np.random.default_rng(0).integers(-1, 3, (1001, 2500), np.int16).copy(order)
    assert (codes(read(calls, status=np.arange(1001) % 2)) == calls).all()


def test_array_columns_that_are_not_copies():
    study = read(np.array([[0, 10, 1], [1, 300, 2], [2, -1, 3], [0, 10, 4], [1, 20, -9]]), status=[0, 1, 0, 1, 0])
    assert spelled(study, 1) == ["10", "300", None, "10", "20"]
    assert spelled(study, 2) == ["1", "2", "3", "4", None]
    assert (list(study.wide), study.biallelic.tolist()) == ([2], [True, False, False])
    assert not study.packed[:, 2].any()
    assert study.notes[0].startswith("Warning: Values above 2 in 'snp_2', 'snp_3'")


def test_masked_and_text_arrays():
    masked = np.ma.array([[0], [1], [2]], mask=[[0], [1], [0]])
    assert spelled(read(masked, status=[0, 1, 1])) == ["0", None, "2"]
    assert spelled(read([["AA", "1"], ["GA", "0"], ["AA", "0"]])) == ["AA", "AG", "AA"]


@pytest.mark.parametrize(
    ("data", "status", "message"),
    [
        (np.array([[0, 1], [2, 0.37]]), [0, 1], r"array\[1, 1\] is 0.37.*dosages"),
        (np.array([[np.inf], [2]]), [0, 1], "is inf"),
        (np.zeros((3, 4)), [0, 1, 0, 1], "transpose"),
        (np.arange(100)[:, None], np.arange(100) % 2, "100 different values"),
        (np.array([[0, 0], [1, 1], [1, 2]]), None, "as a SNP does"),
        (np.zeros(4), None, "2-D array"),
        (np.zeros((0, 4)), None, "no genotypes"),
        (np.broadcast_to(np.int8(0), (10**6, 10**8)), [0, 1], "Keep fewer SNPs"),
    ],
)
def test_refused_arrays(data, status, message):
    with pytest.raises(InputError, match=message):
        read(data, status=status)


@pytest.mark.parametrize(
    ("cells", "levels", "expected"),
    [
        ("GG GG AG GA AA NN 00 -- GG", ("GG", "AG", "AA"), [0, 0, 1, 1, 2, -1, -1, -1, 0]),
        ("CT CT CC NA", ("CC", "CT", "TT"), [1, 1, 0, -1]),
        ("AA AA Aa aA aa", ("AA", "Aa", "aa"), [0, 0, 1, 1, 2]),
        ("ag AG GG gg", ("GG", "AG", "AA"), [1, 1, 0, 0]),
        ("A/A A|G 0/0 A/0", ("AA", "AG", "GG"), [0, 1, -1, -1]),
        ("0/0 0/0 0|1 1/1 ./. ./1", ("0/0", "0/1", "1/1"), [0, 0, 1, 2, -1, -1]),
        ("11 11 12 21 22 00", ("1/1", "1/2", "2/2"), [0, 0, 1, 1, 2, -1]),
        ("AA AA AB BB NC", ("AA", "AB", "BB"), [0, 0, 1, 2, -1]),
        ("AT/AT AT/AT A/AT A/A", ("AT/AT", "A/AT", "AA"), [0, 0, 1, 2]),
        ("1 1.0 2 2.00 -9", ("0", "1", "2"), [1, 1, 2, 2, -1]),
        ("0 1 2 -1", ("0", "1", "2"), [0, 1, 2, -1]),
        ("00 01 02 01", ("0", "1", "2"), [0, 1, 2, 1]),
    ],
)
def test_genotypes_count_one_allele(cells, levels, expected):
    study = column(cells)
    assert (tuple(study.levels(0)), codes(study)[:, 0].tolist(), study.biallelic[0]) == (levels, expected, True)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("none light heavy NA none", ["none", "light", "heavy", None, "none"]),
        ("Y N N ?", ["Y", "N", "N", None]),
        ("+ - - +", ["+", "-", "-", "+"]),
        ("AL LA NY AL", ["AL", "LA", "NY", "AL"]),
        ("male male Male female male.", ["male", "male", "male", "female", "male"]),
        ("A a A a", ["A", "a", "A", "a"]),
        ("-1 0 1 1", ["-1", "0", "1", "1"]),
        ("AA CA AC GG TT", ["AA", "AC", "AC", "GG", "TT"]),
        ("10 2 3 4.0 4", ["10", "2", "3", "4", "4"]),
    ],
)
def test_other_tokens_are_levels(cells, expected):
    study = column(cells)
    assert (spelled(study), study.biallelic[0]) == (expected, False)
    assert bool(study.wide) == (len(set(expected) - {None}) > 3)


@pytest.mark.parametrize(
    ("cells", "note"),
    [
        ("AG GA AA GG", "were merged in 'x'"),
        ("AG A0 AA GG", "1 call with only one allele"),
    ],
)
def test_what_was_assumed_is_noted(cells, note):
    assert note in " ".join(column(cells).notes)


@pytest.mark.parametrize(
    "cells", ["AA AG AA #DIV/0! GG AA", "AA AG AA 9 GG AA", "0 1 0 0.9 2 0", "0 1 0 3 2 0", "0 1 0 X 2 0"]
)
def test_a_value_among_genotypes_needs_the_users_word(cells):
    odd = cells.split()[3]
    with pytest.raises(InputError, match=f"row 4, column 'x': '{odd}' stands among genotypes.*other_calls"):
        column(cells)
    assert codes(column(cells, other_calls="missing"))[:, 0].tolist() == [0, 1, 0, -1, 2, 0]
    assert spelled(column(cells, other_calls="level")) == cells.split()


@pytest.mark.parametrize("kind", [np.array, pd.DataFrame])
def test_a_code_for_missing_holds_for_a_snp_that_lacks_a_genotype(kind):
    calls = kind([[0, 0], [1, 9], [2, 0], [9, 1], [0, 0], [0, 9]])
    status = [0, 1] * 3
    with pytest.raises(InputError, match=r"'9' stands among genotypes\. The like is in"):
        read(calls, status=status)
    study = read(calls, status=status, other_calls="missing")
    assert codes(study).tolist() == np.where(np.array(calls) == 9, -1, calls).tolist()
    assert (study.biallelic.all(), study.wide) == (True, {})


def test_an_array_of_minus_one_zero_and_one_needs_the_users_word():
    calls = np.random.default_rng(0).integers(-1, 2, (40, 10))
    status = [0, 1] * 20
    with pytest.raises(InputError, match="add 1 to it"):
        read(calls, status=status)
    assert (codes(read(calls, status=status, other_calls="missing")) == calls).all()
    assert (codes(read(calls, status=status, other_calls="level")) == calls + 1).all()


@pytest.mark.parametrize("kind", ["Int64", "Float64", "category", "string", object])
def test_pandas_types(kind):
    assert spelled(column(pd.Series([0, 1, None, 2], dtype="Int64").astype(kind))) == ["0", "1", None, "2"]


@pytest.mark.parametrize(
    ("text", "samples"),
    [
        ("id,a,class\n7,0,0\n9,1,1\n", ["7", "9"]),
        ("a,class,Sample ID\n0,0,x\n1,1,y\n", ["x", "y"]),
        ("who,a,class\nAnn,0,0\nBo,1,1\nCy,1,1\nDi,1,1\n", ["Ann", "Bo", "Cy", "Di"]),
        ("FID IID a class\nf 1 0 0\ng 1 1 1\n", ["f_1", "g_1"]),
        (",a,class\n0,0,0\n1,1,1\n", ["sample_1", "sample_2"]),
        ("FID,IID,PAT,MAT,SEX,PHENOTYPE,a\nf,x,0,0,1,1,0\nf,y,0,0,2,2,1\n", ["x", "y"]),
    ],
)
def test_id_columns_are_no_attributes(write, text, samples):
    study = read(write(text))
    assert (list(study.snps), list(study.samples), study.trait[:2].tolist()) == (["a"], samples, [0, 1])


def test_the_data_of_a_saved_analysis(write):
    saved = "@DatafileInformation\nInstances = 2\n\n@Datafile\na\tb\tclass\n0\t1\t1\n2\t1\t0\n@Results\nb\t0.5\n@End\n"
    assert codes(read(write(saved))).tolist() == [[0, 1], [2, 1]]
    with pytest.raises(InputError, match="line 8: 2 cells"):
        read(write(saved.replace("@Results", "1\t1\n@Results")))


def test_a_workbook(tmp_path):
    pd.DataFrame({"a": ["AG", "GG"], "class": [1, 0]}).to_excel(tmp_path / "study.xlsx", index=False)
    assert spelled(read(tmp_path / "study.xlsx")) == ["AG", "GG"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b,a,class\n0,1,2,0\n1,1,1,1\n", "columns 1 and 3 are both named 'a'"),
        ("a,b,class\n0,1,0\n1,1\n1,1,1\n", "line 3: 2 cells"),
        ("0,1,1,0\n1,1,0,1\n2,0,0,1\n", "Add a first line"),
        ("a,b\n0,0\n1,1\n1,2\n", "as a SNP does"),
        ("id,class\nx,0\ny,1\n", "no column left"),
        ("a,age,class\n" + "".join(f"1,{age},{age % 2}\n" for age in range(300)), "'age'.*ignore.*covariates"),
    ],
)
def test_refused_tables(write, text, message):
    with pytest.raises(InputError, match=message):
        read(write(text))


def test_ignore():
    frame = pd.DataFrame({"a": 0, "age": range(100), "b": 1, "class": [0, 1] * 50})
    assert list(read(frame, ignore=["age", "a"]).snps) == ["b"]
    assert list(read(np.eye(3), status=[0, 1, 1], ignore="snp_2").snps) == ["snp_1", "snp_3"]
    with pytest.raises(InputError, match="`ignore` names 'c'"):
        read(frame, ignore=["age", "c"])


def test_a_study_that_was_read_is_given_back():
    study = column("0 1")
    assert read(Study(study)) is study
    with pytest.raises(InputError, match="read already"):
        read(Study(study), status=[1, 0])


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize(
    ("other", "own", "expected"),
    [
        ([0, 1, 2, 0], [0, 0, -1, 0], ["0", "0", None, "0"]),
        ([-1, 0, 1, 0], [0, 0, -1, 0], ["0", "0", "-1", "0"]),
        ([-2, 0, 2, 0], [0, -2, -2, 0], ["0", "-2", "-2", "0"]),
    ],
)
def test_a_negative_number_beside_zeros_is_no_pair_of_alleles(other, own, expected, as_text):
    frame = pd.DataFrame({"other": other, "own": own})
    assert spelled(read(frame.astype(str) if as_text else frame, status=[0, 1, 0, 1]), 1) == expected


@given(st.integers(0, 10**6), st.sampled_from([3, 2**20]))
def test_columns_of_numbers_read_as_the_same_text_does(seed, cells_at_once):
    random = np.random.default_rng(seed)
    columns = {}
    for snp in range(6):
        dtype = random.choice(["int8", "uint16", "int64", "float32", "float64", "Int8", "Float64", "category"])
        values = [0, 1, 2, 3] + [-1, -1, -9] * (dtype != "uint16") + [None] * (dtype[0] not in "iu")
        drawn = random.choice(random.choice(np.array(values, object), 3), 8)
        columns[f"s{snp}"] = pd.Series(drawn.tolist(), dtype=dtype)
    frame = pd.DataFrame(columns)
    text = frame.astype(object).map(lambda cell: "" if pd.isna(cell) else f"{cell:g}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(levels, "CELLS_AT_ONCE", cells_at_once)
        ours, plain = (read(table, status=[0, 1] * 4) for table in (frame, text))
    assert np.array_equal(codes(ours), codes(plain))
    assert [ours.levels(snp) for snp in range(6)] == [plain.levels(snp) for snp in range(6)]
    assert (ours.notes, ours.biallelic.tolist()) == (plain.notes, plain.biallelic.tolist())
