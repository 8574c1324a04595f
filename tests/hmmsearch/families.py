"""A small search with many hits, and hmmsearch's own outputs to compare with."""

import difflib
import functools
import gzip
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from pyhmmer.easel import Alphabet, SequenceFile, TextSequence
from pyhmmer.plan7 import HMM, Background, HMMFile

from gpubio.hmmsearch.examples import example
from tests.hmmsearch.oracle import oracle_hits

needs_hmmsearch = pytest.mark.skipif(not shutil.which("hmmsearch"), reason="needs HMMER's hmmsearch on PATH")

# The lines that say who made a file, when and how fast.
_PROVENANCE = re.compile(
    r"# (HMMER|Copyright|Freely|Made by|The filters|Version|Option|Date|CPU time|Mc/sec)|#=GF AU|DATE  |HMMER3/"
)


def read(profiles, targets):
    with HMMFile(profiles) as hmms, SequenceFile(targets, digital=True, alphabet=Alphabet.amino()) as sequences:
        return list(hmms), list(sequences)


def protein(name, residues, description=""):
    return TextSequence(name=name, description=description, sequence=residues).digitize(Alphabet.amino())


@functools.cache
def small_search():
    """The example's profiles, and of its proteins those with hits and a few without."""
    hmms, proteome = read(*example())
    chosen = {*oracle_hits(hmms, proteome).table["target_index"], *range(40)}
    return hmms, [proteome[index] for index in sorted(chosen)]


@functools.cache
def small_hits():
    return oracle_hits(*small_search())


def write_inputs(folder, hmms, sequences):
    with (folder / "profiles.hmm").open("wb") as file:
        for hmm in hmms:
            hmm.write(file)
    records = (f">{s.name} {s.description}".rstrip() + f"\n{s.textize().sequence}\n" for s in sequences)
    (folder / "targets.faa").write_text("".join(records), encoding="utf-8")
    return folder / "profiles.hmm", folder / "targets.faa"


def run_hmmsearch(*arguments, program="hmmsearch"):
    subprocess.run([program, "--cpu", "0", *map(str, arguments)], check=True, capture_output=True)


def lines_of(path):
    text = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return [line for line in text.decode("latin-1").split("\n") if not _PROVENANCE.match(line)]


def rows_of(path):
    return [line for line in lines_of(path) if line and not re.match(r"#( |$)", line)]


def random_profile(rng, nodes, name="random", gaps=0.1):
    """Each node favours one residue. ``gaps`` is about how often a path leaves the match states."""
    hmm = HMM(Alphabet.amino(), nodes, name)
    amino = np.asarray(Background(Alphabet.amino()).residue_frequencies)
    favoured = np.eye(20)[rng.integers(20, size=nodes)] * rng.uniform(0, 0.7, (nodes, 1))
    emissions = favoured + (1 - favoured.sum(1, keepdims=True)) * rng.dirichlet(100 * amino, nodes)
    moves = np.hstack([rng.dirichlet(weights, nodes + 1) for weights in ([4 / gaps, 2, 2], [4, 4], [2, 1 + 60 * gaps])])
    moves[0, 5:] = moves[-1, 5:] = 1, 0
    moves[-1, :3] = 0.9, 0.1, 0
    np.asarray(hmm.match_emissions)[:] = np.vstack([np.eye(20)[0], emissions])
    np.asarray(hmm.insert_emissions)[:] = amino
    np.asarray(hmm.transition_probabilities)[:] = moves
    hmm.set_composition()
    hmm.set_consensus()
    location = -4 - np.log(nodes)
    statistics = hmm.evalue_parameters
    statistics.m_mu = location
    statistics.v_mu = location - 0.6
    statistics.f_tau = location / 2
    statistics.m_lambda = statistics.v_lambda = statistics.f_lambda = 0.71
    return hmm


def relative_of(rng, hmm, pieces=3, longest=25):
    """Stretches of the consensus, in order, with nodes skipped and residues of any kind put between them."""
    consensus = hmm.consensus.upper()
    letters = list("ACDEFGHIKLMNPQRSTVWY" * 3 + "BJZOUX*")
    at = rng.integers(hmm.M)
    parts = []
    for _ in range(pieces):
        length = rng.integers(1, longest)
        parts += [*rng.choice(letters, rng.choice([0, 0, 2, 9])), (2 * consensus)[at : at + length]]
        at = (at + length + rng.choice([0, 1, 5, 40, 150])) % hmm.M
    return "".join(parts)


def assert_stands_in(command, program, flags, inputs, *our_flags):
    """Every file that HMMER's program writes in the current folder comes out the same from our command."""
    before = {path: path.stat().st_mtime_ns for path in Path().iterdir()}
    run_hmmsearch(*flags.split(), *inputs, program=program)
    written = [path for path in Path().iterdir() if path.stat().st_mtime_ns != before.get(path)]
    expected = {path: lines_of(path) for path in written}
    if program == "hmmscan":  # before version 3.4, it had this line for --cpu 0
        expected = {path: [line for line in lines if "worker threads:" not in line] for path, lines in expected.items()}
    assert expected
    for path in written:
        path.unlink()
    outcome = command(program, "--cpu", "0", *flags.split(), *our_flags, *inputs)
    assert outcome.code == 0, outcome.err
    for path, lines in expected.items():
        assert lines_of(path) == lines, "\n".join(difflib.unified_diff(lines, lines_of(path), str(path)))[:2000]
