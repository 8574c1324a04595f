"""Speed and accuracy of the aligner, on simulated pairs of 150 bases with 0.6% errors.

python -m benchmarks.align finished tenfold finished_human plain packed bisulfite --device gpu
python -m benchmarks.align human short wheat axolotl --device gpu
python -m benchmarks.align finished command memory --device cpu

GPUBIO_CHRX names a FASTA file of bases 30,000,001 to 69,999,930 of hs37chrXtrunc.fa.gz, in Debian's smalt-examples.
The peers are minimap2 and samtools, on PATH.
"""

import contextlib
import functools
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pandas as pd
import psutil
from isal import igzip

from benchmarks.placements import accuracy, read_sam
from benchmarks.timing import measure, peak_gpu_memory, print_stages, race, run_cases
from gpubio import DataWarning, align
from gpubio.runtime.compute import host
from gpubio.runtime.compute.devices import Device

PAIRS = {"gpu": 4_000_000, "cpu": 500_000}
JUDGED_PAIRS = 100_000


def places_of(truth: pd.DataFrame) -> pd.DataFrame:
    places = {"sequence": truth["sequence"].astype(str), "strand": truth["strand"] == "-", "start": truth["position"]}
    return pd.DataFrame(places)


def print_accuracy(label: str, sam: Path, truth: pd.DataFrame) -> None:
    ours = read_sam(sam)
    right, sure, wrong = accuracy(ours, truth.set_index(ours.index))
    print(f"    {label}: {right:.2f}% right, {sure:.2f}% at MAPQ 30 or more, {wrong} of those wrong", flush=True)


def write_reads(files: list[Path], genome: Any, pairs: int, library: str | None) -> None:
    """Portions of the reads are simulated and compressed side by side. Each is a gzip member."""

    def portion(number: int) -> list[Future[bytes]]:
        count = min(PAIRS["gpu"], pairs - number * PAIRS["gpu"])
        reads = align.simulate_reads(genome, pairs=count, error=0.006, bisulfite=library, seed=2 * number)
        pack = igzip.compress if files[0].suffix == ".gz" else bytes
        return [packers.submit(pack, text) for text in (reads.reads, reads.mates)]

    with ThreadPoolExecutor(3) as simulators, ThreadPoolExecutor(host.usable_cores()) as packers:
        for texts in simulators.map(portion, range(-(-pairs // PAIRS["gpu"]))):
            for path, text in zip(files, texts, strict=True):
                with path.open("ab") as file:
                    file.write(text.result())


class Workload:
    def __init__(self, folder: str, genome: Any, pairs: int, suffix: str, library: str | None) -> None:
        self.folder = Path(folder)
        self.reads = 2 * pairs
        self.files = [self.folder / f"{mate}{suffix}" for mate in (1, 2)]
        write_reads(self.files, genome, pairs, library)
        self.judged = [self.folder / f"judged{mate}.fq" for mate in (1, 2)]
        self._known = align.simulate_reads(genome, pairs=JUDGED_PAIRS, error=0.006, bisulfite=library, seed=1)
        self._known.write(*self.judged)

    def print_accuracy(self, label: str, sam: Path) -> None:
        print_accuracy(label, sam, places_of(self._known.truth))

    def time(self, label: str, index: align.Index, device: Device, repeats: int, out: Any = os.devnull) -> None:
        options: dict[str, Any] = {"bisulfite": index.bisulfite, "device": device.spec, "progress": False}
        work = functools.partial(align.map_reads, index, *self.files, out=out, **options)
        # Replacing a file makes ext4 wait for the disk.
        mapped, seconds = measure(label, work, repeats, lambda: (self.folder / "a.bam").unlink(missing_ok=True))
        print(f"    {self.reads:,} reads, {self.reads / seconds / 1e6:.2f} million a second")
        print_stages(mapped.run.seconds)
        self.print_accuracy(
            "gpubio", align.map_reads(index, *self.judged, out=self.folder / "a.sam", **options).paths[0]
        )

    def minimap2(self, files: list[Path], out: Any) -> None:
        if not (index := self.folder / "chrX.mmi").exists():
            subprocess.run(["minimap2", "-x", "sr", "-d", index, chr_x()], check=True, capture_output=True)
        words = ["minimap2", "-ax", "sr", "-t", host.usable_cores(), "-o", out, index, *files]
        subprocess.run(list(map(str, words)), check=True, capture_output=True)


@contextlib.contextmanager
def workload(genome: Any, pairs: int, suffix: str = ".fq", library: str | None = None) -> Iterator[Workload]:
    with tempfile.TemporaryDirectory() as folder:
        yield Workload(folder, genome, pairs, suffix, library)


def chr_x() -> str:
    return os.environ["GPUBIO_CHRX"]


def finished(device: Device, repeats: int) -> None:
    """Two gzip files to a sorted, marked and indexed BAM file, as whole commands whose indexes are already built."""
    with workload(chr_x(), PAIRS[device.kind], ".fq.gz") as work:
        index = align.build_index(chr_x(), device=device.spec).save(work.folder / "index")
        work.minimap2(work.judged, os.devnull)
        threads = host.usable_cores()
        reads = " ".join(path.name for path in work.files)
        ours = [sys.executable, "-m", "gpubio", "align", index, *work.files, "--mark-duplicates", "-o", "ours.bam"]
        theirs = (
            f"minimap2 -ax sr -t {threads} chrX.mmi {reads} | samtools fixmate -u -m - - "
            f"| samtools sort -u -@ {threads} | samtools markdup -S -@ {threads} --write-index "
            "--output-fmt bam,level=1 - theirs.bam"
        )

        def run(*words: object) -> None:
            for earlier in work.folder.glob("*.bam"):  # replacing a file makes ext4 wait for the disk
                earlier.unlink()
            subprocess.run(list(map(str, words)), cwd=work.folder, check=True, capture_output=True)

        print(f"{work.reads:,} reads")
        commands = {
            "gpubio": functools.partial(run, *ours, "--device", device.spec),
            "gpubio, with 64M to sort in": functools.partial(
                run, *ours, "--device", device.spec, "--sort-memory", "64M"
            ),
            "minimap2 and samtools": functools.partial(run, "bash", "-o", "pipefail", "-c", theirs),
        }
        race(commands, repeats)


def time_finished(label: str, work: Workload, index: Path, device: Device, *flags: str) -> None:
    """Run the command of ``finished`` once, and print its pace and its peak of memory."""
    out = work.folder / "ours.bam"
    started = time.perf_counter()
    peak = 0
    with psutil.Popen(command_on(index, [*work.files, "--mark-duplicates", "-o", out, *flags], device)) as child:
        while child.poll() is None:  # the system's own figure for the peak includes the memory of this process
            peak = max(peak, child.memory_info().rss)
            time.sleep(0.02)
    seconds = time.perf_counter() - started
    assert child.returncode == 0
    out.unlink()
    pace = f"{work.reads / seconds / 1e6:.2f} million a second"
    print(f"{label}: {work.reads:,} reads in {seconds:.1f} s, {pace}, {peak / 1e9:.1f} GB", flush=True)


def tenfold(device: Device, repeats: int) -> None:
    """The job of ``finished`` with ten times the reads."""
    with workload(chr_x(), 10 * PAIRS[device.kind], ".fq.gz") as work:
        index = align.build_index(chr_x(), device=device.spec).save(work.folder / "index")
        for _ in range(repeats):
            time_finished("Whole command", work, index, device)
        time_finished("With 4G to sort in", work, index, device, "--sort-memory", "4G")


def finished_human(device: Device, repeats: int) -> None:
    """The job of ``finished`` on 3.2 Gb, from a stored index."""
    genome = align.simulate_genome(3_200_000_000)
    with workload(genome, PAIRS[device.kind], ".fq.gz") as work:
        index = align.build_index(genome, device=device.spec, progress=False).save(work.folder / "index")
        del genome
        for _ in range(repeats):
            time_finished("Whole command on 3.2 Gb", work, index, device)


def plain(device: Device, repeats: int) -> None:
    with workload(chr_x(), PAIRS[device.kind]) as work:
        work.time("FASTQ to SAM, discarded", align.build_index(chr_x(), device=device.spec), device, repeats)
        sam = work.folder / "theirs.sam"
        seconds = measure("minimap2, on the judged reads", functools.partial(work.minimap2, work.judged, sam), 1)[1]
        print(f"    {2 * JUDGED_PAIRS / seconds / 1e6:.3f} million a second")
        work.print_accuracy("minimap2", sam)


def packed(device: Device, repeats: int) -> None:
    with workload(chr_x(), PAIRS[device.kind] // 2, ".fq.gz") as work:
        index = align.build_index(chr_x(), device=device.spec)
        work.time("Two gzip files to BAM on disk", index, device, repeats, work.folder / "a.bam")


def bisulfite(device: Device, repeats: int) -> None:
    with workload(chr_x(), PAIRS[device.kind], library="directional") as work:
        work.time("Bisulfite", align.build_index(chr_x(), bisulfite=True, device=device.spec), device, repeats)


def human(device: Device, repeats: int) -> None:
    genome = align.simulate_genome(3_200_000_000)
    index, _ = measure(
        "Indexing 3.2 Gb", lambda: align.build_index(genome, device=device.spec, progress=False), repeats
    )
    print(f"    {index}")
    with workload(genome, PAIRS[device.kind] // 2) as work:
        work.time("FASTQ to SAM, discarded", index, device, repeats)


def short(device: Device, repeats: int) -> None:
    """Single 40-mers with 1% errors on 3.2 Gb, or on as many bases as GPUBIO_SHORT_BASES says."""
    genome = align.simulate_genome(int(float(os.environ.get("GPUBIO_SHORT_BASES", "3.2e9"))))
    known = align.simulate_reads(genome, pairs=JUDGED_PAIRS, length=40, error=0.01)
    truth = places_of(known.truth)[::2]
    with tempfile.TemporaryDirectory() as folder:
        reads = Path(folder, "reads.fq")
        sam = Path(folder, "a.sam")
        reads.write_bytes(known.reads)
        for label, sensitive in (("Without short seeds", False), ("By default", None)):
            index = align.build_index(genome, sensitive=sensitive, device=device.spec, progress=False)
            for turn in ("first", "second"):
                with warnings.catch_warnings(action="ignore", category=DataWarning):
                    mapped = align.map_reads(index, reads, out=sam, device=device.spec, progress=False)
                print(f"{label}, {turn} run: {mapped}")
                print_stages(mapped.run.seconds)
            print_accuracy("gpubio", sam, truth)
            del index


def far_end(bases: float, sparse: bool, device: Device) -> None:
    genome = align.simulate_genome(int(bases))

    def index_and_map() -> None:
        started = time.perf_counter()
        index = align.build_index(genome, sparse=sparse, device=device.spec, progress=False)
        print(f"{index}, in {time.perf_counter() - started:.1f} s")
        with workload(dict([list(genome.items())[-1]]), 10 * JUDGED_PAIRS) as work:
            work.time("Reads of the last chromosome", index, device, 1)

    print(f"    GPU memory at the peak: {peak_gpu_memory(index_and_map) / 1e9:.1f} GB")


def wheat(device: Device, repeats: int) -> None:
    far_end(14.5e9, False, device)


def axolotl(device: Device, repeats: int) -> None:
    far_end(32e9, True, device)


def command_on(index: Path, files: list[Any], device: Device) -> list[str]:
    return list(map(str, [sys.executable, "-m", "gpubio", "align", "--device", device.spec, index, *files]))


def command(device: Device, repeats: int) -> None:
    """Whole programs, with both indexes built."""
    with workload(chr_x(), PAIRS[device.kind]) as work:
        words = command_on(
            align.build_index(chr_x(), device=device.spec).save(work.folder / "index"), work.files, device
        )
        work.minimap2(work.judged, work.folder / "theirs.sam")
        work.print_accuracy("minimap2", work.folder / "theirs.sam")
        work.print_accuracy(
            "gpubio", align.map_reads(work.folder / "index", *work.judged, out=work.folder / "a.sam").paths[0]
        )
        ours = functools.partial(subprocess.run, [*words, "-o", os.devnull], check=True, capture_output=True)
        race(
            {f"gpubio align, {work.reads:,} reads": ours, "minimap2": lambda: work.minimap2(work.files, os.devnull)},
            repeats,
        )


def memory(device: Device, repeats: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, "-m", "gpubio", "index", chr_x(), "-o", folder], check=True)
        text = align.simulate_reads(chr_x(), pairs=100_000).reads
        for copies in (5, 50) if device.kind == "cpu" else (50, 250):
            with subprocess.Popen(
                command_on(Path(folder), ["-", "-o", os.devnull], device), stdin=subprocess.PIPE
            ) as child:
                assert child.stdin
                child.stdin.writelines(copies * [text])
                child.stdin.close()
                peak = os.wait4(child.pid, 0)[2].ru_maxrss / 1e6
            print(f"{copies * 100_000:,} reads: {peak:.2f} GB, the index included")


if __name__ == "__main__":
    run_cases(
        __doc__,
        finished,
        tenfold,
        finished_human,
        plain,
        packed,
        bisulfite,
        human,
        short,
        wheat,
        axolotl,
        command,
        memory,
    )
