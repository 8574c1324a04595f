"""Speed of the profile search. A cell is one node against one residue, and GCUPS is 10⁹ cells a second.

python -m benchmarks.hmmsearch stages lengths job million --device gpu
python -m benchmarks.hmmsearch command tenfold memory --device cpu

The Pfam job is every tenth profile of gecco 0.11's hmmer/Pfam.h3m against example-data/DB.fasta.gz of Debian's
mmseqs2-examples. Put those two files in a folder, and its path in GPUBIO_PFAM_JOB.
"""

import functools
import gzip
import os
import re
import resource
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyhmmer

from benchmarks import pyhmmer_search
from benchmarks.timing import measure, print_stages, race, run_cases
from gpubio import hmmsearch
from gpubio.bench import inputs as made_up
from gpubio.hmmsearch.data.sequences import Batch, Pairs
from gpubio.hmmsearch.method.filters import FilterCascade
from gpubio.hmmsearch.options import FilterOptions, TargetOptions
from gpubio.hmmsearch.reading.targets import open_targets
from gpubio.runtime.compute import host
from gpubio.runtime.compute.devices import Device
from gpubio.runtime.jobs.job import Job


@functools.cache
def pfam_job() -> tuple[Path, Path]:
    """Return the paths of the profiles and the proteins as plain text, which is how both programs get them."""
    folder = Path(os.environ["GPUBIO_PFAM_JOB"])
    profiles = folder / "job.hmm"
    targets = folder / "job.faa"
    if not profiles.exists():
        with profiles.open("wb") as file:
            for hmm in hmmsearch.read_profiles(folder / "Pfam.h3m").hmms[::10]:
                hmm.write(file)
    targets.write_bytes(gzip.decompress((folder / "DB.fasta.gz").read_bytes()))
    return profiles, targets


def time_kernels(label: str, hmms: Sequence[Any], batch: Batch, device: Device, repeats: int) -> None:
    """Time each filter on all pairs, with the inputs already on the device."""
    with Job(device) as job:
        cascade = FilterCascade(job, hmms, FilterOptions())
        cascade.load(batch)
        longest_first = np.argsort(-batch.lengths).astype(np.int32)
        pairs = Pairs(
            np.arange(len(hmms), dtype=np.int32).repeat(len(longest_first)), np.tile(longest_first, len(hmms))
        )
        cells = sum(hmm.M for hmm in hmms) * len(batch.codes)
        rates = []

        def run(name: str) -> None:
            getattr(cascade.kernels, name)(*([cascade.targets] if name == "ssv" else [cascade.targets, pairs]))
            device.synchronise()

        for name in ("ssv", "msv", "viterbi", "forward"):
            rates.append(f"{name} {cells / measure(None, functools.partial(run, name), repeats)[1] / 1e9:,.0f}")
        print(f"{label}, GCUPS: {', '.join(rates)}", flush=True)


def stages(device: Device, repeats: int) -> None:
    profiles, targets = pfam_job()
    with open_targets(targets, TargetOptions()) as reader:
        batch = next(reader.batches(2**30, 2**30 if device.kind == "gpu" else 1000))
    time_kernels("The Pfam job", hmmsearch.read_profiles(profiles).hmms, batch, device, repeats)


def lengths(device: Device, repeats: int) -> None:
    batch = made_up.proteins(20_000 if device.kind == "gpu" else 1000)
    for nodes in (30, 100, 200, 400, 1000, 2400):
        copies = made_up.profiles(nodes, 1) * (12_000 // nodes)
        time_kernels(f"{len(copies)} profiles of {nodes} nodes", copies, batch, device, repeats)


def race_in_process(profiles: Path, targets: Path, device: Device, repeats: int, parallel: str) -> None:
    """Time both programs from the files to the two tables, with their libraries already imported."""
    found: list[hmmsearch.Hits] = []

    def ours() -> None:
        found[:] = [hits := hmmsearch.search(profiles, targets, device=device.spec, progress=False)]
        hits.write_tblout(f"{folder}/ours.tbl")
        hits.write_domtblout(f"{folder}/ours.domtbl")

    with tempfile.TemporaryDirectory() as folder:
        theirs = functools.partial(
            pyhmmer_search.search, profiles, targets, host.usable_cores(), f"{folder}/theirs", parallel
        )
        race({"gpubio": ours, f"pyhmmer {pyhmmer.__version__}": theirs}, repeats)
        print_agreement(folder)
    print_stages(found[0].run.seconds)
    costs = found[0].run.findings
    left = costs["pairs_left_to_pyhmmer"]
    print(f"    domains: {costs['domain_core_seconds']:.2f} core-seconds, {left} pairs left to pyhmmer")


def print_agreement(folder: str) -> None:
    for kind in ("tbl", "domtbl"):
        texts = (Path(folder, f"{whose}.{kind}").read_text() for whose in ("ours", "theirs"))
        ours, theirs = ([row.split() for row in text.splitlines() if row[0] != "#"] for text in texts)
        print(f"    {kind}: {len(ours):,} rows, {'equal' if ours == theirs else 'NOT EQUAL'} to pyhmmer's")


def job(device: Device, repeats: int) -> None:
    race_in_process(*pfam_job(), device, repeats, "queries")


def million(device: Device, repeats: int) -> None:
    """Search with the example's HATPase_c against the Pfam job's proteins, 50 times over."""
    with tempfile.TemporaryDirectory() as folder:
        profile = Path(folder, "one.hmm")
        targets = Path(folder, "million.faa")
        targets.write_bytes(50 * pfam_job()[1].read_bytes())
        with profile.open("wb") as file:
            next(hmm for hmm in hmmsearch.read_profiles(hmmsearch.example()[0]).hmms if hmm.name == "HATPase_c").write(
                file
            )
        race_in_process(profile, targets, device, repeats, "targets")


def command(device: Device, repeats: int) -> None:
    race_as_commands(*pfam_job(), device, repeats)


def tenfold(device: Device, repeats: int) -> None:
    """Run the Pfam job with its proteins ten times over. Each copy has names of its own, which sort its equal hits."""
    profiles, targets = pfam_job()
    with tempfile.TemporaryDirectory() as folder:
        copies = Path(folder, "tenfold.faa")
        copies.write_bytes(b"".join(re.sub(rb"(?m)^>", b">%d_" % copy, targets.read_bytes()) for copy in range(10)))
        race_as_commands(profiles, copies, device, repeats)


def race_as_commands(profiles: Path, targets: Path, device: Device, repeats: int) -> None:
    """Time both as whole commands, including their start-up."""
    inputs = [str(profiles), str(targets)]
    threads = host.usable_cores()

    def program(*words: str) -> Any:
        return functools.partial(subprocess.run, words, check=True)

    with tempfile.TemporaryDirectory() as folder:
        flags = ["--cpu", str(threads), "-o", os.devnull, "--tblout", f"{folder}/ours.tbl"]
        flags += ["--domtblout", f"{folder}/ours.domtbl", "--device", device.spec, *inputs]
        ours = program(sys.executable, "-m", "gpubio", "hmmsearch", *flags)
        theirs = program(sys.executable, pyhmmer_search.__file__, *inputs, str(threads), f"{folder}/theirs")
        race({"gpubio hmmsearch": ours, f"pyhmmer {pyhmmer.__version__}": theirs}, repeats)
        print_agreement(folder)


def memory(device: Device, repeats: int) -> None:
    """Run this case alone: the peak is that of all child processes so far."""
    text = made_up.as_fasta(made_up.proteins(100_000))
    profiles = str(hmmsearch.example()[0])
    for copies in (10, 100):
        words = [sys.executable, "-m", "gpubio", "hmmsearch", "--device", device.spec, "-o", os.devnull, profiles, "-"]
        with subprocess.Popen(words, stdin=subprocess.PIPE) as child:
            assert child.stdin
            child.stdin.writelines(copies * [text])
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6
        print(
            f"{copies * 100_000:,} proteins, {copies * len(text) / 1e9:.1f} GB: exit {child.returncode}, {peak:.2f} GB"
        )


if __name__ == "__main__":
    run_cases(__doc__, stages, lengths, job, million, command, tenfold, memory)
