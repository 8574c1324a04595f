import bz2
import dataclasses
import gzip
import hashlib
import io
import os
import re
import sys
from pathlib import Path

import pyhmmer
import pytest

from gpubio import InputError
from gpubio.hmmsearch import example, read_profiles
from gpubio.hmmsearch.reading import cache
from gpubio.hmmsearch.reading.profiles import profiles_from
from gpubio.runtime.files import streams

SHIPPED = Path(pyhmmer.__file__).parent / "tests/data/hmms"


def by_pyhmmer(path):
    with pyhmmer.plan7.HMMFile(path) as file:
        return list(file)


def fields_of(profiles):
    return tuple(getattr(profiles, field.name) for field in dataclasses.fields(profiles))


def written(hmms, **options):
    content = io.BytesIO()
    for hmm in hmms:
        hmm.write(content, **options)
    return content.getvalue()


EXAMPLE = by_pyhmmer(io.BytesIO(gzip.decompress(example()[0].read_bytes())))
HMMS = [hmm for hmm in EXAMPLE if hmm.name in ("HisKA", "CBS")]
FIRST, SECOND = (written([hmm]) for hmm in HMMS)
TEXT = FIRST + SECOND
BINARY = written(HMMS, binary=True)


@pytest.mark.parametrize("threads", [1, 3])
def test_example(threads):
    path = example()[0]
    expected = EXAMPLE, path.name, hashlib.sha256(path.read_bytes()).hexdigest(), []
    assert fields_of(profiles_from(path, threads)) == expected
    assert len(EXAMPLE) == 12


FORMS = {
    "crlf": TEXT.replace(b"\n", b"\r\n"),
    "cr": TEXT.replace(b"\n", b"\r"),
    "bom": FIRST.decode().encode("utf-8-sig") + SECOND.decode().encode("utf-8-sig"),
    "utf-16": TEXT.decode().encode("utf-16"),
    "joined without line ends": FIRST.rstrip() + SECOND.rstrip(),
    "titles": b"My profiles\n\n" + FIRST + b"\n# next\n" + SECOND + b"\n# end\n\x1a",
    "bzip2": bz2.compress(TEXT),
    "binary": BINARY,
    "binary gzip": gzip.compress(BINARY),
}


@pytest.mark.parametrize("block", [61, streams.BLOCK])
@pytest.mark.parametrize("form", FORMS)
def test_forms(form, block, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK", block)
    assert written(read_profiles(FORMS[form]).hmms) == TEXT


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(TEXT))))
    assert fields_of(read_profiles("-"))[:2] == (HMMS, "standard input")


def test_versions_mix():
    paths = [SHIPPED / "txt2/Thioesterase.hmm2", SHIPPED / "txt/KR.hmm", SHIPPED / "txt2/Thioesterase.hmm2"]
    profiles = read_profiles(b"".join(path.read_bytes() for path in paths))
    assert written(profiles.hmms) == written(hmm for path in paths for hmm in by_pyhmmer(path))
    assert "share a name" in profiles.notes[0]


def test_reference_files_mix(reference_data):
    files = [(reference_data / "hmmsearch" / name).read_bytes() for name in ("long_3b.hmm.gz", "pfam32.hmm.gz")]
    assert read_profiles(b"".join(files)).hmms == [hmm for file in files for hmm in read_profiles(file).hmms]


def test_objects_and_paths_mix():
    assert fields_of(read_profiles(HMMS[0]))[:2] == (HMMS[:1], "HisKA")
    assert fields_of(read_profiles(iter([HMMS[1], example()[0]])))[:2] == ([HMMS[1], *EXAMPLE], "CBS and 1 more")


def test_profiles_that_were_read_keep_their_name_and_checksum():
    profiles = read_profiles(example()[0])
    assert fields_of(read_profiles(profiles)) == fields_of(profiles)
    assert (repr(profiles), len(profiles)) == ("12 profiles from pfam12.hmm.gz", 12)
    assert profiles.table.set_index("profile").loc["ABC_tran", "length"] == EXAMPLE[0].M


def test_tolerated_flaws():
    assert read_profiles(re.sub(rb" *COMPO.*\n", b"", FIRST)).hmms[0].composition is None
    assert read_profiles(FIRST.replace(b"DESC  ", b"DESC  \xe9")).hmms[0].description.startswith("é")
    assert read_profiles(BINARY.replace(b"His Kinase", b"\xe9is Kinase")).hmms[0].description.startswith("é")


REFUSALS = {
    r"profile 2 \('CBS'\) has no usable STATS": FIRST + re.sub(rb"STATS.*\n", b"", SECOND),
    r"profile 2 \('CBS'\) is cut short": TEXT[:-500],
    r"profile 1 \('HisKA'\) is damaged": FIRST[:5000] + SECOND,
    "profile 2 is damaged": BINARY[:-500],
    "damaged or incomplete archive": gzip.compress(BINARY)[:-500],
    "profile 3 starts with '>a'": TEXT + b">a\nMKV\n",
    "'HisKA'.*do not sum to 1": re.sub(rb"(\n      2  .*\n.*\n +\S+ +)\S+", rb"\1x", FIRST),
    "do not sum to 1": re.sub(rb"\n      2   \S+", b"\n 2 oops", FIRST),
    "no ALPH line": FIRST.replace(b"ALPH", b"ALFA"),
    "no ALPH line above its GA": FIRST.replace(b"LENG", b"GA 1 1\nLENG"),
    "GA line has '2,5' for a number": re.sub(rb"GA .*", b"GA 2,5 2,5", FIRST),
    "LENG is not from 1": re.sub(rb"LENG .*", b"LENG 2000000000", FIRST),
    "does not start as a profile": BINARY[:12] + b"\x09" + BINARY[13:],
    "length is not from 1": BINARY[:8] + b"\xff" * 4 + BINARY[12:],
    "name or other text is broken": BINARY.replace(b"HisKA\0", b"HisKA!"),
    "line break in its name": BINARY.replace(b"HisKA\0", b"His\nA\0"),
    "not a number": re.sub(rb"\n      2   \S+", b"\n 2 nan", FIRST),
    "unknown format 'HMMER3/z'": FIRST.replace(b"3/f", b"3/z"),
    "RNA profile.*nhmmer": SHIPPED / "txt/RF00001.hmm",
    "helper file of hmmpress": SHIPPED / "db/RREFam.hmm.h3f",
    "is empty": b"\n",
    "swapped": example()[1],
    "multiple alignment.*build_profile": b">a\nMK-V\n>b\nMKLV\n",
    "alignment.*Make a profile": b"# STOCKHOLM 1.0\na MKV\n//\n",
    "web page": b"<!DOCTYPE html>\n<html>",
    "no file": "missing.hmm",
    "No profiles": [],
    "not int": 3,
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusals(message):
    with pytest.raises(InputError, match=message):
        read_profiles(REFUSALS[message])


@pytest.fixture
def kept(tmp_path, monkeypatch):
    """Lists the copies in a cache that takes files of any size."""
    monkeypatch.setenv("GPUBIO_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(cache, "SMALLEST_TEXT", 0)
    return lambda: sorted((tmp_path / "cache/profiles").iterdir())


def test_a_kept_library_is_the_same_without_being_parsed(kept, tmp_path, monkeypatch):
    (path := tmp_path / "library.hmm").write_bytes(TEXT + FIRST.replace(b"DESC  ", b"DESC  \xe9"))
    parsed = read_profiles(path)
    monkeypatch.setattr("gpubio.hmmsearch.reading.profiles._read_all", None)
    again = read_profiles(path)
    assert fields_of(again) == fields_of(parsed)
    assert written(again.hmms, binary=True) == written(parsed.hmms, binary=True)
    assert again.notes


def test_a_kept_library_is_never_stale_or_damaged(kept, tmp_path):
    (path := tmp_path / "library.hmm").write_bytes(TEXT)
    read_profiles(path)
    (copy,) = kept()
    whole = copy.read_bytes()
    for damaged in (whole[:-9], whole.replace(b"HisKA", b"HisKB"), b""):
        copy.write_bytes(damaged)
        assert read_profiles(path).hmms == HMMS
        assert copy.read_bytes() == whole
    before = path.stat()
    path.write_bytes(SECOND + FIRST)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert read_profiles(path).hmms == HMMS[::-1]


def test_the_cache_is_bounded_and_optional(kept, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 2 * len(written(HMMS, binary=True)))
    path = tmp_path / "library.hmm"

    def copies_after_reading(text):
        for copy in tmp_path.glob("cache/profiles/*"):
            os.utime(copy, (0, copy.stat().st_mtime - 60))
        path.write_bytes(text)
        assert len(read_profiles(path)) == text.count(b"\n//")
        return set(kept())

    first = copies_after_reading(TEXT)
    both = copies_after_reading(TEXT + b"\n")
    assert copies_after_reading(TEXT) == copies_after_reading(3 * TEXT) == both
    assert copies_after_reading(SECOND + FIRST) & both == first
    monkeypatch.setenv("GPUBIO_CACHE_DIR", str(path))  # where no folder can be made
    assert read_profiles(path).hmms == HMMS[::-1]
