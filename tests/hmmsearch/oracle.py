"""Hits from a plain pyhmmer search, with pyhmmer's own filters."""

import numpy as np
from pyhmmer.easel import Alphabet, DigitalSequenceBlock
from pyhmmer.plan7 import Pipeline

import gpubio
from gpubio.hmmsearch.data.hits import Found, RawHits
from gpubio.hmmsearch.method.handover import record_of
from gpubio.hmmsearch.options import Thresholds
from gpubio.hmmsearch.result import select_hits
from gpubio.runtime.compute import denormals
from gpubio.runtime.files.runs import Run

FILTERS = {"F1": 0.02, "F2": 1e-3, "F3": 1e-5, "filters": True, "bias_filter": True, "null2": True}
DEVICE = {"kind": "cpu", "name": "pyhmmer", "reason": "the oracle", "threads": 1}


def oracle_hits(hmms, sequences, *, seed=42, **options):
    """``sequences`` are pyhmmer's digital ones, and ``options`` are search's filters and thresholds."""
    hmms = list(hmms)
    sequences = list(sequences)
    amino = Alphabet.amino()
    thresholds = Thresholds(**{name: value for name, value in options.items() if name not in FILTERS})
    parameters = FILTERS | {name: value for name, value in options.items() if name in FILTERS}
    settings = {name: value for name, value in parameters.items() if name != "filters"}
    if not parameters["filters"]:
        settings |= {"F1": 1.0, "F2": 1.0, "F3": 1.0, "bias_filter": False}
    numbered = DigitalSequenceBlock(amino, [sequence.copy() for sequence in sequences])
    for index, sequence in enumerate(numbered):
        sequence.name = str(index)
    records = []
    passed = []
    for profile, hmm in enumerate(hmms):
        with denormals.flushed():  # as HMMER's programs do, and pyhmmer does not
            found = Pipeline(amino, Z=1, seed=seed, **settings).search_hmm(hmm, numbered)
        counts = found.__getstate__()["pipeline"]
        passed.append([counts[f"n_past_{stage}"] for stage in ("msv", "bias", "vit", "fwd")])
        for hit in found:
            target = sequences[int(hit.name)]
            records.append(record_of(hit, profile, int(hit.name), target.name, target.description))
    inputs = {name: {"name": name, "sha256": ""} for name in ("profiles", "targets")}
    run = Run("hmmsearch", gpubio.__version__, parameters, seed, inputs, DEVICE, {"search": 0.0})
    raw = RawHits.of(hmms, Found.from_records(records), np.array(passed), len(sequences), sum(map(len, sequences)))
    return select_hits(run, raw, thresholds)
