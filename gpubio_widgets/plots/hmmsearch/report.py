"""The report on a saved profile search."""

from collections.abc import Iterator

from gpubio import hmmsearch
from gpubio_widgets.plots.base import Section
from gpubio_widgets.plots.base.arguments import checks_its_result
from gpubio_widgets.plots.hmmsearch.iterations import rounds
from gpubio_widgets.plots.hmmsearch.profiles import POSITIONS_PER_LINE, funnel, logo
from gpubio_widgets.plots.hmmsearch.proteins import architectures, domains, proteins_of

_LOGOS_IN_A_REPORT = 3
_QUERIES_IN_A_REPORT = 3
_HITS = {
    "target": "Target",
    "profile": "Profile",
    "evalue": "E-value",
    "score": "Score",
    "bias": "Bias",
    "reported_domains": "Domains",
    "included": "Included",
    "description": "Description",
}
_FUNNEL = {
    "profile": "Profile",
    "accession": "Accession",
    "profile_length": "Length",
    "targets": "Targets",
    "passed_msv": "Passed MSV",
    "passed_bias": "Passed bias",
    "passed_viterbi": "Passed Viterbi",
    "passed_forward": "Passed Forward",
    "reported": "Reported",
    "included": "Included",
}


@checks_its_result
def report_sections(result: hmmsearch.Hits) -> Iterator[Section]:
    """The parts of the report on a saved search."""
    yield Section(
        "Hits",
        "The reported pairs of a profile and a target, best first. Scores and biases are in bits. "
        "An included hit is one that is taken as significant.",
        table=result.table.sort_values("evalue", kind="stable")[list(_HITS)].rename(columns=_HITS),
    )
    if isinstance(result, hmmsearch.IteratedHits):
        yield Section(
            "Rounds",
            "Each round searched with a profile of what the round before had included. The rest of this report is "
            f"about each query's last round. Up to {_QUERIES_IN_A_REPORT} queries have a figure.",
            [rounds(result, query=index) for index in result.funnel.index[:_QUERIES_IN_A_REPORT]],
            result.rounds.drop(columns="query_index").rename(columns=str.capitalize),
        )
    if not result.domains.empty:
        yield Section(
            "The protein with the best domain",
            "This protein has the highest-scoring single domain, and is drawn with every profile that matches it. "
            "The table above goes by whole proteins, so another one may lead it.",
            [domains(result)],
        )
    proteins = proteins_of(result).table
    if not proteins.empty:
        yield Section(
            "Architectures",
            "An architecture is a protein's included domains in order. Of two that overlap, the higher score is kept.",
            [architectures(result)],
            proteins["architecture"].value_counts().rename_axis("Architecture").reset_index(name="Proteins"),
        )
        commonest = result.domains["profile_index"][result.domains["included"]].value_counts()
        yield Section(
            "Logos of the commonest domains",
            "These are made from the domains that were found. A tall stack is a conserved position.",
            [
                logo(result, profile=index, positions=4 * POSITIONS_PER_LINE)
                for index in commonest.index[:_LOGOS_IN_A_REPORT]
            ],
        )
    yield Section(
        "Filters",
        "Each filter turns away most of the unrelated pairs that are left. The widths are logarithmic.",
        [funnel(result)],
        result.funnel[list(_FUNNEL)].rename(columns=_FUNNEL),
    )
