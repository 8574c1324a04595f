"""The Export tab."""

import functools
import shutil
from collections.abc import Callable
from pathlib import Path

from gpubio import InputError, align
from gpubio.runtime.errors import byte_size
from gpubio_widgets.apps.align.examples import Example
from gpubio_widgets.apps.align.session import TEMPORARY_BAM, Request, methylation_beside
from gpubio_widgets.apps.align.shown import Shown
from gpubio_widgets.shell.app import python_call
from gpubio_widgets.shell.downloads import Export, ExportView, table_export
from gpubio_widgets.shell.runner import Runner

LARGEST_DOWNLOAD = 200_000_000  # it passes through the kernel's and the browser's memory
FILES = {"BAM": (".bam",), "BAM index": (".bai", ".csi"), "Methylation by cytosine": (".gz",)}
TABLES = {"Summary": "summary", "MAPQ": "mapq", "Insert sizes": "insert_sizes", "Sequences": "sequences"}
TABLES["Coverage"] = "coverage"


def export_view(runner: Runner, shown: Shown) -> ExportView:
    def written(suffixes: tuple[str, ...]) -> list[Path]:
        return [path for path in shown.need_result().mapped.paths if path.suffix.lower() in suffixes]

    def lacks(label: str) -> bool:
        return shown.result is not None and label in FILES and not written(FILES[label])

    def code() -> str | None:
        return python_for(shown.result.plan.request) if shown.result else None

    def file(suffixes: tuple[str, ...]) -> Export:
        if not (paths := written(suffixes)):
            raise InputError("Only a bisulfite run has a table of methylation.")
        if not (path := paths[0]).is_file():
            raise InputError(f"{path} is no longer there. Press Run to write it again.")
        if (size := path.stat().st_size) > LARGEST_DOWNLOAD:
            raise InputError(f"At {byte_size(size)}, the file is too big to download from here. Copy it from {path}.")
        return path.name, lambda target: shutil.copyfile(path, target)

    def table(name: str) -> Export:
        return table_export(name, getattr(shown.need_result().mapped, name))

    exports: dict[str, Callable[[], Export]] = {
        **{label: functools.partial(file, suffixes) for label, suffixes in FILES.items()},
        "All statistics (zip)": lambda: ("align_result", shown.need_result().mapped.save),
        **{label: functools.partial(table, name) for label, name in TABLES.items()},
    }
    remark = "The BAM file is sorted; IGV needs its index too. "
    remark += "Methylation is in Bismark's coverage format, or for all cytosines a table that names their contexts."
    return ExportView(runner, exports, remark, code, lacks)


def python_for(request: Request) -> str:
    lines = ["from gpubio import align", ""]
    code = dict(request.code)
    for example in {given for given in request.inputs.values() if isinstance(given, Example)}:
        lines += example.code
    if request.sparse:
        bisulfite = ", bisulfite=True" * request.index_options["bisulfite"]
        code["reference"] = f"align.build_index({code['reference']}, sparse=True{bisulfite})"
    out = request.out or TEMPORARY_BAM
    written = {
        "out": out,
        "sort": True,
        "methylation": methylation_beside(out, request) if request.options["bisulfite"] else None,
    }
    data = ",\n    ".join(code.values())
    options = written | request.options | request.placement.shown_keywords()
    return "\n".join([*lines, python_call("mapped = align.map_reads", align.map_reads, data, options)])
