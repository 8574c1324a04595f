"""Against R WGCNA, which must be installed (Debian: r-cran-wgcna and libopenblas0-pthread).

python -m benchmarks.wgcna race       the whole command on 5,000 genes x 128 samples, on the CPU
python -m benchmarks.wgcna agreement  the modules under random options, on simulated and on real data
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.timing import print_stages, report
from gpubio import coexpression, load
from gpubio.bench.cases import adjusted_rand_index
from gpubio.coexpression.examples.simulation import simulate_expression
from gpubio.runtime.compute import host

R_NAMES = {
    "power": "power",
    "network_type": "networkType",
    "tom_type": "TOMType",
    "tom_denominator": "TOMDenom",
    "correlation": "corType",
    "max_p_outliers": "maxPOutliers",
    "deep_split": "deepSplit",
    "min_module_size": "minModuleSize",
    "reassign_threshold": "reassignThreshold",
    "merge_height": "mergeCutHeight",
    "pam_respects_tree": "pamRespectsDendro",
}
# These two slow OpenBLAS down, for R and for NumPy alike.
ENVIRONMENT = {
    name: value for name, value in os.environ.items() if name not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
}


def run_r(folder: Path, jobs: list[tuple[Path, dict[str, Any]]]) -> tuple[list[pd.Series], list[float]]:
    """Each job's labels, and the seconds of its call."""

    def as_r(value: Any) -> str:
        return str(value).upper() if isinstance(value, bool) else repr(value)

    rows = [
        (
            path,
            folder / f"r_{number}.csv",
            ", ".join(f"{R_NAMES[name]} = {as_r(value)}" for name, value in options.items()),
        )
        for number, (path, options) in enumerate(jobs)
    ]
    pd.DataFrame(rows, columns=["expression", "labels", "arguments"]).to_csv(folder / "jobs.tsv", sep="\t", index=False)
    command = ["Rscript", str(Path(__file__).with_name("blockwise_modules.R")), str(folder / "jobs.tsv")]
    output = subprocess.run(command, env=ENVIRONMENT, check=True, stdout=subprocess.PIPE, text=True).stdout
    return [pd.read_csv(labels)["module"] for _, labels, _ in rows], [
        float(word) for word in output.split()[-len(jobs) :]
    ]


def write_table(values: np.ndarray, path: Path) -> Path:
    pd.DataFrame(values).add_prefix("s").add_prefix("g", axis=0).to_csv(path, float_format="%.5f")
    return path


def race(folder: Path, repeats: int) -> None:
    table = write_table(simulate_expression(5000, 128)[0], folder / "expression.csv")
    command = [str(Path(sys.executable).with_name("gpubio")), "coexpression", str(table), "--device", "cpu"]
    command += ["--out", str(folder / "result")]
    subprocess.run(command, env=ENVIRONMENT, check=True)  # compiles, and picks the power that R is then given
    power = load(folder / "result").power
    ours = []
    r_whole = []
    r_call = []
    for _ in range(repeats):
        started = time.perf_counter()
        subprocess.run(command, env=ENVIRONMENT, check=True, capture_output=True)
        between = time.perf_counter()
        (labels,), seconds = run_r(folder, [(table, {"power": power})])
        ours.append(between - started)
        r_whole.append(time.perf_counter() - between)
        r_call += seconds
    network = load(folder / "result")
    report("gpubio coexpression, whole command", ours)
    print_stages(network.run.seconds)
    for label, times in (("R, whole script", r_whole), ("R, the blockwiseModules call alone", r_call)):
        report(f"{label}: {statistics.median(times) / statistics.median(ours):.1f} times as long", times)
    print(f"adjusted Rand index: {adjusted_rand_index(labels, network.genes['module']):.4f}")


def agreement(folder: Path, cases: int) -> None:
    random = np.random.default_rng(0)
    golub = coexpression.read_expression(coexpression.example().expression).values

    def pick(*values: Any) -> Any:
        return values[random.integers(len(values))]

    jobs = []
    for case in range(cases):
        genes = pick(30, 150, 400, 800, 1400)
        values = golub[random.choice(len(golub), genes, replace=False)]
        if case % 2:
            values = simulate_expression(genes, pick(15, 30, 80, 300), case)[0]
        values[random.random(values.shape) < pick(0, 0, 0.001, 0.01)] = np.nan
        options = {
            "power": pick(1, 2.5, 4, 6, 12),
            "network_type": pick("unsigned", "signed", "signed hybrid"),
            "tom_type": pick("signed", "unsigned"),
            "tom_denominator": pick("min", "min", "mean"),
            "correlation": pick("pearson", "pearson", "bicor"),
            "max_p_outliers": pick(1, 0.05),
            "deep_split": pick(0, 1, 2, 3, 4),
            "min_module_size": pick(5, 9, 20, 30),
            "reassign_threshold": pick(0, 1e-6, 1e-6, 0.01),
            "merge_height": pick(0.15, 0.25, 0.4),
            "pam_respects_tree": pick(True, False),
        }
        jobs.append((write_table(values, folder / f"{case}.csv"), options))
    scores = []
    for (table, options), labels in zip(jobs, run_r(folder, jobs)[0], strict=True):
        network = coexpression.build(table, progress=False, **options)
        scores.append(adjusted_rand_index(labels, network.genes["module"]))
        if scores[-1] < 1:
            print(f"case {table.stem}: adjusted Rand index {scores[-1]:.4f}; {network!r}; {options}")
    print(f"{scores.count(1)} of {cases} cases have R's modules gene for gene; the lowest index is {min(scores):.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("benchmark", choices=["race", "agreement"])
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--cases", type=int, default=200)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print(f"{host.processor_name()}, {host.usable_cores()} cores")
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.benchmark == "race":
            race(Path(scratch), arguments.repeats)
        else:
            agreement(Path(scratch), arguments.cases)
