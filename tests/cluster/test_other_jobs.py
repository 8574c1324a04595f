"""A checkpoint must never lend its pieces to another job, whatever it is that differs."""

import functools

import numpy as np
import pytest

from gpubio import InputError, align, cell, epistasis, hmmsearch, pbn
from tests.cluster.jobs import binding, saved, study

pytestmark = pytest.mark.filterwarnings("ignore::gpubio.DataWarning")


def mdr():
    genotypes, status = study()[0][:, :12], study()[1]
    first = {"genotypes": genotypes, "status": status, "max_order": 2, "folds": 3, "permutations": 3}
    changes = {"genotypes": genotypes[::-1], "status": status[::-1], "covariates": np.arange(200) % 7, "folds": 4}
    changes |= {"top": 3, "threshold": 1.5, "tie": "unaffected", "permutations": 4, "permutation_test": "explicit"}
    return epistasis.search, first, changes | {"keep": 6, "min_order": 2, "seed": 1}


def steady_state():
    first = {"model": pbn.random_network(8), "queries": ["x0", "x1"], "perturbation": 0.02}
    changes = {"model": pbn.random_network(8, seed=1), "queries": ["x0", "x2"], "perturbation": 0.1, "update": "async"}
    changes |= {"clamp": {"x3": 1}, "non_perturbed": ["x0"], "start": {"x0": 1}, "precision": 0.002}
    return pbn.steady_state, first, changes | {"confidence": 0.5, "method": "two_state", "seed": 1}


def screen():
    first = {"model": pbn.random_network(6), "queries": ["x0"], "perturbation": 0.02, "nodes": ["x1", "x2"]}
    changes = {"model": pbn.random_network(6, parents=2), "queries": ["x3"], "nodes": ["x1", "x4"], "pairs": True}
    return pbn.screen, first, changes


def replicates():
    first = {"model": binding(), "replicates": 2, "time": 0.02, "seed": 0}
    changes = {"model": binding().with_changes(diffusion={"A": 3}), "time": 0.03, "dt": 0.0005, "volume": 2}
    changes |= {"replicates": 3, "record_every": 0.01, "first_passage": {"C": 2}, "selection": "distance"}
    return cell.simulate, first, changes | {"frame_every": 0.01, "seed": 1}


def profiles():
    hmms, proteome = hmmsearch.example()
    records = proteome.read_bytes().split(b">")
    first = {"profiles": hmms, "targets": b">".join(records[:60])}
    changes = {"targets": b">".join(records[:70]), "cutoffs": "gathering", "E": 1e-9, "Z": 1e6, "F1": 1e-9}
    return hmmsearch.search, first, changes | {"bias_filter": False, "null2": False}


def reads():
    genomes = [align.simulate_genome(20_000, seed=seed) for seed in range(2)]
    run = align.simulate_reads(genomes[0], pairs=100)
    first = {"reference": genomes[0], "reads": run.reads, "mates": run.mates, "check_library": False}
    changes = {"reference": genomes[1], "mates": None, "scores": "arioc", "end_to_end": True, "bisulfite": True}
    return align.map_reads, first, changes | {"insert_size": (100, 5)}


@pytest.mark.parametrize("job", [mdr, steady_state, screen, replicates, profiles, reads])
def test_a_changed_job_is_refused_or_gets_its_own_result(job, tmp_path):
    function, first, changes = job()
    run = functools.partial(function, **first, device="cpu", progress=False)
    run(checkpoint=tmp_path)
    for name, value in changes.items():
        own = saved(run(**{name: value}))
        try:
            outcome = saved(run(**{name: value}, checkpoint=tmp_path))
        except InputError as error:
            outcome = "refused" if "is of another job" in str(error) else error
        assert outcome in (own, "refused"), name


def test_a_refusal_names_only_what_was_changed(tmp_path):
    function, first, _ = mdr()
    function(**first, checkpoint=tmp_path)
    with pytest.raises(InputError, match=r"another job: its folds was '3', not '4'\. Choose"):
        function(**first | {"folds": 4}, checkpoint=tmp_path)
