"""The start of HMMER's main report, which names the program, its files and its settings."""

from gpubio.hmmsearch.method.selection import Selection
from gpubio.hmmsearch.options import CUTOFF_TAGS, MATRICES, DomainOptions, FilterOptions, QueryOptions, RoundOptions
from gpubio.hmmsearch.writing.sections import DEFAULT_WIDTH, HMMER_RELEASE, Layout, Provenance, one_line

_RULE = "#" + " -" * 36 + "\n"
_OUTPUTS = {
    "report": "output directed to file",
    "alignment": "MSA of {}hits saved to file",
    "tblout": "per-seq hits tabular output",
    "domtblout": "per-dom hits tabular output",
    "pfamtblout": "pfam-style tabular hit output",
}
_FORMATS = {
    "hmmsearch": {"tformat": "targ <seqfile> format asserted"},
    "hmmscan": {"qformat": "input seqfile format asserted"},
    "phmmer": {"qformat": "query <seqfile> format asserted", "tformat": "target <seqdb> format asserted"},
}
_ROUND_FILES = {"chkhmm": ("HMM", "hmm"), "chkali": ("MSA", "sto")}
# For each option of the profiles that are built, its label and the format of its value, or the words for each choice.
_Settings = dict[str, tuple[str, str | dict[str, str]]]
_SCORING: _Settings = {
    "popen": ("gap open probability", "{:f}"),
    "pextend": ("gap extend probability", "{:f}"),
    "mx": ("subst score matrix (built-in)", {name: name.upper() for name in MATRICES}),
}
_BUILDING: _Settings = {
    "fragthresh": ("define fragments if <= x*alen", "{:.3f}"),
    "weighting": ("relative weighting scheme", {"gsc": "G/S/C", "blosum": "BLOSUM filter", "none": "none"}),
    "wid": ("frac id cutoff for BLOSUM wgts", "{:f}"),
    "effective_number": ("effective seq number scheme", {"clust": "single linkage clusters", "none": "none"}),
    "eset": ("effective seq number", "set to {:f}"),
    "ere": ("minimum rel entropy target", "{:f} bits"),
    "esigma": ("entropy target sigma parameter", "{:f} bits"),
    "eid": ("frac id cutoff for --eclust", "{:f}"),
    "prior": ("prior scheme", {"laplace": "Laplace +1", "none": "none"}),
    "EmL": ("seq length, MSV Gumbel mu fit", "{}"),
    "EmN": ("seq number, MSV Gumbel mu fit", "{}"),
    "EvL": ("seq length, Vit Gumbel mu fit", "{}"),
    "EvN": ("seq number, Vit Gumbel mu fit", "{}"),
    "EfL": ("seq length, Fwd exp tau fit", "{}"),
    "EfN": ("seq number, Fwd exp tau fit", "{}"),
    "Eft": ("tail mass for Fwd exp tau fit", "{:f}"),
}
_USUAL = QueryOptions().to_parameters() | RoundOptions().to_parameters()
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

    def add_unusual(settings: _Settings) -> None:
        for name, (label, form) in settings.items():
            if (value := provenance.run.parameters.get(name, _USUAL[name])) != _USUAL[name]:
                add(label, form.format(value) if isinstance(form, str) else form[value])

    for role, label in (provenance.program.query, provenance.program.database):
        add(label, provenance.input_path(role))
    add_unusual({"N": ("maximum iterations set to", "{}")})
    for name, label in _OUTPUTS.items():
        words = label.format("" if provenance.program.builds_profiles else "all ")
        add(words, command.paths.get(name), name in command.paths)
    for name, (kind, suffix) in _ROUND_FILES.items():
        add(f"{kind} checkpoint files output", f"{command.paths.get(name)}-<i>.{suffix}", name in command.paths)
    add("prefer accessions over names", "yes", layout.accessions)
    add("show alignments in output", "no", not layout.alignments)
    add("max ASCII text line length", layout.width or "unlimited", layout.width != DEFAULT_WIDTH)
    add_unusual(_SCORING)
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
    add_unusual(_BUILDING)
    add("null2 bias corrections", "off", not provenance.run.parameters["null2"])
    add("sequence search space set to", f"{thresholds.Z or 0:.0f}", thresholds.Z)
    add("domain search space set to", f"{thresholds.domZ or 0:.0f}", thresholds.domZ)
    add("random number seed", "one-time arbitrary", provenance.run.seed == 0)
    add("random number seed set to", provenance.run.seed, provenance.run.seed != DomainOptions.seed)
    for name, label in _FORMATS.get(provenance.program.name, _FORMATS["phmmer"]).items():
        add(label, provenance.run.parameters.get(name), name in provenance.run.parameters)
    if selection.is_scan:
        add("multithread parallelization", f"{command.cpu} workers", command.cpu)
    else:
        add("number of worker threads", command.cpu, command.cpu is not None)
    return lines
