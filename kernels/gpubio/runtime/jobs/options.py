"""The options that say where and how a job runs. None of them changes its result."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from gpubio.runtime import options
from gpubio.runtime.checks import device_spec
from gpubio.runtime.files.paths import AnyPath, as_path
from gpubio.runtime.jobs.progress import Progress, checked_progress
from gpubio.runtime.options import Without

if TYPE_CHECKING:
    from gpubio.runtime.compute.devices import Device

MOST_THREADS = 1024  # each has buffers of its own, so this bounds memory


@dataclass(frozen=True)
class JobOptions(options.Options):
    device: "str | Device" = options.option(
        "auto",
        'Where to run: "cpu", "gpu", "gpu:N" for card number N, or "gpu:all". "auto" takes a working GPU, '
        "and otherwise the CPU.",
        lambda _, value: value if hasattr(value, "spec") else device_spec(value),
    )
    threads: int | None = options.whole_number(
        None, 1, MOST_THREADS, help="The number of CPU threads. By default, all that this process may use."
    )
    progress: Progress = options.option(
        True,
        "Whether to show a progress bar. In Python it may also be a function, which gets updates and may raise "
        "gpubio.Cancelled.",
        lambda _, value: checked_progress(value),
    )
    allow_long: bool = options.flag(False, "Run even if the estimate is over an hour.", flags=("--allow-long",))
    client: Any = options.option(
        None,
        "Run on the workers of this Dask scheduler, given by its address or, in Python, as a client. "
        "``device`` and ``threads`` are then those of the workers.",
        flags=("--scheduler",),
        metavar="ADDRESS",
    )
    checkpoint: AnyPath | None = options.option(
        None,
        "A folder that keeps the finished pieces of work, so that the same call resumes a job that was killed.",
        lambda _, value: None if value is None else as_path(value),
        metavar="DIR",
    )

    @property
    def spec(self) -> str:
        """The device as a user would give it."""
        return self.device if isinstance(self.device, str) else self.device.spec


LocalJobOptions = Annotated[JobOptions, Without({"client", "checkpoint"})]
"""For work that is not split into pieces."""
