import shutil
import subprocess

import numpy as np
import pytest
from pyhmmer.plan7 import Background

from gpubio import InputError
from gpubio.hmmsearch import example, letter_heights, read_profiles
from tests.hmmsearch.families import small_hits


@pytest.fixture(scope="module")
def hmms():
    return read_profiles(example()[0]).hmms


def test_stacks_are_as_tall_as_the_relative_entropy(hmms):
    for hmm in hmms:
        heights = letter_heights(hmm)
        assert heights.index.tolist() == list(range(1, hmm.M + 1))
        expected = hmm.mean_match_relative_entropy(Background(hmm.alphabet))
        assert heights.sum(axis=1).mean() == pytest.approx(expected, abs=1e-4)
        assert "".join(heights.idxmax(axis=1)) == hmm.consensus.upper()


def test_a_residue_that_is_never_emitted_has_no_height(hmms):
    hmm = hmms[0].copy()
    np.asarray(hmm.match_emissions)[1] = np.eye(20)[18]
    first = letter_heights(hmm).loc[1]
    assert first["W"] == first.sum() == pytest.approx(-np.log2(0.0114135))


@pytest.mark.skipif(not shutil.which("hmmlogo"), reason="needs HMMER's hmmlogo on PATH")
def test_heights_are_hmmlogos(hmms, tmp_path):
    with (tmp_path / "one.hmm").open("wb") as file:
        hmms[0].write(file)
    printed = subprocess.check_output(["hmmlogo", "--no_indel", tmp_path / "one.hmm"], text=True)
    expected = [line.split()[1:21] for line in printed.splitlines() if line[0].isdigit()]
    np.testing.assert_allclose(letter_heights(hmms[0]), np.array(expected, float), atol=1e-3)


def test_the_logo_of_the_hits_resembles_the_profiles(hmms):
    found = small_hits().letter_heights("ABC_tran")
    expected = letter_heights(hmms[0])
    assert found.shape == expected.shape
    tallest = expected.sum(axis=1).nlargest(10).index
    assert found.loc[tallest].idxmax(axis=1).equals(expected.loc[tallest].idxmax(axis=1))
    assert found.equals(small_hits().letter_heights(0))


def test_a_profile_without_hits_has_an_empty_logo():
    assert small_hits().letter_heights("Terpene_synth").to_numpy().max() < 1e-6
    with pytest.raises(InputError, match="no profile 'absent'"):
        small_hits().letter_heights("absent")
