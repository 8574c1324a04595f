"""MDR on the CPU against other exhaustive searches, in turns and on the same threads.

python -m benchmarks.epistasis_peers plink   needs PLINK 1.9 (Debian: plink1.9)
python -m benchmarks.epistasis_peers bitepi  needs pip install bitepi
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.timing import print_stages, race
from gpubio import epistasis, load
from gpubio.bench.inputs import simulate_study
from gpubio.runtime.compute import host

THREADS = str(host.usable_cores())


def run(*command: object) -> None:
    subprocess.run(list(map(str, command)), check=True, capture_output=True)


def plink(folder: Path, repeats: int) -> None:
    """Whole commands, on all pairs of 12,000 SNPs x 1,600 people without folds."""
    from bed_reader import to_bed

    calls, status = simulate_study(12_000, 1600)
    to_bed(folder / "study.bed", calls, {"pheno": status + 1, "sex": [1] * 1600, "chromosome": [1] * 12_000})
    ours = [Path(sys.executable).with_name("gpubio"), "epistasis", folder / "study.bed", "--out", folder / "result"]
    ours += ["--min-order", "2", "--max-order", "2", "--folds", "1", "--device", "cpu", "--threads", THREADS]
    theirs = ["plink1.9", "--bfile", folder / "study", "--fast-epistasis", "boost", "--threads", THREADS]
    contestants = {
        "gpubio epistasis, whole command": lambda: run(*ours),
        "plink1.9 --fast-epistasis boost": lambda: run(*theirs, "--out", folder / "plink"),
    }
    race(contestants, repeats)
    print_stages(load(folder / "result").run.seconds)


def bitepi(folder: Path, repeats: int) -> None:
    """All triples of 500 SNPs x 1,600 people: ours with 10 folds, BitEpi's without, and with no output to write."""
    calls, status = simulate_study(500, 1600)
    pd.DataFrame(calls.T, columns=status).add_prefix("snp", axis=0).to_csv(folder / "study.csv", index_label="snp")
    arguments = f"bitepi -p3 -i {folder / 'study.csv'} -o {folder / 'bitepi'} -t {THREADS}"
    options = {"min_order": 3, "max_order": 3, "device": "cpu", "threads": int(THREADS), "progress": False}
    contestants = {
        "epistasis.search, 10 folds": lambda: epistasis.search(calls, status=status, **options).summary,
        "BitEpi, no folds": lambda: run(
            sys.executable, "-c", f"import bitepimodule as b; exit(b.bitepi(' ', {arguments!r}))"
        ),
    }
    race(contestants, repeats)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("peer", choices=["plink", "bitepi"])
    parser.add_argument("--repeats", type=int, default=5)
    given = parser.parse_args()
    print(f"{host.processor_name()}, {THREADS} threads")
    with tempfile.TemporaryDirectory() as scratch:
        (plink if given.peer == "plink" else bitepi)(Path(scratch), given.repeats)
