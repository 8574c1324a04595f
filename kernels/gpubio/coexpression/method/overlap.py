"""From correlations to overlaps: WGCNA's weighted network, or FastGCN's network of edges."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gpubio.coexpression.backend import kernels
from gpubio.coexpression.data import NETWORK_CODES, THRESHOLD, UNSIGNED, AdjacencyRule
from gpubio.coexpression.method import soft_threshold
from gpubio.coexpression.method.edge_tests import PairTest, least_edge_correlation
from gpubio.coexpression.options import WiringOptions
from gpubio.runtime.compute.devices import DeviceArray
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.notes import warning


@dataclass(frozen=True)
class Wiring:
    options: WiringOptions
    rule: AdjacencyRule
    connectivity: np.ndarray
    fit: pd.DataFrame
    test: PairTest | None
    """Set in threshold mode."""
    notes: list[str]

    @property
    def leaves(self) -> np.ndarray:
        """The genes of the tree. Threshold mode leaves out those without an edge."""
        return np.arange(len(self.connectivity)) if self.test is None else np.flatnonzero(self.connectivity)

    @property
    def ignores_sign(self) -> bool:
        return self.rule.kind in (UNSIGNED, THRESHOLD)

    def findings(self) -> dict[str, Any]:
        if self.test is None:
            return {"power": self.rule.parameter}
        edges = int(self.connectivity.sum()) // 2
        return {"edges": edges, "least_abs_r": self.rule.parameter, "pair_test": dataclasses.asdict(self.test)}

    @classmethod
    def from_findings(
        cls, options: WiringOptions, findings: dict[str, Any], k: np.ndarray, fit: pd.DataFrame, notes: list[str]
    ) -> "Wiring":
        if "power" in findings:
            return cls(
                options, AdjacencyRule(NETWORK_CODES[options.network_type], findings["power"]), k, fit, None, notes
            )
        rule = AdjacencyRule(THRESHOLD, findings["least_abs_r"])
        return cls(options, rule, k, fit, PairTest(**findings["pair_test"]), notes)


def wire(job: Job, store: DeviceArray, mode: str, options: WiringOptions, samples: int) -> tuple[Wiring, DeviceArray]:
    """Fill the store's upper triangle. Also returns the leaves' overlaps as a full square, for linkage to use up."""
    return (_wire_weighted if mode == "weighted" else _wire_threshold)(job, store, options, samples)


def restore_overlaps(job: Job, store: DeviceArray, wiring: Wiring) -> None:
    """Fill the store's upper triangle as an earlier ``wire`` did."""
    kernels(job).mirror_correlations(job, store)
    if wiring.test is None:
        _topological_overlap(job, store, wiring.rule, wiring.options)
    else:
        bits, degree = kernels(job).edge_bits(job, store, wiring.rule.parameter)
        _shared_neighbours(job, store, bits, np.maximum(degree, 1), wiring.leaves)


def _wire_weighted(job: Job, store: DeviceArray, options: WiringOptions, samples: int) -> tuple[Wiring, DeviceArray]:
    kind = NETWORK_CODES[options.network_type]
    with job.stage("scale-free fit"):
        kernels(job).mirror_correlations(job, store)
        fit = soft_threshold.fit_table(kernels(job).power_connectivities(job, store, kind))
        job.show_early("soft_threshold", fit.copy())
    power, notes = (
        soft_threshold.pick_power(fit, options.network_type, samples)
        if options.power == "auto"
        else (options.power, [])
    )
    rule = AdjacencyRule(kind, power)
    k, work = _topological_overlap(job, store, rule, options)
    return Wiring(options, rule, k, fit, None, notes), work


def _topological_overlap(
    job: Job, store: DeviceArray, rule: AdjacencyRule, options: WiringOptions
) -> tuple[np.ndarray, DeviceArray]:
    with job.stage("topological overlap"):
        work = job.xp.empty_like(store)
        k = kernels(job).adjacency(job, store, rule, rule.kind == UNSIGNED and options.tom_type == "signed", work)
        kernels(job).triangle_product(job, work, store, True)
    with job.stage("scaling the overlap"):
        kernels(job).finish_overlap(job, store, work, k, options.tom_denominator == "mean")
    return k, work


def _wire_threshold(job: Job, store: DeviceArray, options: WiringOptions, samples: int) -> tuple[Wiring, DeviceArray]:
    with job.stage("edges"):
        kernels(job).mirror_correlations(job, store)
        test = PairTest.of(job, store, options.test, samples)
        rule = AdjacencyRule(THRESHOLD, least_edge_correlation(job, store, test, options))
        bits, degree = kernels(job).edge_bits(job, store, rule.parameter)
    notes = []
    if options.test != "student":
        notes.append(
            "FastGCN's z test ranks pairs within this data set and controls no error rate: noise gets edges too."
        )
    if not degree.any():
        notes.append(warning("No pair of genes passes the test. Lower its threshold, or use weighted mode."))
    no_fit = pd.DataFrame(columns=soft_threshold.FIT_COLUMNS, dtype=float)
    wiring = Wiring(options, rule, degree, no_fit, test, notes)
    return wiring, _shared_neighbours(job, store, bits, degree, wiring.leaves)


def _shared_neighbours(
    job: Job, store: DeviceArray, bits: DeviceArray, degree: np.ndarray, leaves: np.ndarray
) -> DeviceArray:
    with job.stage("shared neighbours"):
        work = job.xp.empty((len(leaves), len(leaves)), store.dtype)
        kernels(job).shared_neighbours(job, bits, degree, leaves, store, work)
    return work
