"""The benchmark case of each analysis: a job of any size, its baseline, and a check of the answer."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gpubio import align, cell, coexpression, epistasis, hmmsearch, pbn

PERTURBATION = 0.005
REPLICATES = 16
GENOME_LENGTH = 2**22
READ_LENGTH = 150
COVERAGE_BIN = 512


class Case(NamedTuple):
    """One job, at one size."""

    run_baseline: Callable[[], Any]
    run_gpubio: Callable[..., Any]
    """This takes ``device``, ``threads`` and ``progress``."""
    is_right: Callable[[Any, Any], bool]
    """This takes an answer, and the first answer that was given at this size."""


class Workload(NamedTuple):
    work: str
    unit: str
    baseline: str
    sizes: tuple[int, ...]
    smallest: int
    exponent: int
    """The time grows as the size to this power."""
    case: Callable[[int], Case]


def adjusted_rand_index(a: ArrayLike, b: ArrayLike) -> float:
    """How well two labellings agree. It is 1 for the same groups, whatever their numbers, and about 0 by chance."""
    table = pd.crosstab(np.asarray(a), np.asarray(b)).to_numpy(float)

    def pairs(counts: np.ndarray) -> float:
        return float((counts * (counts - 1) / 2).sum())

    rows = pairs(table.sum(axis=1))
    columns = pairs(table.sum(axis=0))
    expected = rows * columns / pairs(table.sum())
    most = (rows + columns) / 2
    return 1.0 if most == expected else (pairs(table) - expected) / (most - expected)


def _coexpression(genes: int) -> Case:
    """An answer is the tree's heights and the modules. The baseline stops before the modules."""
    from gpubio.bench import baselines
    from gpubio.coexpression.examples.simulation import simulate_expression

    values, planted = simulate_expression(genes, 100)

    def run_gpubio(**job: Any) -> tuple[np.ndarray, Any]:
        network = coexpression.build(values, genes_in="rows", power=6, tom_type="unsigned", **job)
        return np.sort(network.tree["height"]), network.genes["module"]

    def is_right(answer: Any, first: Any) -> bool:
        heights, modules = answer
        finds_modules = modules is None or adjusted_rand_index(modules, planted) > 0.2
        return finds_modules and np.allclose(heights, first[0], atol=1e-3)

    return Case(lambda: (baselines.gene_tree(values, 6), None), run_gpubio, is_right)


def _epistasis(snps: int) -> Case:
    """An answer is the best accuracy and the SNPs that reach it. The baseline names no SNPs."""
    from gpubio.bench import baselines, inputs

    calls, status = inputs.simulate_study(snps, 1600)
    by_snp = np.ascontiguousarray(calls.T)

    def run_gpubio(**job: Any) -> tuple[float, list[int]]:
        names = {f"snp{number}": number for number in range(snps)}
        frame = pd.DataFrame(calls, columns=list(names), copy=False)
        best = epistasis.search(frame, status=status, min_order=3, folds=1, **job).summary.iloc[0]
        return best["overall_ba"], [names[name] for name in best["snps"].split(",")]

    def is_right(answer: Any, first: Any) -> bool:
        accuracy, triple = answer
        recounted = baselines.best_triple(by_snp[triple], status) if triple else accuracy
        return bool(np.allclose([recounted, first[0]], accuracy, atol=1e-6))

    return Case(lambda: (baselines.best_triple(by_snp, status), []), run_gpubio, is_right)


def _four_probabilities(model: "pbn.Model", precision: float, **options: Any) -> np.ndarray:
    found = pbn.steady_state(model, queries=model.nodes[:4], perturbation=PERTURBATION, precision=precision, **options)
    return found.table["probability"].to_numpy()


@functools.cache
def _network() -> tuple["pbn.Model", np.ndarray]:
    """Return a network, and its probabilities from an independent run."""
    model = pbn.random_network(40)
    return model, _four_probabilities(model, 0.002, device="cpu", seed=1, progress=False)


def _pbn(inverse_precision: int) -> Case:
    from gpubio.bench import baselines

    model, known = _network()
    precision = 1 / inverse_precision

    def run_baseline() -> np.ndarray | None:
        return baselines.PbnSimulator(model, PERTURBATION).two_state([0, 1, 2, 3], precision, math.inf)

    def is_right(answer: np.ndarray, first: np.ndarray) -> bool:
        tolerance = 10 * precision  # the two-state rule's intervals are several times too narrow
        return bool(abs(answer - first).max() < tolerance and abs(answer - known).max() < tolerance + 0.004)

    return Case(run_baseline, functools.partial(_four_probabilities, model, precision), is_right)


def _cell(particles: int) -> Case:
    """gpubio shares the particles among replicates, and the baseline has them all in one box."""
    from gpubio.bench import baselines, inputs

    per_replicate = 2 * (particles // (2 * REPLICATES))
    model = inputs.binding(per_replicate)
    expected = REPLICATES * per_replicate * inputs.BOUND_SHARE_AT_END
    reactions = cell.plan(model).reactions
    p_bind, p_unbind = reactions["probability"]
    run_baseline = functools.partial(
        baselines.bound_at_end,
        count=REPLICATES * per_replicate,
        edge=(particles / inputs.DENSITY) ** (1 / 3),
        steps=inputs.BINDING_STEPS,
        step_sd=math.sqrt(2 * model.species[0].diffusion * inputs.BINDING_TIME_STEP),
        radius=reactions["radius"][0],
        p_bind=p_bind,
        p_unbind=p_unbind,
    )

    def run_gpubio(**job: Any) -> float:
        return cell.simulate(model, replicates=REPLICATES, **job).counts.groupby("replicate")["C"].last().sum()

    def is_right(answer: float, _first: float) -> bool:
        return bool(abs(answer - expected) < 0.02 * expected + 3 * math.sqrt(expected))

    return Case(run_baseline, run_gpubio, is_right)


@functools.cache
def _proteome() -> tuple[list[Any], list[Any], np.ndarray]:
    """Return the example's profiles and proteins, and the number of hits that pyhmmer finds in each protein."""
    import pyhmmer

    profiles, proteins = hmmsearch.example()
    with pyhmmer.plan7.HMMFile(profiles) as file:
        hmms = list(file)
    with pyhmmer.easel.SequenceFile(proteins, digital=True) as fasta:
        sequences = list[Any](fasta)
    found = [hit.name for hits in pyhmmer.hmmsearch(hmms, sequences, bit_cutoffs="gathering") for hit in hits.reported]
    return hmms, sequences, np.array([found.count(sequence.name) for sequence in sequences])


def _hmmsearch(proteins: int) -> Case:
    from gpubio.bench import baselines

    hmms, sequences, hits = _proteome()
    records = [f">{sequence.name}\n{sequence.textize().sequence}\n" for sequence in sequences]
    chosen = (np.arange(proteins) % len(sequences)).tolist()
    fasta = "".join(records[number] for number in chosen).encode()
    targets = [sequences[number] for number in chosen]

    def run_gpubio(**job: Any) -> int:
        return len(hmmsearch.search(hmms, fasta, cutoffs="gathering", **job).table)

    def is_right(answer: int, _first: int) -> bool:
        return bool(answer == hits[chosen].sum())

    return Case(lambda: baselines.profile_hits(hmms, targets), run_gpubio, is_right)


@functools.cache
def _genome() -> tuple[bytes, dict[bytes, int], Any]:
    """Return a random genome, the baseline's table of its seeds, and gpubio's index of it."""
    from gpubio.bench import baselines

    genome = np.random.default_rng(0).choice(np.frombuffer(b"ACGT", np.uint8), GENOME_LENGTH).tobytes()
    return genome, baselines.seed_table(genome), align.build_index({"genome": genome}, device="cpu", progress=False)


def _bases_per_bin(starts: np.ndarray) -> np.ndarray:
    """The coverage that reads with these starts give. A read may reach into the next bin."""
    bins = GENOME_LENGTH // COVERAGE_BIN
    first_bin, offset = np.divmod(starts.clip(0), COVERAGE_BIN)
    inside = np.minimum(READ_LENGTH, COVERAGE_BIN - offset)
    bases = np.bincount(first_bin, inside, bins + 1) + np.bincount(first_bin + 1, READ_LENGTH - inside, bins + 1)
    return bases[:bins]


def _align(reads: int) -> Case:
    from gpubio.bench import baselines

    genome, seeds, index = _genome()
    simulated = align.simulate_reads({"genome": genome}, pairs=reads)
    fastq = simulated.reads
    true_starts = simulated.truth["position"].to_numpy()[::2] - 1

    def run_gpubio(**job: Any) -> np.ndarray:
        coverage = align.map_reads(index, fastq, interleaved=False, **job).coverage
        bases = coverage["depth"] * (coverage["end"] - coverage["start"] + 1)
        return np.bincount((coverage["start"] - 1) // COVERAGE_BIN, bases)

    def is_right(answer: np.ndarray, _first: np.ndarray) -> bool:
        return bool(abs(answer - _bases_per_bin(true_starts)).sum() < 0.01 * READ_LENGTH * reads)

    return Case(lambda: _bases_per_bin(baselines.read_starts(genome, seeds, fastq)), run_gpubio, is_right)


WORKLOADS = {
    "coexpression": Workload(
        "A weighted network of 100 samples, to merged modules",
        "genes",
        "NumPy and SciPy in float64, only as far as the tree",
        (250, 500, 1000, 2000, 4000, 8000, 16_000),
        200,
        3,
        _coexpression,
    ),
    "epistasis": Workload(
        "All triples in 1,600 people, without folds",
        "SNPs",
        "A compiled loop over people",
        (25, 50, 100, 200, 400, 800, 1600, 3200),
        3,
        3,
        _epistasis,
    ),
    "pbn": Workload(
        "Four long-run probabilities of a random network of 40 nodes, with noise of 0.005",
        "1 / precision",
        "The published design, compiled: one trajectory, and the two-state rule",
        (100, 300, 1000, 3000, 10_000, 30_000),
        10,
        2,
        _pbn,
    ),
    "cell": Workload(
        "A + B ⇌ C for 1,000 steps, in 16 replicates",
        "particles in all",
        "NumPy with SciPy's k-d tree, in one box",
        (1000, 3000, 10_000, 30_000, 100_000, 300_000, 1_000_000, 3_000_000),
        1000,
        1,
        _cell,
    ),
    "hmmsearch": Workload(
        "12 Pfam families against a bacterial proteome, repeated; so rich in hits that domains take most of the time",
        "proteins",
        "pyhmmer on one thread",
        (100, 300, 1000, 3000, 10_000, 30_000, 100_000),
        1,
        1,
        _hmmsearch,
    ),
    "align": Workload(
        "Single reads of 150 bases on a random genome of 4 Mb, to SAM",
        "reads",
        "A Python dictionary of seeds, without gaps or records",
        (1000, 3000, 10_000, 30_000, 100_000, 300_000, 1_000_000),
        100,
        1,
        _align,
    ),
}
