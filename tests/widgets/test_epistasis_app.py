"""The epistasis app's behaviour, without a browser."""

import math

import numpy as np
import pandas as pd
import pytest

from gpubio import InputError, epistasis
from gpubio_widgets import EpistasisApp
from tests.plots.checking import ids_of, texts_of
from tests.widgets.driving import User, on_a_loop, until

FOLDS = np.arange(400) % 4


def make_study(snps=8, **options):
    return epistasis.simulate(snps=snps, cases=200, controls=200, heritability=0.2, **options)


def with_column(name, values):
    study = make_study()
    study.insert(0, name, values)
    return study


def noise():
    return np.random.default_rng(0).normal(size=400)


async def started(study, **options):
    user = await User.of(EpistasisApp(study, device="cpu", **options))
    await user.press("Run")
    return user


@on_a_loop
async def test_every_keyword_of_search_is_taken():
    defaults = {name: value for name, value in epistasis.search.__kwdefaults__.items() if name != "progress"}
    user = await User.of(EpistasisApp(make_study(), **defaults))
    await user.press("Run")
    assert (await user.python()).endswith("search(\n    genotypes,\n)")


@pytest.mark.parametrize(
    ("study", "options"),
    [
        (make_study(), {"permutations": 20, "max_order": 4}),
        (make_study(), {"permutations": 3, "permutation_test": "explicit", "tie": "unassigned"}),
        (make_study(), {"folds": 1}),
        (make_study(), {"folds": FOLDS, "snps": ["snp_1", "snp_2", "snp_5"], "keep": 2, "threads": 1}),
        (make_study(), {"model": ["snp_3"], "permutations": 20, "folds": 1}),
        (make_study(missing=0.1), {"missing": "drop", "ignore": ["snp_1"]}),
        (with_column("age", noise()), {"covariates": ["age"]}),
        (with_column("centre", np.arange(400) % 12), {"model": "centre,snp_1,snp_2"}),
        (make_study(missing=0.1).assign(status=noise()), {"permutations": 20}),
    ],
)
@on_a_loop
async def test_every_tab_and_download_works_and_the_code_shown_reproduces_the_result(study, options):
    user = await started(study, **options)
    await user.open_every_tab()
    await user.open("Cells")
    assert user.figure("cells") is not None
    names = await user.run_python(genotypes=study, folds=FOLDS)
    pd.testing.assert_frame_equal(names["models"].summary, user.app.result.summary)
    assert len(user.downloads) == 6
    for label in user.downloads:
        assert (await user.download(label)).content


@on_a_loop
async def test_the_example_names_its_planted_pair_and_finds_it():
    user = await User.of(EpistasisApp(max_order=2, permutations=0))
    assert "Planted: snp_16 × snp_68" in user.text
    assert user.tables[1]["Combinations"].tolist() == ["100", "4,950"]
    assert (await user.app.run()).best == ["snp_16", "snp_68"]
    assert user.tab == "Top models"
    assert (await user.run_python())["models"].best == user.app.result.best


@on_a_loop
async def test_the_estimate_follows_the_controls_and_the_file_is_read_once(tmp_path, monkeypatch):
    make_study(snps=2000).to_csv(tmp_path / "study.csv", index=False)
    user = await started(tmp_path / "study.csv", max_order=1)
    first = user.app.result
    monkeypatch.setattr(epistasis, "read_study", None)
    await user.set("Highest order", 4)
    assert f"{sum(math.comb(2000, k) for k in range(1, 5)):,} combinations" in user.summary
    assert "To shrink it: “Highest order” at" in user.summary
    assert user.app.result is first
    await user.set("Highest order", 2)
    assert user.app.result.summary["order"].tolist() == [1, 2]


@on_a_loop
async def test_a_tap_selects_the_model_that_is_drawn_and_exported():
    user = await started(make_study())
    triples = user.app.result.top.query("order == 3")["snps"].tolist()
    await user.set("Order", "Triples")
    await user.tap_cell(4)
    assert (user.tab, user.value("Model")) == ("Cells", f"Order 3, rank 5: {triples[4].replace(',', ' × ')}")
    await user.open("Export")
    assert list((await user.download("Cells")).table.columns[:3]) == triples[4].split(",")
    await user.open("Top models")
    await user.tap("top-models", triples[7])
    assert f"The cells of {triples[7].replace(',', ' × ')}" in texts_of(user.figure("cells"))
    await user.set("Model", "snp_1")
    assert "The cells of snp_1" in texts_of(user.figure("cells"))


@on_a_loop
async def test_the_bars_follow_the_table_of_top_models():
    user = await started(make_study(), max_order=2)
    pairs = user.app.result.top.query("order == 2")["snps"]
    await user.press("Next")
    assert ids_of(user.figure("top-models")) == pairs.tolist()[10:]
    await user.set("Find a name or a word", "snp_3")
    assert ids_of(user.figure("top-models")) == pairs[pairs.str.contains("snp_3")].tolist()


@on_a_loop
async def test_cancelled_permutations_leave_the_models_with_those_that_were_finished():
    study = make_study(snps=60)
    user = await User.of(EpistasisApp(study, permutations=1_000_000, device="cpu", allow_long=True))
    await user.open("Permutations")
    await user.press("Run", wait=False)
    await until(lambda: "So far" in user.text)
    assert "Best model:" in user.summary
    await user.press("Cancel")
    done = len(user.app.result.null)
    assert f"Stopped at {done:,} of 1,000,000 permutations" in user.text
    assert f"permutations={done}," in await user.python()
    assert len((await user.download("Permutations")).table) == done > 0


@on_a_loop
async def test_the_status_of_one_study_does_not_carry_over_to_the_next():
    def table(seed):
        return make_study(seed=seed).set_axis(pd.Index([f"p{row}" for row in range(400)], name="id"))

    user = await User.of(EpistasisApp(max_order=2, permutations=0, device="cpu"))
    await user.upload("Genotypes", {"first.csv": table(1).to_csv().encode()})
    await user.upload("Status", {"status.csv": table(1)[["status"]].to_csv().encode()})
    await user.upload("Own folds", {"folds.txt": b"a\nb\n" * 200})
    await user.press("Run")
    assert not user.sees("Folds")
    assert (await user.run_python())["models"].run.parameters["folds"] == 2
    await user.upload("Genotypes", {"second.csv": table(2).to_csv().encode()})
    assert (user.value("Status"), user.value("Own folds")) == ("", "")
    assert (await user.app.run()).best == make_study(seed=2).attrs["planted"]


@on_a_loop
async def test_scores_are_labelled_for_what_they_are_and_names_stay_text():
    study = make_study()
    user = await started(study.rename(columns={study.attrs["planted"][0]: "<i>a,b"}), permutations=20, max_order=2)
    pages = await user.open_every_tab()
    assert "Testing (inflated)" in pages["Top models"]
    assert "is associated" in pages["Permutations"]
    assert "interact" not in pages["Permutations"]
    assert "<i>a,b" in user.summary
    for title in ("Top models", "Orders", "Permutations", "Regression"):
        assert "&lt;i&gt;a,b" in pages[title]
        assert "<i>" not in pages[title]


@on_a_loop
async def test_bad_options_are_refused():
    with pytest.raises(InputError, match="no option 'order'"):
        EpistasisApp(order=2)
    user = await User.of(EpistasisApp(make_study()))
    assert "has no SNP 'rs1'" in await user.set("Force a model", "rs1", refused=True)
    await user.set("Force a model", "")
    assert "“Most r²” is 'high'" in await user.set("Most r²", "high", refused=True)
