"""Packed databases, a whole library of profiles, and HMMER's other programs, each beside its peer.

python -m benchmarks.hmmer packed --device gpu --repeats 3
GPUBIO_LIBRARY=Pfam.h3m python -m benchmarks.hmmer library programs --device cpu --repeats 1

The profiles and the proteins are those of the Pfam job, which benchmarks/hmmsearch.py describes. GPUBIO_LIBRARY is the
path of a library with gathering cutoffs, such as gecco 0.11's hmmer/Pfam.h3m. Without it, the Pfam job's profiles are
repeated ten times under new names. The case "programs" needs HMMER 3.4 on PATH.
"""

import functools
import io
import itertools
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pyhmmer

from benchmarks.hmmsearch import pfam_job
from benchmarks.timing import measure, print_stages, race, run_cases
from gpubio import hmmsearch
from gpubio.hmmsearch.data.sequences import Batch
from gpubio.hmmsearch.options import TargetOptions
from gpubio.hmmsearch.reading.targets import TargetReader, open_targets
from gpubio.hmmsearch.writing import packed as packing
from gpubio.runtime.compute import host
from gpubio.runtime.compute.devices import Device
from gpubio.runtime.jobs.job import Job

COPIES = {"gpu": 500, "cpu": 50}  # of the 20,000 proteins, in the packed database
# Of the Pfam job's families: one with the median number of hits, and the one at the 90th percentile.
FAMILIES = ("Rv2949c-like", "DNA_mis_repair")
PYHMMER_COMMAND = """
import sys, pyhmmer
library, targets, threads, table = sys.argv[1:]
with pyhmmer.easel.SequenceFile(targets, digital=True, alphabet=pyhmmer.easel.Alphabet.amino()) as file:
    block = file.read_block()
with pyhmmer.plan7.HMMFile(library) as hmms, open(table, "wb") as out:
    for hits in pyhmmer.hmmsearch(hmms, block, cpus=int(threads), bit_cutoffs="gathering"):
        hits.write(out, "domains", header=False)
"""


def rows_of(text: str) -> list[list[str]]:
    return [row.split() for row in text.splitlines() if row and row[0] != "#"]


def print_agreement(ours: str, theirs: str) -> None:
    rows = rows_of(ours)
    unequal = [pair for pair in itertools.zip_longest(rows, rows_of(theirs), fillvalue=[""]) if pair[0] != pair[1]]
    print(f"    {len(rows):,} rows of domains, {f'{len(unequal):,} NOT EQUAL' if unequal else 'equal'}", flush=True)
    for row in itertools.chain.from_iterable(unequal[:2]):
        print("       ", *row[:22])


def program(*words: object) -> Callable[[], object]:
    return functools.partial(subprocess.run, list(map(str, words)), check=True)


def race_commands(commands: dict[str, Callable[[], object]], repeats: int) -> None:
    """Give the CPU seconds too, which other work on the machine disturbs less."""
    spent: dict[str, list[float]] = {label: [] for label in commands}

    def run(label: str) -> None:
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        commands[label]()
        spent[label].append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)

    race({label: functools.partial(run, label) for label in commands}, repeats)
    print("    CPU seconds:", ", ".join(f"{statistics.median(each[-repeats:]):.1f}" for each in spent.values()))


def gpubio_command(device: Device, name: str, *words: object) -> Callable[[], object]:
    return program(sys.executable, "-m", "gpubio", name, "--device", device.spec, "-o", os.devnull, *words)


def write_profiles(path: Path, hmms: Sequence[Any], *, binary: bool = False) -> Path:
    with path.open("wb") as file:
        for hmm in hmms:
            hmm.write(file, binary=binary)
    return path


class Repeated(TargetReader):
    """The same proteins again and again, which spares the benchmark from writing and parsing gigabytes of FASTA."""

    def __init__(self, targets: Path, copies: int) -> None:
        super().__init__(targets.name, 0, TargetOptions())
        with open_targets(targets, TargetOptions()) as reader:
            self._batches = copies * list(reader.batches(2**30, 2**30))

    def batches(self, residues: int, most_targets: int, *, in_segments: bool = True) -> Iterator[Batch]:
        return iter(self._batches)


def packed(device: Device, repeats: int) -> None:
    """One profile against 10 million proteins, or a million on the CPU.

    pyhmmer's database holds each protein's object 500 times, so it stays in the processor's cache, which favours it.
    """
    profiles, targets = pfam_job()
    copies = COPIES[device.kind]
    with pyhmmer.easel.SequenceFile(targets, digital=True, alphabet=pyhmmer.easel.Alphabet.amino()) as file:
        block: Any = pyhmmer.easel.DigitalSequenceBlock(file.alphabet, copies * list(file))
    by_name = {hmm.name: hmm for hmm in hmmsearch.read_profiles(profiles).hmms}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with Job("cpu") as job:
            packing.write(job, Repeated(targets, copies), path := folder / "proteins.pack")
        print(database := hmmsearch.open_packed(path), flush=True)
        for family in FAMILIES:
            _race_on_open_databases(by_name[family], database, block, device, repeats, folder)
        database.release()
        one = write_profiles(folder / "one.hmm", [by_name[FAMILIES[0]]])
        command = gpubio_command(device, "hmmsearch", "--domtblout", folder / "domains", one, path)
        measure(f"{FAMILIES[0]}, the whole command", command, repeats)


def _race_on_open_databases(hmm: Any, database: Any, block: Any, device: Device, repeats: int, folder: Path) -> None:
    found: dict[str, Any] = {}

    def ours() -> None:
        found["ours"] = hmmsearch.search(hmm, database, device=device.spec, progress=False)

    def theirs() -> None:
        queries: Any = [hmm]
        (found["theirs"],) = pyhmmer.hmmsearch(queries, block, cpus=host.usable_cores(), parallel="targets")

    race({f"{hmm.name}, {hmm.M} nodes, gpubio": ours, f"pyhmmer {pyhmmer.__version__}": theirs}, repeats)
    print_stages(found["ours"].run.seconds)
    found["ours"].write_domtblout(folder / "domains")
    found["theirs"].write(table := io.BytesIO(), "domains", header=False)
    print_agreement((folder / "domains").read_text(), table.getvalue().decode())


def pack(device: Device, repeats: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        (targets := Path(folder, "million.faa")).write_bytes(50 * pfam_job()[1].read_bytes())
        measure("gpubio pack, a million proteins", program(sys.executable, "-m", "gpubio", "pack", targets), repeats)


def library_in(folder: Path) -> Path:
    if given := os.environ.get("GPUBIO_LIBRARY"):
        return Path(given)
    hmms = []
    for number, hmm in itertools.product(range(10), hmmsearch.read_profiles(pfam_job()[0]).hmms):
        hmms.append(copy := hmm.copy())
        copy.name = f"{hmm.name}_{number}"
    return write_profiles(folder / "library.h3m", hmms, binary=True)


def library(device: Device, repeats: int) -> None:
    """Annotate the 20,000 proteins with a whole library and its gathering cutoffs, as whole commands."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        inputs = library_in(folder), pfam_job()[1]
        contestants = {
            f"gpubio {command}": gpubio_command(device, command, "--cut_ga", "--domtblout", folder / command, *inputs)
            for command in ("hmmsearch", "hmmscan")
        }
        theirs = program(sys.executable, "-c", PYHMMER_COMMAND, *inputs, host.usable_cores(), folder / "pyhmmer")
        race_commands(contestants | {f"pyhmmer {pyhmmer.__version__}": theirs}, repeats)
        print_agreement((folder / "hmmsearch").read_text(), (folder / "pyhmmer").read_text())


def programs(device: Device, repeats: int) -> None:
    """HMMER's hmmscan, phmmer and jackhmmer beside ours, as whole commands. The queries are spread over the file."""
    profiles, targets = pfam_job()
    records = [b">" + record + b"\n" for record in targets.read_bytes()[1:].split(b"\n>")]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def saved(chosen: list[bytes]) -> Path:
            (path := folder / f"{len(chosen)}.faa").write_bytes(b"".join(chosen))
            return path

        shutil.copy(profiles, pressed := folder / "library.hmm")
        subprocess.run(["hmmpress", pressed], check=True, capture_output=True)
        jobs = {
            "hmmscan": (pressed, saved(records[:4000])),
            "phmmer": (saved(records[::1000]), targets),
            "jackhmmer": ("-N", 3, saved(records[::2500]), targets),
        }
        for command, arguments in jobs.items():
            words = "--cpu", host.usable_cores(), *arguments
            ours = gpubio_command(device, command, "--domtblout", folder / "ours", *words)
            theirs = program(command, "-o", os.devnull, "--domtblout", folder / "theirs", *words)
            race_commands({f"gpubio {command}": ours, f"HMMER's {command}": theirs}, repeats)
            print_agreement((folder / "ours").read_text(), (folder / "theirs").read_text())


if __name__ == "__main__":
    run_cases(__doc__, packed, pack, library, programs)
