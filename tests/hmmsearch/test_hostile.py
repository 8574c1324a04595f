"""Any file gives a result or a message, one past a limit is refused within little memory, and names stay text."""

import gzip
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpubio import hmmsearch
from gpubio.hmmsearch import read_profiles
from gpubio.hmmsearch.options import TargetOptions
from gpubio.hmmsearch.reading import fasta
from gpubio.hmmsearch.reading.targets import open_targets
from tests.hmmsearch import test_building as alignments
from tests.hmmsearch import test_reading_targets as targets
from tests.hmmsearch.test_reading_profiles import BINARY, FIRST, written
from tests.hostile import damaged, refusals_under_a_cap, result_or_refusal

PROTEIN = alignments.ROWS["one"].replace("-", "")
TINY = hmmsearch.build_profile({"one": "MKW", "two": "MRW"})  # so that most of its bytes are not probabilities


@pytest.mark.parametrize("binary", [False, True])
@given(data=st.data())
def test_any_damage_gives_profiles_or_a_message(binary, data):
    content = data.draw(damaged(written([TINY] * 2, binary=binary), [b"GA 1 1\n", b"HMM", b"DNA"]))
    profiles = result_or_refusal(read_profiles, content)
    assert profiles is None or profiles.hmms[0].M == TINY.M


@given(st.sampled_from(list((alignments.FORMS | alignments.A2M).values())).map(str.encode).flatmap(damaged))
def test_any_damage_gives_a_built_profile_or_a_message(content):
    profile = result_or_refusal(hmmsearch.build_profile, content)
    assert profile is None or profile.M > 0


@given(st.sampled_from(list(targets.FORMS.values())).flatmap(damaged))
def test_any_damage_gives_targets_or_a_message(content):
    found = result_or_refusal(targets.read, content, 10, 2)
    assert found is None or found[0]


@pytest.mark.slow
def test_long_headers_end_a_batch():
    with open_targets(gzip.compress(b">" + b"x" * 2**20 + b"\nM\n") * 200, TargetOptions()) as database:
        sizes = [len(batch.lengths) for batch in database.batches(10**6, 10**6)]
    assert sizes == [fasta._MOST_HEADER_BYTES // 2**20 + 1, 71]


@pytest.mark.slow
def test_more_profiles_than_fit_are_refused(tmp_path):
    (path := tmp_path / "many.h3m.gz").write_bytes(gzip.compress(BINARY * 20) * 5000)
    setup = "from gpubio.hmmsearch import read_profiles"
    assert "fit the free memory" in refusals_under_a_cap(setup, {"many": f"read_profiles({str(path)!r})"}, 450)["many"]


def test_input_past_each_limit_is_refused(tmp_path):
    endless = gzip.compress(b"M" * 10**6) * 2000
    staircase = "".join(f">{row}\n{'M' * row}{'k' * (100 + row % 2)}{'M' * (900 - row)}\n" for row in range(900))
    files = {
        "without the '//' line": ("read_profiles", gzip.compress(FIRST[:500]) + endless),
        "a '>' line of over 64,000,000": ("read", gzip.compress(b">") + endless),
        "longer than 100,000 residues": ("read_query", gzip.compress(b">a\n") + endless),
        "the '//' line that ends a record": ("read", gzip.compress(b"ID   a\n") + endless),
        "limit that the free memory sets": ("build_profile", gzip.compress(b">a\n") + endless),
        "more than the free memory": ("build_profile", staircase.encode()),
    }
    calls = {}
    for number, (message, (reader, content)) in enumerate(files.items()):
        (path := tmp_path / str(number)).write_bytes(content)
        calls[message] = f"{reader}({str(path)!r})"
    setup = """
from gpubio.hmmsearch import build_profile
from gpubio.hmmsearch import read_profiles
from tests.hmmsearch.test_reading_targets import read
read(b">a\\nM")
from gpubio.hmmsearch.reading.targets import TargetOptions, read_queries
def read_query(path):
    read_queries(path, TargetOptions())
"""
    for expected, message in refusals_under_a_cap(setup, calls, 450).items():
        assert expected in message


def test_names_keep_to_their_fields_and_lines(tmp_path):
    name = "<script>=cmd\"'"
    description = '=a\t<b>"c"\r\n#d'
    profile = hmmsearch.build_profile(alignments.ROWS, name=name)
    (path := tmp_path / "two\nlines é.faa").write_text(f">{name} {description.splitlines()[0]}\n{PROTEIN}\n")
    for source in (path, [SimpleNamespace(id=name, description=description, seq=PROTEIN)]):
        hits = hmmsearch.search(profile, source, device="cpu", progress=False)
        assert "<script>" not in hits._repr_html_()
        for writer, query_column in ((hits.write_tblout, 2), (hits.write_domtblout, 3)):
            writer(tmp_path / "table")
            (row,) = (line.split() for line in (tmp_path / "table").read_text().splitlines() if line[0] != "#")
            assert row[0] == row[query_column] == name
        hits.write_alignment(tmp_path / "hits.sto")
        assert hmmsearch.build_profile(tmp_path / "hits.sto").name == name
        hits.write_report(tmp_path / "report")
        assert f"\n>> {name}  =a\t<b>" in (tmp_path / "report").read_text()
