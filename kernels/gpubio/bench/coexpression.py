"""Expression data with planted modules."""

import numpy as np

BACKGROUND_SHARE = 0.25
GLOBAL_FACTORS = 4


def simulate_expression(genes: int, samples: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Log-scale values, genes x samples, and each gene's planted module (0 for background).

    What makes real data slow to cluster is there: modules from dozens to thousands of genes, a few hubs and many weak
    members, related eigengenes, genes pulled by a second module, global factors, and a quarter of the
    genes in no module at all.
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
