"""A packed database gives what the file that it was made of gives, and a damaged one gives an error."""

import gzip
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpubio
from gpubio import InputError, hmmsearch
from gpubio.hmmsearch import sizing
from gpubio.hmmsearch.data import packed
from gpubio.hmmsearch.data.sequences import LONGEST_TARGET
from gpubio.hmmsearch.options import TargetOptions
from gpubio.hmmsearch.reading.targets import open_targets
from gpubio.hmmsearch.writing import packed as writing
from tests.hmmsearch.families import small_search, write_inputs
from tests.hmmsearch.test_reading_targets import RECORDS, TEXT, letters, read

SAMPLE = Path(__file__).parents[1] / "saved/packed_1/kinases.pack"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """The profiles, the proteins, and those packed into several sections."""
    profiles, targets = write_inputs(tmp_path_factory.mktemp("packed"), *small_search())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(writing, "SECTION_RESIDUES", 30_000)
        assert len(hmmsearch.pack(targets)._sections) > 2
    return hmmsearch.read_profiles(profiles), targets, Path(f"{targets}.pack")


def assert_same(hits, expected):
    for name in ("table", "domains", "funnel"):
        pd.testing.assert_frame_equal(getattr(hits, name), getattr(expected, name))
    assert len(hits.table)


@pytest.mark.parametrize("cells", [2**41, 2**24])
def test_a_search_has_the_rows_of_the_fasta_file(files, device, monkeypatch, cells):
    monkeypatch.setattr(sizing, "PACKED_CELLS_PER_PIECE", cells)
    profiles, targets, path = files
    chosen = profiles.hmms[:3]
    expected = hmmsearch.search(chosen, targets, device=device)
    database = hmmsearch.open_packed(path)
    for source in (path, database, database):
        assert_same(hmmsearch.search(chosen, source, device=device), expected)


def test_every_function_takes_it(files, device):
    profiles, targets, path = files
    hmm = profiles.hmms[0]
    query = {"query": hmm.consensus.upper()}
    for run in (
        lambda source: hmmsearch.scan(hmm, source, device=device),
        lambda source: hmmsearch.jackhmmer(query, source, N=2, device=device),
    ):
        assert_same(run(path), run(targets))
    scores = [hmmsearch.stage_scores(hmm, source, device=device) for source in (path.read_bytes(), targets)]
    pd.testing.assert_frame_equal(*scores)
    assert hmmsearch.plan(hmm, path, device=device).estimate().seconds > 0


@pytest.mark.gpu
@pytest.mark.parametrize("room", [0, 2**50])
def test_it_stays_on_the_card_if_there_is_room(files, monkeypatch, room):
    import cupy

    monkeypatch.setattr(packed, "ROOM_TO_SEARCH", room)
    profiles, targets, path = files
    database = hmmsearch.open_packed(path)
    assert_same(hmmsearch.search(profiles, database, device="gpu"), hmmsearch.search(profiles, targets, device="cpu"))
    before = cupy.get_default_memory_pool().used_bytes()
    database.release()
    freed = before - cupy.get_default_memory_pool().used_bytes()
    assert freed == 0 if room else freed >= database.residues


def test_a_checkpoint_resumes_only_with_the_same_database(files, tmp_path):
    profiles, targets, path = files
    options = {"device": "cpu", "checkpoint": tmp_path / "checkpoint"}
    first = hmmsearch.search(profiles.hmms[0], path, **options)
    assert_same(hmmsearch.search(profiles.hmms[0], path, **options), first)
    other = hmmsearch.pack(targets.read_text().replace("K", "R"), tmp_path / "other.pack")
    with pytest.raises(InputError, match="its targets differed"):
        hmmsearch.search(profiles.hmms[0], other, **options)


def test_a_worker_gets_only_its_own_part(files):
    with open_targets(files[2], TargetOptions()) as reader:
        batch = next(reader.batches(10**6, 10**6)).part(3, 5)
    sent = pickle.dumps(batch)
    received = pickle.loads(sent)
    assert len(sent) < len(batch.codes) + 1500
    assert (received.first, received.header(1)) == (3, batch.header(1))
    assert list(received.residues(1)) == list(batch.residues(1))


records = st.lists(st.tuples(st.text("ab>é \x01", max_size=5), st.text("MKWx*.~", max_size=30)), min_size=1)


@given(records, st.integers(1, 200), st.integers(1, 60), st.integers(1, 5), st.booleans())
def test_any_records_come_back_in_any_batches(tmp_path, records, section, residues, most_targets, remove_gaps):
    text = "".join(f">n{header}\n{sequence}\n" for header, sequence in records)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(writing, "SECTION_RESIDUES", section)
        database = hmmsearch.pack(text, tmp_path / "any.pack", progress=False)
    found = read(database, residues, most_targets, remove_gaps=remove_gaps)[0]
    assert found == read(text, remove_gaps=remove_gaps)[0]
    assert (len(database), database.residues) == (len(records), sum(len(sequence) for _, sequence in records))


def test_long_targets_come_in_the_same_segments(tmp_path):
    long = letters(np.random.default_rng(0).integers(20, size=2 * LONGEST_TARGET))
    text = f">first\n{long}\n{TEXT}>long one\n{long}\n>long two\n{long[:-9]}\n>z\nW"
    database = hmmsearch.pack(text, tmp_path / "long.pack")
    found, reader = read(database, 150_000)
    expected, of_fasta = read(text)
    assert (found, reader.notes) == (expected, of_fasta.notes)
    assert len(database) == 7
    assert hmmsearch.plan(small_search()[0][0], database).estimate().seconds > 0


def test_no_changed_byte_and_no_cut_goes_unnoticed(tmp_path):
    hmmsearch.pack(TEXT, path := tmp_path / "small.pack")
    content = path.read_bytes()
    assert read(content)[0] == RECORDS
    for place in range(len(packed.MAGIC), len(content)):
        changed = content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :]
        for damaged in (changed, content[:place], content + content[:place]):
            with pytest.raises(InputError, match=r"(is damaged|format version) .* gpubio pack"):
                read(damaged)


def test_a_file_that_is_written_to_is_refused_and_a_replaced_one_stays_whole(tmp_path):
    path = tmp_path / "small.pack"
    replaced = hmmsearch.pack(TEXT, path)
    database = hmmsearch.pack(">other\nMKV", path)
    assert read(replaced)[0] == RECORDS
    path.write_bytes(b"")
    with pytest.raises(InputError, match="was written to"):
        read(database)


def test_what_cannot_be_packed_or_opened_leaves_the_files_as_they_were(tmp_path):
    (targets := tmp_path / "a.faa.gz").write_bytes(gzip.compress(TEXT.encode()))
    (tmp_path / "a.faa.pack").write_text("my own")
    for message, arguments in {
        "exists and is not a packed database": (targets,),
        "also an input": (targets, targets),
        "no place beside it": ({"a": "MKV"},),
        "not a compressed one": (targets, tmp_path / "a.pack.gz"),
        "must be a file": (targets, "-"),
        "suffix is that of another format": (targets, tmp_path / "b.fasta"),
        "holds '1'": (TEXT + ">c\nM1", tmp_path / "a.faa.pack"),
        "looks like DNA": (">chr\n" + "ACGT" * 50, tmp_path / "dna.pack"),
    }.items():
        with pytest.raises(InputError, match=message):
            hmmsearch.pack(*arguments)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.faa.gz", "a.faa.pack"]
    assert (tmp_path / "a.faa.pack").read_text() == "my own"
    with pytest.raises(InputError, match="is not a packed database"):
        hmmsearch.open_packed(targets)
    with pytest.raises(InputError, match="neither compressed nor piped"):
        read(gzip.compress(SAMPLE.read_bytes()))
    with pytest.raises(InputError, match="not a profile file but a packed database"):
        hmmsearch.search(SAMPLE, targets)


def test_the_sample_of_the_first_format_is_still_searched(tmp_path):
    database = hmmsearch.open_packed(SAMPLE)
    hits = gpubio.load(hmmsearch.search(small_search()[0], database, cutoffs="gathering").save(tmp_path))
    assert repr(database) == "3 sequences with 1,287 residues, packed in kinases.pack"
    assert "HisKA + HATPase_c" in set(hits.by_protein()["architecture"])
    assert set(hits.table["target_accession"]) == {"Q0", "Q1Q1", "Q2Q2Q2"}
