"""The reference of a planned run: what was given, what lies beside it, and the index that will be used."""

import contextlib
from typing import Any

from gpubio.align.api.indexing import add_short_seeds, default_index
from gpubio.align.data.genome import Genome
from gpubio.align.data.index import Index
from gpubio.align.options.reading import AltOptions
from gpubio.align.reading.beside_reference import alt_file, bwa_files, index_beside, with_alt_contigs
from gpubio.align.reading.reference import estimated_bases, read_genome
from gpubio.align.reading.stored_index import current_index_of, is_stored_index, open_while_checking
from gpubio.runtime.errors import counted
from gpubio.runtime.files import inputs
from gpubio.runtime.jobs.job import Job


def files_of(given: Any, options: AltOptions) -> inputs.Files:
    """Return the files that a reference may be read from."""
    return inputs.at(given, *bwa_files(given), index_beside(given), alt_file(given, options))


class PlannedReference:
    index: Index | None
    """The index that suits the run, or None if it has yet to be built."""

    def __init__(self, given: Any, options: AltOptions, bisulfite: bool) -> None:
        self.given = given
        self._options = options
        self._bisulfite = bisulfite
        self._alt_file = alt_file(given, options)
        self._is_built = False
        self.notes: list[str] = []
        if isinstance(given, Index):
            self.existing: Index | None = given
        elif is_stored_index(given):
            self.existing = open_while_checking(given)
        else:
            self.existing, self.notes = current_index_of(given)
        self.index = self.existing
        self._genome = None
        if not self.existing:
            return
        self.notes += self.existing.notes
        self._genome = with_alt_contigs(self.existing._genome, self._alt_file, options)
        if self.existing.bisulfite != bisulfite:
            self._set_aside(f"is {'for' if self.existing.bisulfite else 'not for'} bisulfite reads")
        elif self._genome.alt_contigs != self.existing._genome.alt_contigs:
            self._set_aside("was built with other ALT contigs")

    def _set_aside(self, reason: str) -> None:
        self.index = None
        self.notes.append(f"The index {reason}, so its seeds were made anew.")

    def estimated_bases(self) -> int:
        return int(self._genome.lengths.sum()) if self._genome else estimated_bases(self.given)

    def sound_by_the_end(self) -> contextlib.AbstractContextManager[None]:
        """A stored index is checked for damage beside the work, and this waits for the verdict."""
        return self.existing._sound_by_the_end() if self.existing else contextlib.nullcontext()

    def require_sound(self) -> None:
        if self.existing:
            self.existing._require_sound()

    def genome(self, job: Job) -> Genome:
        with job.stage("reading the reference"):
            if self.index:
                return self.index._genome
            return self._genome or with_alt_contigs(read_genome(job, self.given), self._alt_file, self._options)

    def index_for(self, job: Job, genome: Genome, are_short: bool) -> tuple[Index, list[str]]:
        """Return the index for short or for long reads, and notes. Whatever it lacks is built."""
        if self.index is None:
            self.require_sound()
            self.index = default_index(job, genome, self._bisulfite, are_short)
            self._is_built = True
        notes = []
        if genome.alt_contigs:
            notes.append(f"{genome.name} has {counted(len(genome.alt_contigs), 'ALT contig')}.")
        if not are_short:
            return self.index, notes
        added = add_short_seeds(job, self.index)
        return self.index._for_short_reads(), notes + ([] if self._is_built else added)
