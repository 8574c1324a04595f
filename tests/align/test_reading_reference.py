import contextlib
import gzip
import hashlib
import re
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpubio import InputError
from gpubio.align.data.genome import MARGIN, SPACER, bases_of
from gpubio.align.data.planes import OUTSIDE
from gpubio.align.examples import example
from gpubio.align.reading import fasta, reference
from gpubio.align.reading.reference import read_genome
from gpubio.runtime.files import streams
from gpubio.runtime.jobs.job import Job

pytestmark = pytest.mark.kernels

RUNS = st.tuples(st.text("ACGTacgtNnRryUX", min_size=1, max_size=4), st.sampled_from([1, 2, 16, 63, 64, 65]))
SEQUENCES = st.lists(
    st.lists(RUNS, min_size=1, max_size=5).map(lambda runs: "".join(unit * times for unit, times in runs)),
    min_size=1,
    max_size=6,
).map(lambda sequences: {f"chr{number}": letters for number, letters in enumerate(sequences)})


def read(source):
    with Job("cpu", 2) as job:
        return read_genome(job, source)


def assert_holds(genome, sequences):
    codes, starts, ambiguous = [OUTSIDE] * MARGIN, [], []
    for number, letters in enumerate(sequences.values()):
        starts.append(start := len(codes))
        letters = letters.upper().replace("U", "T")
        codes += ["ACGTN".find(letter) % 5 for letter in letters] + [OUTSIDE] * (-len(letters) % 64 + SPACER)
        ambiguous += [[start + m.start(), start + m.end(), ord(m[1])] for m in re.finditer(r"([^ACGTN])\1*", letters)]
        for first, last in ((0, len(letters)), (1, 66), (64, 9999), (5, 3)):
            assert bases_of(genome, number, first, last) == letters[first:last]
    codes = np.array(codes + [OUTSIDE] * (MARGIN - SPACER))
    planes = [np.packbits(codes >> plane & 1, bitorder="little").view(np.uint64) for plane in range(3)]
    assert np.array_equal(genome.planes, np.column_stack(planes))
    assert (genome.names, genome.starts.tolist(), genome.ambiguous.tolist()) == (list(sequences), starts, ambiguous)
    assert genome.lengths.tolist() == [len(letters) for letters in sequences.values()]
    assert genome.md5s == [hashlib.md5(letters.upper().encode()).hexdigest() for letters in sequences.values()]
    assert not genome.planes.flags.writeable


@given(SEQUENCES, st.integers(8, 900), st.booleans(), st.randoms(use_true_random=True))
def test_untidy_fasta_at_any_block_size(sequences, block, is_packed, rng):
    lines = []
    for name, letters in sequences.items():
        width = rng.randint(1, 200)
        lines.append(rng.choice([">", "> ", "\ufeff>"]) + name + rng.choice(["", " A>G é", "\tx"]))
        lines += [letters[at : at + width] for at in range(0, len(letters), width)]
    text = "".join(line + rng.choice(["\n", "\r\n", "\r", " \n\n"]) for line in lines).rstrip().encode()
    text = gzip.compress(text) if is_packed else text
    with mock.patch.object(streams, "BLOCK", block):
        genome = read(text)
    assert_holds(genome, sequences)
    assert genome.sha256 == hashlib.sha256(text).hexdigest()


@given(SEQUENCES, st.sampled_from([64, 192, 2**19]))
def test_a_mapping_at_any_piece_size(sequences, piece):
    kinds = (str, str.encode, lambda letters: np.frombuffer(letters[::-1].encode(), np.uint8)[::-1])
    given_as = {name: kinds[number % 3](letters) for number, (name, letters) in enumerate(sequences.items())}
    with mock.patch.object(reference, "PIECE", piece):
        assert_holds(read(given_as), sequences)


@given(st.lists(st.binary(max_size=2) | st.sampled_from([b"\n", b"\n>", b"\n>a\n", b"ACGT" * 20])), st.integers(4, 99))
def test_any_bytes_give_a_genome_or_a_refusal(parts, block):
    with contextlib.suppress(InputError), mock.patch.object(streams, "BLOCK", block):
        genome = read(b">" + b"".join(parts))
        assert_holds(genome, {name: bases_of(genome, number, 0, 10**6) for number, name in enumerate(genome.names)})


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (b"", "is empty"),
        (b">a x\nAC\n>a y\nGT\n", "more than one sequence named 'a'"),
        (b">a\n>b\nAC\n", "'a' has no bases"),
        (b">a\nAC\n>b", "'b' has no bases"),
        (b">a\nAC\n>\nAC", "sequence 2 has no name"),
        (b">a\nACGT>b\nAC\n", "'a' has '>' as base 5. If files were joined"),
        (b">a\nAC\n>p\nMKVLA\n", "'p' has 'L' as base 4. If this is protein"),
        (b">a\nAC-GT\n", "remove its gaps"),
        (b">a\nAC\0GT\n", "as base 3"),
        (b"@a\nACGT\n+\nIIII\n", "looks like FASTQ"),
        (b"LOCUS  NC_1\n", "is not FASTA"),
        (b">*\nACGT\n", "SAM forbids"),
        (gzip.compress(b">a\nACGT\n")[:-3], "damaged or incomplete"),
        ({"chr 1": "ACGT"}, "SAM forbids"),
        ({"a": "ACGT", "b": "ACé"}, "'b' has .* as base 3"),
        ({"a": np.arange(4)}, "uint8"),
        ({"a": np.broadcast_to(np.uint8(65), 2**31)}, "SAM and BAM cannot hold"),
        ({}, "no sequences"),
        (["ACGT"], "Give a path"),
    ],
)
def test_refusals(source, message):
    with pytest.raises(InputError, match=message):
        read(source)


def test_a_sequence_too_long_for_sam_is_refused_as_it_streams(monkeypatch):
    monkeypatch.setattr(fasta, "LONGEST_SEQUENCE", 200)
    monkeypatch.setattr(streams, "BLOCK", 50)
    with pytest.raises(InputError, match="'b' has over 200 bases"):
        read(b">a\nAC\n>b\n" + b"A" * 999)


def test_notes():
    assert "U in the reference was read as T." in read({"a": "ACGU"}).notes
    assert "Picard" in read({"a,b": "ACGT"}).notes[0]


def test_the_example():
    genome = read(example()[0])
    assert (genome.names, genome.lengths.tolist(), genome.notes) == (["NC_004830.2", "NC_006494.1"], [10140, 10112], [])
