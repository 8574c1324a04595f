import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpubio import InputError
from gpubio.coexpression import read_expression
from gpubio.coexpression.reading.traits import join_traits, read_traits

SAMPLES = [f"F2_{number}" for number in range(1, 7)]
NUMBERED = list("123456")
WEIGHTS = [36.9, 48.5, 45.7, 50.3, 44.8, 39.2]
FRAME = pd.DataFrame({"weight": WEIGHTS}, index=pd.Index(SAMPLES, name="mouse"))
NA = np.nan


def join(data, samples=SAMPLES, analysed=None):
    expression = read_expression(pd.DataFrame(np.ones((4, len(samples))), index=list("abcd"), columns=samples))
    return join_traits(read_traits(data), expression, analysed or samples)


def assert_traits(joined, expected):
    np.testing.assert_equal(joined.values.to_dict("list"), expected)


@pytest.fixture
def write(tmp_path):
    def write_text(text):
        (tmp_path / "traits.csv").write_bytes(text.encode())
        return tmp_path / "traits.csv"

    return write_text


@pytest.fixture
def code(write):
    return lambda cells: join(write(pd.DataFrame({"id": SAMPLES, "x": cells}).to_csv(index=False)))


@given(st.permutations(range(6)))
def test_rows_are_joined_by_id_in_any_order(order):
    assert_traits(join(FRAME.iloc[order]), {"weight": WEIGHTS})


@pytest.mark.parametrize(
    "text",
    [
        FRAME.to_csv(),
        FRAME.to_csv(sep=";", decimal=","),
        FRAME.reset_index().to_csv(),
        FRAME.reset_index()[["weight", "mouse"]].to_csv(index=False),
        FRAME.to_csv(sep=" ", index_label=False),
        FRAME.T.to_csv(),
        FRAME.rename(index=lambda name: name.lower().replace("_", "-")).to_csv(),
        pd.concat([FRAME, FRAME[:1]]).to_csv(),
    ],
    ids=["plain", "semicolons", "row numbers", "ID last", "write.table", "transposed", "respelt IDs", "repeated row"],
)
def test_layouts(write, text):
    assert_traits(join(write(text)), {"weight": WEIGHTS})


def test_a_second_header_row_is_named(write):
    joined = join(write("Details,Values\n" + FRAME.to_csv()))
    assert_traits(joined, {"Values": WEIGHTS})
    assert "'weight' seems part of a second header row" in joined.notes[-1]


def test_pandas_objects():
    for data in (FRAME["weight"], FRAME.reset_index(), FRAME.convert_dtypes()):
        assert_traits(join(data), {"weight": WEIGHTS})


def test_a_workbook_with_numeric_ids(tmp_path):
    pytest.importorskip("openpyxl")
    pd.DataFrame({"id": range(6, 0, -1), "weight": WEIGHTS[::-1]}).to_excel(tmp_path / "traits.xlsx", index=False)
    assert_traits(join(tmp_path / "traits.xlsx", [f"X00{number}" for number in NUMBERED]), {"weight": WEIGHTS})


def test_the_observations_of_an_h5ad_file(tmp_path):
    anndata = pytest.importorskip("anndata")
    obs = FRAME.set_axis(pd.Index(SAMPLES, dtype=object))
    var = pd.DataFrame(index=pd.Index(["a"], dtype=object))
    anndata.AnnData(np.ones((6, 1)), obs=obs, var=var).write_h5ad(tmp_path / "cells.h5ad")
    assert_traits(join(tmp_path / "cells.h5ad"), {"weight": WEIGHTS})


def test_absent_extra_and_excluded_samples():
    joined = join(FRAME.rename(index={"F2_2": "other"}), analysed=SAMPLES[:3])
    assert_traits(joined, {"weight": [36.9, NA, 45.7]})
    assert joined.notes == [
        "Warning: DataFrame has no row for 1 sample: 'F2_2'.",
        "1 row of DataFrame matched no sample.",
    ]


@pytest.mark.parametrize("samples", [SAMPLES, NUMBERED])
def test_never_joined_by_position(samples):
    with pytest.raises(InputError, match="joined by ID, never by position"):
        join(pd.DataFrame({"weight": WEIGHTS}), samples)


def test_row_numbers_yield_to_a_column_of_ids():
    frame = pd.DataFrame({"id": [9, 5, 4, 3, 2, 1], "weight": WEIGHTS[::-1]}, index=range(1, 7))
    assert_traits(join(frame, NUMBERED), {"weight": [*WEIGHTS[:5], NA]})


def test_row_labels_that_are_exactly_the_samples_are_ids():
    assert_traits(join(pd.DataFrame({"weight": WEIGHTS[::-1]}, index=range(6, 0, -1)), NUMBERED), {"weight": WEIGHTS})


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pd.concat([FRAME, FRAME[:1] + 1]), "sample 'F2_1' already has a row with other values"),
        (FRAME.assign(partner=SAMPLES[::-1]), "both 'mouse' and 'partner' could be the sample IDs"),
        (WEIGHTS, "must be a path, DataFrame or Series"),
    ],
)
def test_doubtful_tables(data, message):
    with pytest.raises(InputError, match=message):
        join(data)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "2.5", "NA", "", "n/a", "1,234.5"], {"x": [1, 2.5, NA, NA, NA, 1234.5]}),
        (["None", *WEIGHTS[1:]], {"x": [NA, *WEIGHTS[1:]]}),
        (["none", "0", "10"] * 2, {"x": [NA, 0, 10] * 2}),
        (["F", "M", "m", "M", "", "F"], {"x=M": [0, 1, 1, 1, NA, 0]}),
        (["TRUE", "FALSE"] * 3, {"x": [1, 0] * 3}),
        (["a", "b", "none"] * 2, {"x=a": [1, 0, 0] * 2, "x=b": [0, 1, 0] * 2, "x=none": [0, 0, 1] * 2}),
        (["AA", "Aa", "aa"] * 2, {"x=AA": [1, 0, 0] * 2, "x=Aa": [0, 1, 0] * 2, "x=aa": [0, 0, 1] * 2}),
        (["+", "-"] * 3, {"x=-": [0, 1] * 3}),
        (["high fat", "high\xa0fat", "High fat.", "café", "cafe\u0301", "-"], {"x=high fat": [1, 1, 1, 0, 0, NA]}),
        ([f"{weight} g" for weight in WEIGHTS], {"x": WEIGHTS}),
        ([f"{weight}%" for weight in WEIGHTS], {"x": WEIGHTS}),
    ],
)
def test_coding(code, cells, expected):
    assert_traits(code(cells), expected)


@pytest.mark.parametrize(
    "cells",
    [
        ["2002-03-22", "2002-04-01"] * 3,
        ["22.03.2002"] * 6,
        list("uvwxyz"),
        [""] * 6,
        [f"{n} g" for n in range(5)] + ["1 kg"],
    ],
)
def test_dates_and_free_text_are_skipped_with_a_note(code, cells):
    joined = code(cells)
    assert joined.values.empty
    assert joined.notes == ["Not tested, being empty, dates, IDs or free text: 'x'."]


@pytest.mark.parametrize(
    ("cells", "note"),
    [
        (["male", "male", "Male", "female", "female", "female"], "read 'Male' as 'male'"),
        (["1"] * 6, "The same in every sample"),
    ],
)
def test_guesses_are_noted(code, cells, note):
    assert note in code(cells).notes[0]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("cell", ["<0.1", "#DIV/0!", "inf"])
def test_text_among_measurements_is_refused(code, cell):
    with pytest.raises(InputError, match=rf"line 7 \('F2_6'\), column 'x': '{cell}' is not a usable number"):
        code([*WEIGHTS[:5], cell])


def test_doubtful_thousands_do_not_point_to_an_option_that_traits_lack(code):
    with pytest.raises(InputError, match=r"without thousands separators\.$"):
        code(["1,234", "567"] * 3)


def test_none_among_doses_is_refused(code):
    with pytest.raises(InputError, match=r"line 2 .*'none' could mean zero or missing. Write 0 or NA"):
        code(["none", "5", "10"] * 2)


DAYS = [43891, 43905, 43950, 44012, 44100, 44230]


def from_a_workbook(folder, heading, cells, number_format="General"):
    book = pytest.importorskip("openpyxl").Workbook()
    for row in [("id", "weight", heading), *zip(SAMPLES, WEIGHTS, cells, strict=True)]:
        book.active.append(row)
    for cell in book.active["C"][1:]:
        if isinstance(number_format, str):
            cell.number_format = number_format
        else:
            cell.number_format = "0"
            cell._style.numFmtId = number_format
    book.save(folder / "traits.xlsx")
    return join(folder / "traits.xlsx")


@pytest.mark.parametrize(
    ("heading", "cells", "number_format"),
    [
        ("x", [day / 2 for day in DAYS], "dd/mm/yyyy"),
        ("x", [day // 2 for day in DAYS], 31),  # a built-in Japanese format
        ("Western_Diet", DAYS, "General"),
        ("SacDate", [day + 0.4 for day in DAYS], "0.00"),
        ("DOB", [14001, 22050, 30500, 18000, 35000, 26000], "General"),
        ("collected", [37000, *DAYS[1:]], "General"),
        ("x", ["2020-03-01", *DAYS[1:]], "General"),
        ("x", [20200301, 20200315, 20200429, 20200630, 20200926, 20210203], "General"),
    ],
)
def test_a_date_stored_as_a_number_is_no_trait(tmp_path, heading, cells, number_format):
    joined = from_a_workbook(tmp_path, heading, cells, number_format)
    assert_traits(joined, {"weight": WEIGHTS})
    assert joined.notes[-1] == f"Not tested, being empty, dates, IDs or free text: '{heading}'."


@pytest.mark.parametrize(
    ("heading", "cells"),
    [
        ("liver (mg)", DAYS),
        ("cell_count", DAYS),
        ("x", [21000, 43000, 52000, 38000, 47000, 44000]),
        ("x", [day + 0.25 for day in DAYS]),
        ("day", [1, 2, 3, 7, 14, 28]),
        ("candidate", [1500, 2200, 3100, 1800, 2500, 2900]),
        ("birth date", [1950, 1962, 1971, 1984, 1990, 2001]),
    ],
)
def test_measurements_of_a_like_size_stay_traits(tmp_path, heading, cells):
    assert_traits(from_a_workbook(tmp_path, heading, cells), {"weight": WEIGHTS, heading: cells})


def test_dates_stay_dates_when_the_sheet_is_saved_as_text(write):
    assert_traits(join(write(FRAME.assign(date=DAYS).to_csv())), {"weight": WEIGHTS})
