import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpubio import InputError
from tests.epistasis.test_reading_tables import codes, read

IDS = ["S1", "S2", "S3", "S4"]
CALLS = pd.DataFrame({"a": [0, 1, 2, 1], "b": [2, 2, 0, 1]}, index=IDS)


def with_status(status, **options):
    return read(np.zeros((len(status), 1), np.int8), status=status, **options)


def with_table(folder, text, role="status", data=CALLS, **options):
    (folder / "table.txt").write_text(text)
    return read(data, **{role: str(folder / "table.txt")}, **options)


@pytest.mark.parametrize(
    "status",
    [
        [1, 0, 0],
        [2, 1, 1],
        ["1.0", "0.0", "0"],
        [1, -1, -1],
        [True, False, False],
        ["Case", "control", "CONTROL"],
        ["affected", "unaffected", "not affected"],
        ["yes", "no", "N"],
        [2, 1, 1, 0, -9, None],
        [1, 0, 0, np.nan],
        ["case", "control", "control", "NA", pd.NA],
    ],
)
def test_cases_and_controls(status):
    study = with_status(status)
    assert (study.trait.tolist(), study.is_quantitative, len(study.samples)) == ([1, 0, 0], False, 3)
    assert ("with no status" in " ".join(study.notes)) == (len(status) > 3)


def test_quantitative_traits():
    study = with_status([0.5, 0, -9, 2.25, 7, 8, 9])
    assert (study.trait.tolist(), study.is_quantitative) == ([0.5, 0, 2.25, 7, 8, 9], True)
    assert with_status([-10, -9, -8, 0, 3, 5]).trait[1] == -9
    assert with_status([1, 2, 3, 4]).notes[0].startswith("Warning: status was read as a quantitative trait")


def test_two_classes_and_a_code_are_never_taken_for_a_measurement():
    for status in ([2, 1, 0, 1], [1, 2, 3, 1], [0, 1, 9, 1]):
        with pytest.raises(InputError, match=r"status_coding.*'quantitative'"):
            with_status(status)
        study = with_status(status, status_coding="quantitative")
        assert (study.trait.tolist(), study.is_quantitative, study.notes) == (status, True, ())
    assert with_status([2, 1, 0, 1], status_coding="plink").trait.tolist() == [1, 0, 0]
    with pytest.raises(InputError, match="value 3: '3' is none of PLINK's"):
        with_status([1, 2, 3, 1], status_coding="plink")


def test_a_status_table_must_say_which_column_it_is(tmp_path):
    text = "id,age,asthma\nS4,40,0\nS3,30,1\nS2,20,1\nS1,10,0\n"
    with pytest.raises(InputError, match=r"any of 'age', 'asthma'.*ignore"):
        with_table(tmp_path, text)
    assert with_table(tmp_path, text, ignore="age").trait.tolist() == [0, 1, 1, 0]


def test_one_person_in_two_rows_is_refused():
    frame = pd.DataFrame({"subject": ["x", "y", "x", "z"], "a": [0, 1, 0, 2], "status": [0, 1, 0, 1]})
    with pytest.raises(InputError, match=r"several samples with the ID 'x'.*ignore"):
        read(frame)
    assert list(read(frame, ignore="subject").samples) == [f"sample_{at}" for at in range(1, 5)]


@pytest.mark.parametrize(
    ("status", "message"),
    [
        ([1, 1, -9], "Both cases and controls"),
        (["case", "yes"], "only cases"),
        (["tumour", "stroma"], "value 1: 'tumour'"),
        ([1, 0, "l", 1], "value 3: 'l' is not a number"),
        ([np.nan, np.nan], "missing for every sample"),
        ([1, np.inf], "not a usable number"),
    ],
)
def test_refused_status(status, message):
    with pytest.raises(InputError, match=message):
        with_status(status)


def test_which_column_is_the_status():
    frame = pd.DataFrame({"CaseControl": [1, 0, 0, 1], "sex": [1, 1, 2, 2], "a": [0, 1, 2, 1]})
    study = read(frame)
    assert (study.trait.tolist(), study.snps) == ([1, 0, 0, 1], ["sex", "a"])
    assert "not the last" in study.notes[0]
    with pytest.raises(InputError, match="could be 'CaseControl', or the last column, 'sex'"):
        read(frame[["CaseControl", "a", "sex"]])
    for status in ("sex", "SEX", frame["sex"]):
        study = read(frame, status=status)
        assert (study.trait.tolist(), study.snps) == ([0, 0, 1, 1], ["a"])
    with pytest.raises(InputError, match="'sx', which is neither a file nor a column"):
        read(frame, status="sx")


@pytest.mark.parametrize(
    "text",
    [
        "IID,status\nS4,0\nS3,1\nS2,1\nS1,0\n",
        "S4 1\nS3 2\nS2 2\nS1 1\n",
        "S4,control\nS3,case\nS2,case\nS1,control\n",
        "F S4 1\nF S3 2\nG S2 2\nG S1 1\n",
        "#FID\tIID\tSEX\tPHENO1\nF\tS4\t1\t1\nF\tS3\t1\t2\nG\tS2\t2\t2\nG\tS1\t2\t1\n",
        "F S4\t1\nF\tS3\t2\nG S2\t2\nG S1\t1\n",
        "#IID\tasthma\nS4\tno\nS3\tyes\nS2\tyes\nS1\tno\n",
        "asthma;who\n0;s4\n1;s3\n1;s2\n0;s1\n",
        ",who,asthma\n0,S4,0\n1,S3,1\n2,S2,1\n3,S1,0\n",
        "id,status\nS4,0\nS4,0\nS3,1\nS2,1\nS1,0\nS9,1\nTotal,3\n",
    ],
)
def test_status_tables_are_joined_by_id(tmp_path, text):
    study = with_table(tmp_path, text)
    assert (study.trait.tolist(), list(study.samples)) == ([0, 1, 1, 0], IDS)
    assert study.inputs["status"]["name"] == "table.txt"


@given(st.permutations(range(4)), st.sampled_from(["series", "index", "column", "mapping"]))
def test_the_order_of_a_status_table_does_not_matter(order, form):
    status = pd.Series([0, 1, 1, 0], IDS).iloc[list(order)]
    forms = {"index": status.to_frame("y"), "column": status.reset_index(), "mapping": status.to_dict()}
    assert read(CALLS, status=forms.get(form, status)).trait.tolist() == [0, 1, 1, 0]


def test_numbered_samples_are_not_joined_by_position(tmp_path):
    numbered = CALLS.set_axis(pd.Index([1, 2, 3, 4], name="id"))
    assert with_table(tmp_path, "1 4 1\n2 3 1\n3 2 2\n4 1 2\n", data=numbered).trait.tolist() == [1, 1, 0, 0]
    text = ",who,y\n1,4,0\n2,3,0\n3,2,1\n4,1,1\n"
    assert with_table(tmp_path, text, data=numbered).trait.tolist() == [1, 1, 0, 0]
    assert read(numbered, status=pd.Series([0, 0, 1, 1], [4, 3, 2, 1])).trait.tolist() == [1, 1, 0, 0]


def test_a_series_follows_the_index_of_a_frame_and_the_rows_of_an_array():
    status = pd.Series([0, 0, 1, 1], [3, 2, 1, 0])
    assert read(CALLS.reset_index(drop=True), status=status).trait.tolist() == [1, 1, 0, 0]
    assert read(CALLS.to_numpy(), status=status).trait.tolist() == [0, 0, 1, 1]
    assert read(CALLS, status=status.reset_index(drop=True)).trait.tolist() == [0, 0, 1, 1]


def test_ids_that_fail_to_join_are_reported(tmp_path):
    study = with_table(tmp_path, "id,status\nS4,0\nS3,1\nT2,1\nS1,1\n")
    assert (list(study.samples), codes(study).tolist()) == (["S1", "S3", "S4"], [[0, 2], [2, 0], [1, 1]])
    assert "Warning: table.txt has no row for 1 sample: 'S2'." in study.notes
    assert "1 row of table.txt matched no sample: 'T2'." in study.notes


@pytest.mark.parametrize(
    ("text", "data", "message"),
    [
        ("id,status\nA,0\nB,1\n", CALLS, "No column of table.txt holds the sample IDs.*'S1'.*'A'"),
        ("id,status\nS1,0\nS2,1\nS1,1\n", CALLS, "line 4.*'S1' already has a row"),
        ("id,status\nS1,0\nS2,1\n", CALLS.to_numpy(), "array has no IDs"),
        ("IID,status\nS1,0\nS2,1\nX,2\n", CALLS, "is a control"),
        ("id,status\nS1,0\nS2,1\nX,2\n", CALLS, "holds 0, 1 and 2"),
    ],
)
def test_refused_status_tables(tmp_path, text, data, message):
    with pytest.raises(InputError, match=message):
        with_table(tmp_path, text, data=data)


def test_covariates_among_the_genotypes():
    frame = CALLS.assign(age=[30.5, np.nan, 41, 52], centre=["Oslo", "Bern", "Rome", "Turku"], status=[0, 1, 1, 0])
    study = read(frame, covariates=["age", "centre"])
    assert (study.snps, study.samples) == (["a", "b"], ["S1", "S3", "S4"])
    assert study.covariates.to_dict("list") == {
        "age": [30.5, 41, 52],
        "centre=Rome": [0, 1, 0],
        "centre=Turku": [0, 0, 1],
    }
    assert "Dropped 1 sample with no 'age': 'S2'." in study.notes[-1]
    assert read(frame, covariates=frame[["age", "centre"]]).snps == ["a", "b"]


def test_covariates_in_the_status_table(tmp_path):
    text = "id,age,asthma\nS4,40,0\nS3,30,1\nS2,20,1\nS1,10,0\n"
    study = with_table(tmp_path, text, covariates="age")
    assert (study.trait.tolist(), study.covariates["age"].tolist()) == ([0, 1, 1, 0], [10, 20, 30, 40])


def test_a_table_of_covariates(tmp_path):
    text = "IID;bmi;sex;site;note;status\nS4;20,5;m;1;x;0\nS3;21;f;1;y;1\nS2;22;F;1;z;1\nS1;23;m;1;w;0\n"
    study = with_table(tmp_path, text, "covariates", status=[0, 1, 1, 0], ignore=["note"])
    assert study.covariates.to_dict("list") == {"bmi": [23, 22, 21, 20.5], "sex=m": [1, 0, 0, 1]}
    assert set(study.covariates.dtypes) == {np.dtype(np.float64)}


def test_covariates_in_row_order():
    values = np.array([[1, 5], [2, 6], [3, 7], [4, 9]])
    for covariates in (values, values.tolist(), pd.DataFrame(values)):
        study = read(CALLS.to_numpy(), status=[0, 1, 1, 0], covariates=covariates)
        assert study.covariates.to_numpy().tolist() == values.tolist()


@pytest.mark.parametrize(
    ("covariates", "message"),
    [
        (["weight"], "'weight', which is neither a file nor a column"),
        (["status"], "cannot also be a covariate"),
        ([1, 2, 3], "3 rows, but DataFrame has 4 samples"),
        ([1.5, 2, "3 kg", 4], "value 3: '3 kg' is not a number"),
        ([1, np.nan, np.nan, 2], "is a control"),
    ],
)
def test_refused_covariates(covariates, message):
    with pytest.raises(InputError, match=message):
        read(CALLS.assign(status=[0, 1, 1, 0]), status="status", covariates=covariates)


def test_the_first_row_of_a_table_without_a_header_may_be_repeated(tmp_path):
    assert with_table(tmp_path, "S1 1\nS2 0\nS3 0\nS4 1\nS1 1\n").trait.tolist() == [1, 0, 0, 1]


def test_a_table_of_expression_values_is_not_taken_for_covariates_in_silence():
    status = np.arange(200) % 2
    values = np.random.default_rng(0).normal(size=(200, 200))
    assert not any("too many" in note for note in with_status(status, covariates=values[:, :50]).notes)
    assert "51 covariates are too many for 200 samples" in with_status(status, covariates=values[:, :51]).notes[-1]
    with pytest.raises(InputError, match="look like a table of expression values"):
        with_status(status, covariates=values)
