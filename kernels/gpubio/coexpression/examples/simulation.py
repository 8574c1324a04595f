"""Simulating expression data with planted modules, and scoring how well those are found."""

from collections.abc import Sequence

import numpy as np

BACKGROUND_SHARE = 0.25
GLOBAL_FACTORS = 4


def simulate_expression(genes: int, samples: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Return log-scale values of genes x samples, and each gene's planted module (0 for background).

    The data have what makes real data slow to cluster: modules of dozens to thousands of genes, a few hubs and many
    weak members, related eigengenes, genes pulled by a second module, global factors, and a quarter of the genes in no
    module at all.
    """
    random = np.random.default_rng(seed)
    modules = max(2, round(genes**0.5 / 3.5))
    shares = np.arange(1, modules + 1) ** -0.9
    planted = random.choice(modules + 1, genes, p=[BACKGROUND_SHARE, *shares * (1 - BACKGROUND_SHARE) / shares.sum()])

    programmes = random.standard_normal((max(2, modules // 4), samples))
    relatedness = random.uniform(0, 0.9, (modules + 1, 1))
    own = random.standard_normal((modules + 1, samples))
    eigengenes = relatedness * programmes[random.integers(len(programmes), size=modules + 1)]
    eigengenes += np.sqrt(1 - relatedness**2) * own

    kme = np.where(planted > 0, 0.4 + 0.59 * random.beta(2, 1.5, genes), 0)[:, None]
    second = random.uniform(-0.5, 0.5, (genes, 1)) * np.sqrt(1 - kme**2)
    values = random.standard_normal((genes, samples)) * np.sqrt(1 - kme**2 - second**2)
    values += kme * random.choice([1, -1], (genes, 1), p=[0.75, 0.25]) * eigengenes[planted]
    values += second * eigengenes[random.integers(1, modules + 1, genes)]
    # Batches, cell-type mix and the like touch every gene, and give real data their broad spread of correlations.
    values += random.normal(0, 0.25, (genes, GLOBAL_FACTORS)) @ random.standard_normal((GLOBAL_FACTORS, samples))
    values *= random.lognormal(-1, 0.4, (genes, 1))
    values += random.uniform(6, 12, (genes, 1))
    return values, planted


def plant_modules(
    sizes: Sequence[int], background: int, samples: int, kme: tuple[float, float], seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Return centred values with independent modules, and each gene's module (0 for background).

    Within a module, the genes' correlation with its eigengene falls evenly from ``kme[0]`` to ``kme[1]``.
    """
    random = np.random.default_rng(seed)
    planted = np.repeat([*range(1, len(sizes) + 1), 0], [*sizes, background])
    strength = np.concatenate([*(np.linspace(*kme, size) for size in sizes), np.zeros(background)])[:, None]
    eigengenes = random.standard_normal((len(sizes) + 1, samples))
    noise = random.standard_normal((len(planted), samples))
    return strength * eigengenes[planted] + np.sqrt(1 - strength**2) * noise, planted


def simulate_counts(centred: np.ndarray, seed: int = 0) -> np.ndarray:
    """Draw negative binomial read counts that follow ``centred``, from libraries of unequal size."""
    random = np.random.default_rng(seed)
    level = random.lognormal(5, 1.5, (len(centred), 1))
    depth = random.lognormal(0, 0.5, centred.shape[1])
    shape = 1 / (0.02 + 2 / level)
    return random.poisson(random.gamma(shape, level * depth * 2 ** (0.7 * centred) / shape))


def recovery(planted: np.ndarray, found: np.ndarray) -> np.ndarray:
    """Return each planted module's Jaccard index with the found module that is most like it. Label 0 is no module."""
    shared = np.zeros((planted.max() + 1, found.max() + 1))
    np.add.at(shared, (planted, found), 1)
    either = shared.sum(axis=1, keepdims=True) + shared.sum(axis=0) - shared
    return (shared / np.maximum(either, 1))[1:, 1:].max(axis=1, initial=0)
