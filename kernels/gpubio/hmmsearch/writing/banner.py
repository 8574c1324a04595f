"""The start of HMMER's main report, which names the program, its files and its settings."""

from gpubio.hmmsearch.method.selection import Selection
from gpubio.hmmsearch.options import CUTOFF_TAGS, DomainOptions, FilterOptions
from gpubio.hmmsearch.writing.sections import DEFAULT_WIDTH, HMMER_RELEASE, Layout, Provenance, one_line

_RULE = "#" + " -" * 36 + "\n"
_OUTPUTS = {
    "report": "output directed to file",
    "alignment": "MSA of all hits saved to file",
    "tblout": "per-seq hits tabular output",
    "domtblout": "per-dom hits tabular output",
    "pfamtblout": "pfam-style tabular hit output",
}
_THRESHOLDS = {
    "": "{} reporting threshold",
    "dom": "domain reporting threshold",
    "inc": "{} inclusion threshold",
    "incdom": "domain inclusion threshold",
}


def banner(provenance: Provenance, selection: Selection, layout: Layout) -> str:
    # Parsers take the program and its version from the first two lines.
    return (
        f"# {provenance.program.name} :: {provenance.program.purpose}\n"
        f"# HMMER {HMMER_RELEASE}; http://hmmer.org/\n"
        f"# Made by gpubio {provenance.run.gpubio_version}, not by HMMER's own program.\n"
        "# The filters are gpubio's; HMMER's library defined the domains, through pyhmmer.\n"
        f"{_RULE}{''.join(_settings(provenance, selection, layout))}{_RULE}\n"
    )


def _settings(provenance: Provenance, selection: Selection, layout: Layout) -> list[str]:
    """Return a line for each input and output, and for each setting that differs from its default."""
    command = provenance.command
    filters = FilterOptions.from_parameters(provenance.run.parameters)
    thresholds = selection.thresholds
    given = thresholds.given()
    lines: list[str] = []

    def add(label: str, value: object, wanted: object = True, width: int = 32) -> None:
        if wanted:
            lines.append(f"# {label + ':':{width}} {one_line(str(value))}\n")

    for role, label in (provenance.program.query, provenance.program.database):
        add(label, provenance.input_path(role))
    for name, label in _OUTPUTS.items():
        add(label, command.paths.get(name), name in command.paths)
    add("prefer accessions over names", "yes", layout.accessions)
    add("show alignments in output", "no", not layout.alignments)
    add("max ASCII text line length", layout.width or "unlimited", layout.width != DEFAULT_WIDTH)
    for prefix, template in _THRESHOLDS.items():
        label = template.format("profile" if selection.is_scan else "sequence")
        add(label, f"E-value <= {given.get(prefix + 'E', 0):g}", prefix + "E" in given)
        add(label, f"score >= {given.get(prefix + 'T', 0):g}", prefix + "T" in given)
    add("model-specific thresholding", f"{CUTOFF_TAGS.get(str(thresholds.cutoffs))} cutoffs", thresholds.cutoffs)
    add("Max sensitivity mode", "on [all heuristic filters off]", not filters.filters)
    if filters.filters:
        for name, stage in {"F1": "MSV", "F2": "Vit", "F3": "Fwd"}.items():
            limit = getattr(filters, name)
            add(f"{stage} filter P threshold", f"<= {limit:g}", limit != getattr(FilterOptions, name), width=29)
        add("biased composition HMM filter", "off", not filters.bias_filter)
    add("null2 bias corrections", "off", not provenance.run.parameters["null2"])
    add("sequence search space set to", f"{thresholds.Z or 0:.0f}", thresholds.Z)
    add("domain search space set to", f"{thresholds.domZ or 0:.0f}", thresholds.domZ)
    add("random number seed", "one-time arbitrary", provenance.run.seed == 0)
    add("random number seed set to", provenance.run.seed, provenance.run.seed != DomainOptions.seed)
    if selection.is_scan:
        add("multithread parallelization", f"{command.cpu} workers", command.cpu)
    else:
        add("number of worker threads", command.cpu, command.cpu is not None)
    return lines
