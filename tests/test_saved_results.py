"""Folders saved by each format version still open whole. Never rewrite those in ``saved``."""

import csv
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import gpubio

SAVED = Path(__file__).parent / "saved"
FOLDERS = sorted(SAVED.glob("format_*/*"))


def named(analysis):
    folders = [folder for folder in FOLDERS if folder.name.startswith(analysis)]
    return pytest.mark.parametrize("folder", folders, ids=lambda folder: f"{folder.parent.name}-{folder.name}")


@named("")
def test_every_table_and_parameter_comes_back(folder, tmp_path):
    record, again = json.loads((folder / "run.json").read_text()), gpubio.load(folder, device="cpu").save(tmp_path)
    assert record["parameters"].items() <= json.loads((again / "run.json").read_text())["parameters"].items()
    for name in record["tables"]:
        old, new = (pd.read_csv(place / f"{name}.tsv", sep="\t") for place in (folder, again))
        pd.testing.assert_frame_equal(new[old.columns], old, rtol=1e-4)


def as_a_spreadsheet_saves_it(path):
    table = pd.read_csv(path, sep="\t").iloc[::-1]
    table.to_csv(path, sep="\t", index=False, float_format="%.3g", lineterminator="\r\n", quoting=csv.QUOTE_NONNUMERIC)


def tables_of(result, folder):
    return {path.name: path.read_bytes() for path in result.save(folder).glob("*.tsv")}


@named("")
def test_a_folder_opens_whole_after_its_tables_were_saved_in_a_spreadsheet(folder, tmp_path):
    saved = tables_of(gpubio.load(folder, device="cpu"), tmp_path / "edited")
    for name in saved:
        as_a_spreadsheet_saves_it(tmp_path / "edited" / name)
    assert tables_of(gpubio.load(tmp_path / "edited", device="cpu"), tmp_path / "again") == saved


@pytest.mark.parametrize(
    ("name", "table"), [("hmmsearch_hits", "hits"), ("cell_run", "counts"), ("epistasis_covariate", "cells")]
)
def test_format_1_does_without_the_tables_that_are_worked_out_again(tmp_path, name, table):
    original = SAVED / "format_1" / name
    folder = shutil.copytree(original, tmp_path / "edited")
    as_a_spreadsheet_saves_it(folder / f"{table}.tsv")
    assert tables_of(gpubio.load(folder), tmp_path / "again") == tables_of(gpubio.load(original), tmp_path / "whole")


@named("coexpression")
def test_a_network_can_be_cut_again(folder):
    network = gpubio.load(folder, device="cpu")
    assert network.genes["module"].max() > 1
    assert list(network.recut().genes["module"]) == list(network.genes["module"])


@named("epistasis")
def test_a_model_can_be_shown_again(folder):
    models = gpubio.load(folder)
    saved = pd.read_csv(folder / "cells.tsv", sep="\t").query("order == 2")
    assert list(models.cells(2)["risk"]) == list(saved["risk"])


@named("pbn")
def test_a_boolean_networks_result_still_describes_itself(folder):
    found = gpubio.load(folder)
    assert found.converged
    assert "synchronous update" in repr(found)
    assert len(found.table) > 0


@named("cell_run")
def test_a_cell_goes_on_from_its_snapshot(folder):
    run = gpubio.load(folder, device="cpu")
    counts = run.resume(0.5).counts
    assert counts["time"].max() == 1
    assert (counts["B"] + counts["C"] == 20).all()
    assert run.particles(1).query("species == 'B'")["x"].between(0, 1).all()
    assert len(run.frames) > 0


@named("hmmsearch")
def test_hits_take_other_thresholds_and_write_their_reports(folder, tmp_path):
    hits = gpubio.load(folder)
    loose = hits.with_thresholds(cutoffs=None)
    assert len(loose.table) > len(hits.table) > 0
    assert "HisKA + HATPase_c" in set(hits.by_protein()["architecture"])
    loose.write_report(tmp_path / "report")
    assert loose.alignment(0) in (tmp_path / "report").read_text()


@named("align")
def test_an_alignments_statistics_come_back(folder):
    mapped = gpubio.load(folder)
    levels = "96.5% of CpGs methylated, conversion rate 100.00%"
    assert repr(mapped) == f"80 reads: 100.00% mapped, 100.00% in proper pairs; {levels}"
    assert mapped.m_bias.empty
    assert mapped.methylation["methylated"].sum() > 0


@pytest.mark.parametrize("folder", sorted(SAVED.glob("index_*/*")), ids=lambda path: f"{path.parent.name}-{path.name}")
def test_an_index_still_finds_reads_by_both_its_tables(folder):
    index = gpubio.align.open_index(folder)
    read = index.bases("two", 101, 200)
    read = read.replace("C", "T") if index.bisulfite else read
    spacing = 24 if index.bisulfite else 20  # too close for the main table's seeds
    noisy = "".join(base if (place + 1) % spacing else "N" for place, base in enumerate(read))
    assert list(gpubio.align.explain_read(index, read, bisulfite=index.bisulfite).nongapped["start"]) == [101]
    assert gpubio.align.explain_read(index, noisy, bisulfite=index.bisulfite).hits["start"][0] == 101


def test_an_index_still_knows_its_alt_contigs(tmp_path):
    index = gpubio.align.open_index(SAVED / "index_2/alt")
    gpubio.align.map_reads(index, [index.bases("one_alt")], out=tmp_path / "a.sam")
    records = [line.split("\t") for line in (tmp_path / "a.sam").read_text().splitlines()[-2:]]
    assert [record[1:3] for record in records] == [["0", "one"], ["2048", "one_alt"]]
