"""The comments that open the main report: who made it, and each setting that differs from its default."""

from typing import NamedTuple

from gpubio.hmmsearch.reports.sections import HMMER_RELEASE, Origin, one_line
from gpubio.hmmsearch.thresholds import CUTOFFS, Thresholds

DEFAULT_WIDTH = 120
FILTER_DEFAULTS = {"F1": 0.02, "F2": 1e-3, "F3": 1e-5}
_DEFAULT_SEED = 42

_RULE = "#" + " -" * 36 + "\n"
_OUTPUTS = {
    "report": "output directed to file",
    "alignment": "MSA of all hits saved to file",
    "tblout": "per-seq hits tabular output",
    "domtblout": "per-dom hits tabular output",
}
_THRESHOLDS = {
    "": "sequence reporting threshold",
    "dom": "domain reporting threshold",
    "inc": "sequence inclusion threshold",
    "incdom": "domain inclusion threshold",
}


class Layout(NamedTuple):
    alignments: bool
    width: int
    """0 is unlimited."""
    accessions: bool


def banner(origin: Origin, thresholds: Thresholds, layout: Layout) -> str:
    # Parsers take the program and its version from the first two lines.
    return (
        "# hmmsearch :: search profile(s) against a sequence database\n"
        f"# HMMER {HMMER_RELEASE}; http://hmmer.org/\n"
        f"# Made by gpubio {origin.run.gpubio_version}, not by HMMER's own program.\n"
        "# The filters are gpubio's; HMMER's library defined the domains, through pyhmmer.\n"
        f"{_RULE}{''.join(_settings(origin, thresholds, layout))}{_RULE}\n"
    )


def _settings(origin: Origin, thresholds: Thresholds, layout: Layout) -> list[str]:
    flags = origin.flags
    parameters = origin.run.parameters
    given = thresholds.given()
    lines: list[str] = []

    def add(label: str, value: object, wanted: object = True, width: int = 32) -> None:
        if wanted:
            lines.append(f"# {label + ':':{width}} {one_line(str(value))}\n")

    add("query HMM file", origin.path("profiles"))
    add("target sequence database", origin.path("targets"))
    for name, label in _OUTPUTS.items():
        add(label, flags.get(name), flags.get(name))
    add("prefer accessions over names", "yes", layout.accessions)
    add("show alignments in output", "no", not layout.alignments)
    add("max ASCII text line length", layout.width or "unlimited", layout.width != DEFAULT_WIDTH)
    for prefix, label in _THRESHOLDS.items():
        add(label, f"E-value <= {given.get(prefix + 'E', 0):g}", prefix + "E" in given)
        add(label, f"score >= {given.get(prefix + 'T', 0):g}", prefix + "T" in given)
    add("model-specific thresholding", f"{CUTOFFS.get(str(thresholds.cutoffs))} cutoffs", thresholds.cutoffs)
    add("Max sensitivity mode", "on [all heuristic filters off]", not parameters["filters"])
    if parameters["filters"]:
        for (name, default), stage in zip(FILTER_DEFAULTS.items(), ("MSV", "Vit", "Fwd"), strict=True):
            add(f"{stage} filter P threshold", f"<= {parameters[name]:g}", parameters[name] != default, width=29)
        add("biased composition HMM filter", "off", not parameters["bias_filter"])
    add("null2 bias corrections", "off", not parameters["null2"])
    add("sequence search space set to", f"{thresholds.Z or 0:.0f}", thresholds.Z)
    add("domain search space set to", f"{thresholds.domZ or 0:.0f}", thresholds.domZ)
    add("random number seed", "one-time arbitrary", origin.run.seed == 0)
    add("random number seed set to", origin.run.seed, origin.run.seed != _DEFAULT_SEED)
    add("number of worker threads", flags.get("cpu"), flags.get("cpu") is not None)
    return lines
