"""Gillespie's method against libRoadRunner's, on an hour of JAK-STAT (BioModels 93) in 1 µm³.

python -m benchmarks.cell_gillespie all_cores --device gpu --repeats 3
python -m benchmarks.cell_gillespie one_core --device cpu --repeats 1

The model is read from GPUBIO_REFERENCE_DATA. libRoadRunner takes a file's amounts for molecules, and fires a reversible
reaction only at its net rate, which loses most of the noise. So it gets the same one-way reactions in molecules. It
runs a sample of the replicates, in a process for each core, and its loading of the model is not timed.
"""

import functools
import multiprocessing
import os
import re
import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.timing import measure, print_stages, run_cases
from gpubio import cell
from gpubio.runtime.compute import host
from gpubio.runtime.compute.devices import Device

REPLICATES = 10_000
SECONDS = 3600
RECORD_EVERY = 60
SAMPLE_PER_CORE = 20
READOUT = "STAT1n_star_STAT1n_star"


def jak_stat() -> cell.Model:
    return cell.read_model(Path(os.environ["GPUBIO_REFERENCE_DATA"], "cell/biomodels/BIOMD0000000093.xml.gz"), volume=1)


def in_molecules(model: cell.Model) -> str:
    """The SBML of a model of 1 µm³, with the propensities as its laws."""
    import libsbml

    document = libsbml.SBMLDocument(2, 4)
    sbml = document.createModel()
    compartment = sbml.createCompartment()
    compartment.setId("cell")
    compartment.setSize(1)
    per_nanomolar = model.molecules_per_nanomolar
    for one in model.species:
        count = one.count + one.concentration * per_nanomolar[one.name]
        species = sbml.createSpecies()
        species.setId(one.name)
        species.setCompartment("cell")
        species.setHasOnlySubstanceUnits(True)
        species.setBoundaryCondition(one.clamped)
        species.setInitialAmount(count if one.clamped else round(count))
    for number, given in enumerate(model.reactions):
        reaction = sbml.createReaction()
        reaction.setId(f"r{number}")
        reaction.setReversible(False)
        for name in given.reactants:
            reaction.createReactant().setSpecies(name)
        for name in given.products:
            reaction.createProduct().setSpecies(name)
        factors = [f"({name} - 1)" if name in given.reactants[:n] else name for n, name in enumerate(given.reactants)]
        if given.law:
            law = re.sub(r"\[(\w+)\]", lambda name: f"({name[1]} / {per_nanomolar[name[1]]})", given.law)
            factors = [f"({law})", str(per_nanomolar[(given.reactants + given.products)[0]])]
        reaction.createKineticLaw().setMath(libsbml.parseL3Formula(" * ".join([str(given.rate), *factors])))
    return libsbml.writeSBMLToString(document)


def peer_sample(sbml: str, ready: Any, seed: int) -> tuple[float, list[float]]:
    """The seconds for a sample of replicates, and the readout at the end of each."""
    import roadrunner

    runner = roadrunner.RoadRunner(sbml)
    runner.integrator = "gillespie"
    runner.integrator.variable_step_size = False
    runner.integrator.seed = seed
    ready.wait()
    ends = []
    started = time.perf_counter()
    for _ in range(SAMPLE_PER_CORE):
        runner.reset()
        ends.append(runner.simulate(0, SECONDS, SECONDS // RECORD_EVERY + 1)[f"[{READOUT}]"][-1])
    return time.perf_counter() - started, ends


def compare(device: Device, repeats: int, cores: int) -> None:
    model = jak_stat()
    options = {"time": SECONDS, "record_every": RECORD_EVERY, "device": device.spec, "threads": cores}
    work = functools.partial(cell.simulate, model, method="gillespie", progress=False, **options)
    work()
    run, ours = measure(f"{REPLICATES:,} replicates", lambda: work(replicates=REPLICATES), repeats)
    print_stages(run.run.seconds)
    ends = run.counts.query("time == @SECONDS")[READOUT]
    print(f"    {run.reactions['events'].sum():,.0f} reactions in each; ends at {ends.mean():.1f} ± {ends.sem():.1f}")
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, context.Pool(cores) as pool:
        sample = functools.partial(peer_sample, in_molecules(model), manager.Barrier(cores))
        seconds, samples = zip(*pool.map(sample, range(1, cores + 1), chunksize=1), strict=True)
    peer = REPLICATES / sum(SAMPLE_PER_CORE / each for each in seconds)
    ends = np.ravel(samples)
    print(f"libRoadRunner on {cores} cores, from {len(ends)} replicates: {peer:.1f} s, or x {peer / ours:.1f}")
    print(f"    ends at {ends.mean():.1f} ± {ends.std(ddof=1) / len(ends) ** 0.5:.1f}")


def all_cores(device: Device, repeats: int) -> None:
    compare(device, repeats, host.usable_cores())


def one_core(device: Device, repeats: int) -> None:
    compare(device, repeats, 1)


if __name__ == "__main__":
    run_cases(__doc__, all_cores, one_core)
