"""Every path box and upload of every app, with the paths, files and names that users bring."""

import dataclasses
import gzip
import html
import io
import re
import zipfile
from collections.abc import Callable

import numpy as np
import pandas as pd
import pytest
from bokeh.models import ColumnDataSource, FactorRange, Text
from pyhmmer.easel import SequenceFile

import gpubio_widgets
from gpubio import InputError, epistasis, hmmsearch
from gpubio_widgets.shell.downloads import Download, file_of
from gpubio_widgets.shell.inputs import FileInput, unquoted
from tests.coexpression.conftest import make_table, make_traits
from tests.widgets.driving import on_a_loop, settle, widgets_in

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


@dataclasses.dataclass
class Case:
    files: Callable[[list[str]], dict[str, str]]
    """The text for each box, by its label."""
    variable: str
    table: str
    options: dict


CASES = {
    "CoexpressionApp": Case(coexpression_files, "network", "genes", {"power": 6, "min_module_size": 10}),
    "EpistasisApp": Case(epistasis_files, "models", "summary", {"max_order": 2, "permutations": 0}),
    "PbnApp": Case(pbn_files, "steady_state", "table", {"perturbation": 0.05, "precision": 0.03}),
    "CellApp": Case(cell_files, "run", "counts", {}),
    "HmmsearchApp": Case(hmmsearch_files, "hits", "domains", {}),
    "AlignApp": Case(align_files, "mapped", "coverage", {}),
}


@pytest.fixture
def home(tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    (tmp_path / FOLDER).mkdir()
    monkeypatch.chdir(tmp_path)
    return tmp_path


def opened(name):
    """The app, and its file inputs by label."""
    app = getattr(gpubio_widgets, name)(device="cpu", **CASES[name].options)
    return app, {each.children[0].children[0].value: each for each in widgets_in(app) if isinstance(each, FileInput)}


def upload(field, name, content):
    field._upload._handle_custom_msg({"name": name, "start": 0, "last": True, "completes": [name]}, [content])


async def table_of_a_run(app):
    await app._runner.idle()
    return getattr(await app.run(), CASES[type(app).__name__].table)


def assert_the_code_reproduces(app):
    case, made = CASES[type(app).__name__], {}
    app._export.draw()
    exec(html.unescape(re.sub("</?pre>", "", app._export._call.value)), made)
    pd.testing.assert_frame_equal(getattr(made[case.variable], case.table), getattr(app.result, case.table))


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


@pytest.mark.parametrize("name", CASES)
@on_a_loop
async def test_each_box_names_a_bad_file_and_then_takes_a_good_one_however_its_path_is_typed(name, home):
    app, fields = opened(name)
    paths = {label: home / FOLDER / f"my {label} é.txt" for label in fields}
    for label, text in CASES[name].files(PLAIN).items():
        paths[label].write_text(text, "utf-8")
        fields[label].box.value = f' "{paths[label]}"  '
    expected = await table_of_a_run(app)
    assert_the_code_reproduces(app)

    (home / "empty.txt").touch()
    foreign = hmmsearch_files(PLAIN)["Profiles"] if name != "HmmsearchApp" else coexpression_files(PLAIN)["Expression"]
    (home / "foreign.txt").write_text(foreign)
    for label, field in fields.items():
        for bad in ("absent.txt", FOLDER, "empty.txt", "foreign.txt"):
            field.box.value = bad
            with pytest.raises(InputError) as refusal:
                await table_of_a_run(app)
            assert html.escape(str(refusal.value)) in app._runner.message.value
            assert bad in str(refusal.value) or (bad == "foreign.txt" and label in LISTS_OF_NAMES), label
        upload(field, "nothing.txt", b"")
        with pytest.raises(InputError, match=r"nothing\.txt"):
            await table_of_a_run(app)
        field.box.value = f"~/{paths[label].relative_to(home)} "
        await settle(app)
        assert app._runner.message.value == ""
    pd.testing.assert_frame_equal(await table_of_a_run(app), expected)
    assert_the_code_reproduces(app)


def typeset_in(figure):
    """The texts that Bokeh would take as TeX if they held $$."""
    for axis in figure.axis:
        yield from (axis.axis_label, *axis.major_label_overrides.values())
    yield from (factor for each in figure.select(FactorRange) for factor in each.factors)
    yield figure.title.text
    for renderer in figure.renderers:
        if isinstance(getattr(renderer, "glyph", None), Text) and isinstance(renderer.data_source, ColumnDataSource):
            yield from renderer.data_source.data[getattr(renderer.glyph.text, "field", renderer.glyph.text)]


def tables_in(name, content):
    if name.endswith(".zip"):
        archive = zipfile.ZipFile(io.BytesIO(content))
        return [table for each in archive.namelist() for table in tables_in(each, archive.read(each))]
    return [pd.read_csv(io.BytesIO(content), sep="\t", header=None, dtype=str)] if name.endswith(".tsv") else []


@pytest.mark.parametrize("name", CASES)
@on_a_loop
async def test_odd_names_in_and_of_uploaded_files_stay_text(name, home):
    app, fields = opened(name)
    for label, text in CASES[name].files(ODD).items():
        (home / f"{FILE_NAME}{label}.txt").write_text(text, "utf-8")  # where the call on screen looks for it
        upload(fields[label], f"{FILE_NAME}{label}.txt", text.encode())
    await table_of_a_run(app)

    pages, typeset = "", []
    for view in app._views:
        app._open(view)
        await settle(app)
        for widget in widgets_in(app):
            kind = type(widget).__name__
            pages += widget.value if kind == "HTML" else getattr(widget, "html", "")
            typeset += [widget.value if kind == "Label" else getattr(widget, "description", "")]
    typeset += [text for pane in app._page.panes if pane.figure for text in typeset_in(pane.figure)]
    assert "&lt;script&gt;" in pages
    assert "<script" not in pages
    assert [text for text in typeset if "$$" in str(text)] == []

    downloads = [each for each in widgets_in(app) if isinstance(each, Download) and "Methylation" not in each.label]
    tables = [table for download in downloads for table in tables_in(*file_of(download.export()))]
    cells = pd.concat(table.stack() for table in tables).dropna()
    assert cells.str.contains("$$x^2$$", regex=False).any()
    assert not cells.str.startswith("=").any()
    assert_the_code_reproduces(app)


@on_a_loop
async def test_a_second_bed_file_is_not_paired_with_the_companions_of_the_first(tmp_path):
    calls = np.random.default_rng(0).integers(3, size=(40, 5))
    pytest.importorskip("bed_reader").to_bed(tmp_path / "set.bed", calls, {"pheno": np.arange(40) % 2 + 1})
    app, fields = opened("EpistasisApp")

    async def send(*suffixes):
        for suffix in suffixes:
            upload(fields["Genotypes"], f"set.{suffix}", (tmp_path / f"set.{suffix}").read_bytes())
            await app._runner.idle()
        return app._runner.failure

    assert await send("bim", "fam", "bed") is None
    assert await send("fam") is None
    assert "upload them together" in str(await send("bed"))
    assert await send("bim", "fam") is None
    assert "5 SNPs in 40 samples" in app._summary.value
