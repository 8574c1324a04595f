"""For each analysis: a job of any size, its baseline, and how its answer is checked."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

NOISE = 0.005


class Contest(NamedTuple):
    baseline: Callable[[], Any]
    ours: Callable[..., Any]
    """Takes ``device``, ``threads`` and ``progress``."""
    is_right: Callable[[Any, Any], bool]
    """Takes an answer, and the first that any contestant gave at this size."""


class Workload(NamedTuple):
    work: str
    unit: str
    baseline: str
    sizes: tuple[int, ...]
    smallest: int
    power: int
    """How the time grows with the size."""
    contest: Callable[[int], Contest]


def _coexpression(genes: int) -> Contest:
    from gpubio import coexpression
    from gpubio.bench import agreement, baselines
    from gpubio.coexpression.examples.simulation import simulate_expression

    values, planted = simulate_expression(genes, 100)

    def ours(**where: Any) -> tuple[np.ndarray, Any]:
        network = coexpression.build(values, genes_in="rows", power=6, tom_type="unsigned", **where)
        return np.sort(network.tree["height"]), network.genes["module"]

    def is_right(answer: Any, first: Any) -> bool:
        finds_modules = answer[1] is None or agreement.adjusted_rand_index(answer[1], planted) > 0.2
        return finds_modules and np.allclose(answer[0], first[0], atol=1e-3)

    return Contest(lambda: (baselines.gene_tree(values, 6), None), ours, is_right)


def _epistasis(snps: int) -> Contest:
    from gpubio import epistasis
    from gpubio.bench import baselines
    from gpubio.bench.epistasis import simulate_study

    calls, status = simulate_study(snps, 1600)
    by_snp = np.ascontiguousarray(calls.T)

    def ours(**where: Any) -> tuple[float, list[int]]:
        names = {f"snp{number}": number for number in range(snps)}
        frame = pd.DataFrame(calls, columns=list(names), copy=False)
        best = epistasis.search(frame, status=status, min_order=3, folds=1, **where).summary.iloc[0]
        return best["overall_ba"], [names[name] for name in best["snps"].split(",")]

    def is_right(answer: Any, first: Any) -> bool:
        recounted = baselines.best_triple(by_snp[answer[1]], status) if answer[1] else answer[0]
        return bool(np.allclose([recounted, first[0]], answer[0], atol=1e-6))

    return Contest(lambda: (baselines.best_triple(by_snp, status), []), ours, is_right)


@functools.cache
def _network() -> tuple[Any, np.ndarray]:
    from gpubio import pbn

    model = pbn.random_network(40)
    known = pbn.steady_state(
        model, queries=model.nodes[:4], perturbation=NOISE, precision=0.002, device="cpu", seed=1, progress=False
    )
    return model, known.table["probability"].to_numpy()


def _pbn(sharpness: int) -> Contest:
    from gpubio import pbn
    from gpubio.bench.pbn import Baseline

    model, known = _network()
    precision = 1 / sharpness

    def ours(**where: Any) -> np.ndarray:
        return (
            pbn.steady_state(model, queries=model.nodes[:4], perturbation=NOISE, precision=precision, **where)
            .table["probability"]
            .to_numpy()
        )

    def is_right(answer: np.ndarray, first: np.ndarray) -> bool:
        """The two-state rule's intervals are several times too narrow."""
        return bool(abs(answer - first).max() < 10 * precision and abs(answer - known).max() < 10 * precision + 0.004)

    return Contest(lambda: Baseline(model, NOISE).two_state([0, 1, 2, 3], precision, math.inf), ours, is_right)


def _cell(particles: int) -> Contest:
    from gpubio import cell
    from gpubio.bench import baselines
    from gpubio.bench.cell import BOUND_SHARE_AT_END, DENSITY, binding

    model = binding(2 * (particles // 32))
    expected = 32 * (particles // 32) * BOUND_SHARE_AT_END
    rules = cell.plan(model).reactions
    spread = math.sqrt(2 * model.species[0].diffusion * 0.001)
    inputs: tuple[Any, ...] = (
        32 * (particles // 32),
        (particles / DENSITY) ** (1 / 3),
        1000,
        spread,
        rules["radius"][0],
        *rules["probability"],
    )

    def ours(**where: Any) -> float:
        return cell.simulate(model, replicates=16, **where).counts.groupby("replicate")["C"].last().sum()

    def is_right(answer: float, _first: float) -> bool:
        return bool(abs(answer - expected) < 0.02 * expected + 3 * math.sqrt(expected))

    return Contest(functools.partial(baselines.bound_at_end, *inputs), ours, is_right)


@functools.cache
def _proteome() -> tuple[list[Any], list[Any], np.ndarray]:
    """With each protein's hits, by pyhmmer."""
    import pyhmmer

    from gpubio import hmmsearch

    profiles, proteins = hmmsearch.example()
    with pyhmmer.plan7.HMMFile(profiles) as one, pyhmmer.easel.SequenceFile(proteins, digital=True) as other:
        hmms = list(one)
        sequences = list[Any](other)
    found = [hit.name for hits in pyhmmer.hmmsearch(hmms, sequences, bit_cutoffs="gathering") for hit in hits.reported]
    return hmms, sequences, np.array([found.count(sequence.name) for sequence in sequences])


def _hmmsearch(proteins: int) -> Contest:
    from gpubio import hmmsearch
    from gpubio.bench import baselines

    hmms, sequences, hits = _proteome()
    texts = [f">{s.name}\n{s.textize().sequence}\n" for s in _proteome()[1]]
    chosen = (np.arange(proteins) % len(sequences)).tolist()
    fasta = "".join(texts[number] for number in chosen).encode()
    block = [sequences[number] for number in chosen]

    def ours(**where: Any) -> int:
        return len(hmmsearch.search(hmms, fasta, cutoffs="gathering", **where).table)

    return Contest(
        lambda: baselines.profile_hits(hmms, block), ours, lambda answer, _: bool(answer == hits[chosen].sum())
    )


@functools.cache
def _genome() -> tuple[bytes, dict[bytes, int], Any]:
    from gpubio import align
    from gpubio.bench import baselines

    genome = np.random.default_rng(0).choice(np.frombuffer(b"ACGT", np.uint8), 2**22).tobytes()
    return genome, baselines.seed_table(genome), align.build_index({"genome": genome}, device="cpu", progress=False)


def _align(reads: int) -> Contest:
    from gpubio import align
    from gpubio.bench import baselines

    genome, table, index = _genome()
    run = align.simulate_reads({"genome": genome}, pairs=reads)
    fastq = run.reads
    truth = run.truth["position"].to_numpy()[::2] - 1

    def covered(starts: np.ndarray) -> np.ndarray:
        """The bases of 150-base reads in each stretch of 512."""
        first = starts.clip(0) // 512
        inside = np.minimum(150, 512 - starts.clip(0) % 512)
        return (np.bincount(first, inside, 2**13 + 1) + np.bincount(first + 1, 150 - inside, 2**13 + 1))[: 2**13]

    def ours(**where: Any) -> np.ndarray:
        coverage = align.map_reads(index, fastq, interleaved=False, **where).coverage
        return np.bincount(
            (coverage["start"] - 1) // 512, coverage["depth"] * (coverage["end"] - coverage["start"] + 1)
        )

    def is_right(answer: np.ndarray, _first: np.ndarray) -> bool:
        return bool(abs(answer - covered(truth)).sum() < 0.01 * 150 * reads)

    return Contest(lambda: covered(baselines.read_starts(genome, table, fastq)), ours, is_right)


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
