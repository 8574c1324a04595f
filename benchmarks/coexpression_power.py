"""How well each rule for the soft power recovers planted modules.

python -m benchmarks.coexpression_power --repeats 10

Recovery is a planted module's Jaccard index with the found module that is most like it, averaged over a data set.
A rule "fails" on a data set where that is under three quarters of what another rule reaches.
"""

import argparse
import itertools
import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd

from gpubio import coexpression
from gpubio.coexpression.data import NETWORK_CODES
from gpubio.coexpression.examples.simulation import plant_modules, recovery, simulate_expression
from gpubio.coexpression.method.soft_threshold import advised_power, lowest_fitting_power

Planted = tuple[np.ndarray, np.ndarray]


def with_a_batch(samples: int, seed: int) -> Planted:
    values, planted = plant_modules([100, 70, 50, 30], 300, samples, (0.95, 0.6), seed)
    shifts = np.random.default_rng([seed, 1]).normal(0, 1, (len(values), 1))
    return values + shifts * (np.arange(samples) % 2), planted


DESIGNS: dict[str, Callable[[int, int], Planted]] = {
    "even": lambda samples, seed: plant_modules([60] * 4, 0, samples, (0.854, 0.854), seed),
    "even, background": lambda samples, seed: plant_modules([60] * 4, 300, samples, (0.854, 0.854), seed),
    "weak": lambda samples, seed: plant_modules([60] * 4, 200, samples, (0.7, 0.7), seed),
    "tight": lambda samples, seed: plant_modules([120, 80, 50, 30], 250, samples, (0.98, 0.8), seed),
    "graded": lambda samples, seed: plant_modules([150, 100, 60, 40, 30], 100, samples, (0.95, 0.4), seed),
    "graded, background": lambda samples, seed: plant_modules([100, 70, 50, 30], 600, samples, (0.9, 0.5), seed),
    "batch": with_a_batch,
    "related": lambda samples, seed: simulate_expression(1000, samples, seed),
}
SAMPLES = (15, 25, 40, 80, 200)


def recovery_by_rule(values: np.ndarray, planted: np.ndarray, network_type: str) -> dict[str, float]:
    network = coexpression.build(values, network_type=network_type, device="cpu", threads=1, progress=False)
    advised = advised_power(network_type, values.shape[1])
    fitting = lowest_fitting_power(network.soft_threshold) or advised
    powers = {
        "default": network.power,
        "lowest fit": fitting,
        "lowest fit under 15": fitting if fitting < (30 if network_type == "signed" else 15) else advised,
        "table": advised,
    }
    scores = {}
    for power in dict.fromkeys(powers.values()):
        network = network if power == network.power else network.rewire(power=power, progress=False)
        scores[power] = recovery(planted, network.genes["module"].to_numpy()).mean()
    return {rule: scores[power] for rule, power in powers.items()}


def main(repeats: int) -> None:
    cases = list(itertools.product(NETWORK_CODES, DESIGNS, SAMPLES, range(repeats)))
    rows = [
        recovery_by_rule(*DESIGNS[design](samples, 10_000 + 1000 * repeat + samples), network_type)
        for network_type, design, samples, repeat in cases
    ]
    scores = pd.DataFrame(rows, pd.MultiIndex.from_tuples(cases, names=["network", "design", "samples", "repeat"]))
    for levels in (["network", "design"], ["network", "samples"], ["network"]):
        print(scores.groupby(levels, sort=False).mean().round(3).to_string(), end="\n\n")
    failures = scores.lt(0.75 * scores.max(axis=1), axis=0).groupby("network", sort=False).sum()
    print(f"Failures in {len(scores) // len(failures)} data sets", failures.to_string(), sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--repeats", type=int, default=10)
    warnings.simplefilter("ignore")
    main(parser.parse_args().repeats)
