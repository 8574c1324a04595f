"""Every path box and upload of every app, with the paths, files and names that users bring."""

import gzip
import io
import re
import zipfile

import ipywidgets
import numpy as np
import pandas as pd
import pytest
from pyhmmer.easel import SequenceFile

import gpubio_widgets
from gpubio import epistasis, hmmsearch
from gpubio_widgets.shell import unquoted
from gpubio_widgets.shell.summaries import CONTROLS_CHANGED
from gpubio_widgets.shell.tabs import widgets_in
from tests.coexpression.conftest import make_table, make_traits
from tests.widgets.cases import ANALYSES
from tests.widgets.driving import User, on_a_loop

pytestmark = pytest.mark.filterwarnings("ignore::gpubio.DataWarning")

FOLDER = "Zoë's données 2"
PLAIN = [f"name{number}" for number in range(4)]
ODD = ["<script>f()</script>", "=cmd|'/c'!A1", "$$x^2$$", 'say"it\'s"']
LISTS_OF_NAMES = ("Gene list", "Only SNPs")  # any text is one, so the message quotes the names that it misses
FILE_NAME = '<script>$$a$$ "it\'s"\té'


def coexpression_files(names):
    table = make_table().head(120)
    traits = make_traits(table).rename(columns={"weight": names[0], "diet": names[2]}).replace({"fat": names[3]})
    # With its number, each gene keeps a name of its own, and every module has odd ones.
    table.index = [f"{names[row % 4]}{row}" for row in range(len(table))]
    table.columns = traits.index = [*names, *table.columns[4:]]
    return {"Expression": table.to_csv(), "Traits": traits.to_csv(), "Gene list": "\n".join(table.index[:100])}


def epistasis_files(names):
    study = epistasis.simulate(snps=4, cases=100, controls=100, heritability=0.3).set_axis([*names, "status"], axis=1)
    study.index = pd.Index([f"person{row}" for row in range(len(study))], name="id")
    ages = pd.DataFrame({names[0] + "age": np.arange(len(study)) % 7 + 0.5}, study.index)
    return {
        "Genotypes": study.to_csv(),
        "Status": study[["status"]].to_csv(),
        "Covariates": ages.to_csv(),
        "Only SNPs": "\n".join(names),
    }


def pbn_files(names):
    a, b, c = (f'"{name}"' for name in names[:3])
    return {"Model": f"{a}, !{b}\n{b}, {c}\n{c}, {a}\n"}


def cell_files(names):
    a, b, c = names[0], names[2], names[3]
    reagents = "".join(f"{name}, 1, 50, 0\n" for name in (a, b, c))
    return {"Model": f"Regions\n0 0 0 0 1 1 1\nReagents\n{reagents}Reactions\n{a} = {b}, 1\n"}


def hmmsearch_files(names):
    profiles, proteome = hmmsearch.example()
    first = gzip.decompress(profiles.read_bytes()).decode().partition("//\n")[0] + "//\n"
    with SequenceFile(proteome) as file:
        residues = next(each.sequence for each in file if each.name.endswith("3686_916"))
    return {
        "Profiles": re.sub(r"(?m)^(NAME|DESC) .*", rf"\1  {names[0]}{names[2]}", first),
        "Targets": "".join(f">{name} {name}\t{name}\n{residues}\n" for name in names),
    }


def align_files(names):
    bases = "".join(np.random.default_rng(0).choice(list("ACGT"), 3000))
    other_strand = bases[::-1].translate(str.maketrans("ACGT", "TGCA"))
    return {
        "Reference": f">{names[2]}\n{bases}\n",
        "Reads": "".join(f">{name}\n{bases[1000:1100]}\n" for name in names),
        "Mates": "".join(f">{name}\n{other_strand[1700:1800]}\n" for name in names),
    }


# For each analysis: its app, the text for each of its boxes, and options that suit those.
APPS = {
    "coexpression": ("CoexpressionApp", coexpression_files, {"power": 6, "min_module_size": 10}),
    "epistasis": ("EpistasisApp", epistasis_files, {"max_order": 2, "permutations": 0}),
    "pbn": ("PbnApp", pbn_files, {"perturbation": 0.05, "precision": 0.03}),
    "cell": ("CellApp", cell_files, {}),
    "hmmsearch": ("HmmsearchApp", hmmsearch_files, {}),
    "align": ("AlignApp", align_files, {}),
}
# A setting that describes those files, and what it must go back to when the box after it gets other data.
OF_ONE_DATA_SET = {
    "coexpression": ("Leave out", "name1", "", "Expression"),
    "epistasis": ("Force a model", "name1", "", "Genotypes"),
    "pbn": ("Clamped", "name1=1", "", "Model"),
    "cell": ("Time step (s)", "0.01", "", "Model"),
    "hmmsearch": ("Database size Z", "1000", "", "Targets"),
    "align": ("Qualities", "Phred+33", "judge by the reads", "Reads"),
}


@pytest.fixture
def home(tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    (tmp_path / FOLDER).mkdir()
    return tmp_path


async def opened(name):
    app, _, options = APPS[name]
    user = User(getattr(gpubio_widgets, app)(device="cpu", **options))
    await user.settle(wait=False)
    return user


def files_for(name, names):
    return APPS[name][1](names)


async def upload_all(user, files, file_name="my "):
    """The app may refuse a file until those that go with it are there too."""
    for label, text in files.items():
        await user.upload(label, {f"{file_name}{label}.txt": text.encode()}, wait=False)
    await user.settle()


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        (' "C:\\my data\\a.csv" \t', "C:\\my data\\a.csv"),
        ("'a b.csv'", "a b.csv"),
        ("“a b.csv”", "a b.csv"),
        ("reads 5'", "reads 5'"),
        ('"age, years", "sex"', '"age, years", "sex"'),
    ],
)
def test_only_quotes_around_the_whole_are_dropped(typed, meant):
    assert unquoted(typed) == meant


@pytest.mark.parametrize("name", APPS)
@on_a_loop
async def test_each_box_refuses_a_bad_file_at_once_and_takes_a_good_one_however_its_path_is_typed(name, home):
    user = await opened(name)
    files = files_for(name, PLAIN)
    paths = {label: home / FOLDER / f"my {label} é.txt" for label in files}
    for label, text in files.items():
        paths[label].write_text(text, "utf-8")
        await user.set(label, f' "{paths[label]}"  ', wait=False)
    first = await user.app.run()
    await ANALYSES[name].assert_the_code_reproduces(user)

    (home / "empty.txt").touch()
    foreign = hmmsearch_files(PLAIN)["Profiles"] if name != "hmmsearch" else coexpression_files(PLAIN)["Expression"]
    (home / "foreign.txt").write_text(foreign)
    for label in files:
        for bad in ("absent.txt", FOLDER, "empty.txt", "foreign.txt"):
            refusal = await user.set(label, bad, refused=True)
            assert bad in refusal or (bad == "foreign.txt" and label in LISTS_OF_NAMES), label
            assert user.summary.startswith(CONTROLS_CHANGED) or (user.summary, user.app.result) == ("", None)
            assert "Press Run" not in user.summary
        assert "nothing.txt" in await user.upload(label, {"nothing.txt": b""}, refused=True)
        await user.set(label, f"~/{paths[label].relative_to(home)} ")
    ANALYSES[name].assert_same(await user.app.run(), first)
    await ANALYSES[name].assert_the_code_reproduces(user)


@pytest.mark.parametrize("name", APPS)
@on_a_loop
async def test_a_setting_stays_with_its_own_data_and_is_cleared_with_them(name):
    label, setting, cleared, box = OF_ONE_DATA_SET[name]
    user = await opened(name)
    files = files_for(name, PLAIN)
    await upload_all(user, files)
    await user.set(label, setting)
    await user.press("Run")
    await user.upload(box, {"wrong.txt": b""}, refused=True)
    await user.upload(box, {"again.txt": files[box].encode()})
    assert user.value(label) == setting

    await upload_all(user, {box: files_for(name, [f"other{number}" for number in range(4)])[box]})
    assert user.value(label) == cleared
    assert user.app.result is None or not user.app.is_out_of_date


def typeset_in(chart):
    """The texts that Bokeh would take as TeX if they held $$. It draws the labels of items as they are."""
    for axis in chart.axis:
        yield from (axis.axis_label, *axis.major_label_overrides.values())
    yield chart.title.text if chart.title else ""


def tables_in(name, content):
    if name.endswith(".zip"):
        archive = zipfile.ZipFile(io.BytesIO(content))
        return [table for each in archive.namelist() for table in tables_in(each, archive.read(each))]
    return [pd.read_csv(io.BytesIO(content), sep="\t", header=None, dtype=str)] if name.endswith(".tsv") else []


@pytest.mark.parametrize("name", APPS)
@on_a_loop
async def test_odd_names_in_and_of_uploaded_files_stay_text(name, home):
    user = await opened(name)
    await upload_all(user, files_for(name, ODD), FILE_NAME)
    await user.press("Run")

    typeset = []
    for title in await user.open_every_tab():
        await user.open(title)
        typeset += [text for pane in user.panes if pane.chart for text in typeset_in(pane.chart)]
    widgets = list(widgets_in(user.app))
    typeset += [
        each.value if isinstance(each, ipywidgets.Label) else getattr(each, "description", "") for each in widgets
    ]
    pages = "".join(each.value if isinstance(each, ipywidgets.HTML) else getattr(each, "html", "") for each in widgets)
    assert "&lt;script&gt;" in pages
    assert "<script" not in pages
    assert [text for text in typeset if "$$" in str(text)] == []
    gpubio_widgets.write_report(user.app.result, home / "report.html")
    assert "<script>f()" not in (home / "report.html").read_text("utf-8")

    tables = [table for file in await user.download_everything() for table in tables_in(*file)]
    cells = pd.concat(table.stack() for table in tables).dropna()
    assert cells.str.contains("$$x^2$$", regex=False).any()
    assert not cells.str.startswith("=").any()

    code = await user.python()
    user.app.close()
    exec(code, made := {})
    ANALYSES[name].assert_same(made[ANALYSES[name].variable], user.app.result)


@on_a_loop
async def test_a_second_bed_file_is_not_paired_with_the_companions_of_the_first(tmp_path):
    calls = np.random.default_rng(0).integers(3, size=(40, 5))
    pytest.importorskip("bed_reader").to_bed(tmp_path / "set.bed", calls, {"pheno": np.arange(40) % 2 + 1})
    user = await opened("epistasis")

    async def send(*suffixes):
        for name in (f"set.{suffix}" for suffix in suffixes):
            await user.upload("Genotypes", {name: (tmp_path / name).read_bytes()}, wait=False)
            await user.app.idle()
        return user.error

    assert await send("bim", "fam", "bed") == ""
    assert await send("fam") == ""
    assert "upload them together" in await send("bed")
    assert await send("bim", "fam") == ""
    assert "5 SNPs in 40 samples" in user.summary
