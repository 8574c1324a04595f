"""How many published SBML models the virtual cell reads and solves rightly.

python -m benchmarks.sbml_census biomodels FOLDER_OR_ARCHIVE     # files of BioModels, against libRoadRunner
python -m benchmarks.sbml_census semantic FOLDER_OR_ARCHIVE      # the SBML Test Suite's semantic cases

Each model that does not simply pass gets a line, and the totals come last.
"""

import argparse
import contextlib
import re
import tarfile
import tempfile
import time
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gpubio import InputError, cell

RECORDS = 100
AGREEMENT = 0.01  # of each species' peak
NEGLIGIBLE = 1e-9  # of the highest peak
MOST_SECONDS = 2.0
AGREES = f"within 1% in under {MOST_SECONDS:g} s"


def reference(path: Path, duration: float) -> pd.DataFrame:
    """The amounts that libRoadRunner gives for the file, with no help from gpubio."""
    import roadrunner

    runner: Any = roadrunner.RoadRunner(str(path))
    runner.integrator.relative_tolerance = 1e-9
    runner.integrator.absolute_tolerance = 1e-14
    ids = [*runner.model.getFloatingSpeciesIds(), *runner.model.getBoundarySpeciesIds()]
    return pd.DataFrame(np.array(runner.simulate(0, duration, RECORDS + 1, ["time", *ids]))[:, 1:], columns=ids)


def agrees(found: pd.DataFrame, expected: pd.DataFrame) -> bool:
    found = found.rename(columns=lambda name: "" if name == "time" else name.removesuffix(" (species)"))
    peaks = np.nan_to_num(expected.abs().to_numpy(), posinf=0).max(axis=0)
    allowed = AGREEMENT * peaks + NEGLIGIBLE * peaks.max(initial=0)
    return bool(np.isclose(found[expected.columns], expected, rtol=0, atol=allowed, equal_nan=True).all())


def judge_model(path: Path, duration: float) -> tuple[str, str]:
    """Return a verdict on the ODE in the file's units, and any details. Reading counts towards the time."""
    started = time.perf_counter()
    with warnings.catch_warnings(record=True) as raised:
        warnings.simplefilter("always")
        found = cell.ode(path, time=duration, record_every=duration / RECORDS, units="model")
    seconds = time.perf_counter() - started
    said = " ".join(str(one.message) for one in raised)
    try:
        expected = reference(path, duration)
    except RuntimeError:
        return "solved, but libRoadRunner gives no reference", said
    if not agrees(found, expected):
        return ("differs, with a warning" if "rounding" in said else "DIFFERS IN SILENCE"), said
    return (AGREES, "") if seconds < MOST_SECONDS else ("within 1%, but slower", f"{seconds:.1f} s")


def judge_case(path: Path) -> tuple[str, str]:
    """Return a verdict on a semantic case, by its own settings and tolerances."""
    number = path.name[:5]
    lines = (path.parent / f"{number}-settings.txt").read_text().splitlines()
    settings = {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}
    model = cell.read_model(path)
    concentrations = set(re.findall(r"\w+", settings["concentration"])) & {one.name for one in model.species}
    ids = [f"[{one}]" if one in concentrations else one for one in re.findall(r"\w+", settings["variables"])]
    duration = float(settings["duration"])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        found = cell.ode(
            model, time=duration, record_every=duration / int(settings["steps"]), units="model", quantities=ids
        )
    expected = pd.read_csv(path.parent / f"{number}-results.csv", skipinitialspace=True).to_numpy(float)
    tolerances = {"rtol": float(settings["relative"]), "atol": float(settings["absolute"])}
    return (
        "passes" if np.allclose(found.to_numpy()[:, 1:], expected[:, 1:], equal_nan=True, **tolerances) else "FAILS"
    ), ""


@contextlib.contextmanager
def unpacked(source: Path) -> Iterator[Path]:
    if source.is_dir():
        yield source
        return
    with tempfile.TemporaryDirectory() as folder, tarfile.open(source) as archive:
        archive.extractall(folder, filter="data")
        yield Path(folder)


def semantic_cases(folder: Path) -> list[Path]:
    """One file for each case: that of the highest level and version."""
    files = sorted(path for path in folder.rglob("[0-9]*-sbml-l[23]v?.xml") if "semantic" in path.parts)
    return list({path.name[:5]: path for path in files}.values())


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("collection", choices=["biomodels", "semantic"])
    parser.add_argument("source", type=Path)
    parser.add_argument("--time", type=float, default=100, help="how long BioModels run, in each one's own unit")
    parser.add_argument("--every", type=int, default=1, help="take only every so many files")
    given = parser.parse_args(words)
    is_suite = given.collection == "semantic"
    verdicts: Counter[str] = Counter()
    with unpacked(given.source) as folder:
        for path in (semantic_cases(folder) if is_suite else sorted(folder.rglob("*.xml")))[:: given.every]:
            try:
                verdict, detail = judge_case(path) if is_suite else judge_model(path, given.time)
            except InputError as error:
                verdict = "refused"
                detail = str(error)
            verdicts[verdict] += 1
            if verdict not in (AGREES, "passes"):
                print(f"{path.name}: {verdict}. {detail}", flush=True)
    for verdict, count in verdicts.most_common():
        print(f"{count:5} of {verdicts.total()} ({count / verdicts.total():.1%}): {verdict}")


if __name__ == "__main__":
    main()
