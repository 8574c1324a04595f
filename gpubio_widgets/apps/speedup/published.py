"""What the methods' own authors reported, as history."""

from typing import NamedTuple

import ipywidgets
import pandas as pd

from gpubio_widgets.shell import markup


class Paper(NamedTuple):
    subject: str
    citation: str
    work: str
    figures: list[tuple[str, str]]


PAPERS = [
    Paper(
        "Multifactor dimensionality reduction, 2009",
        "Sinnott-Armstrong, Greene, Cancare and Moore (2009), BMC Research Notes 2:149, doi:10.1186/1756-0500-2-149",
        "All triples of 1,000 SNPs in 1,600 people.",
        [
            ("One GeForce GTX 280", "193 s"),
            ("C++ on a cluster, 150 cores", "69 s"),
            ("Their GPU workstation against Java MDR on 8 cores", "160 times as fast"),
        ],
    ),
    Paper(
        "Co-expression networks (FastGCN), 2015",
        "Liang, Zhang, Jin and Zhu (2015), PLoS ONE 10(1):e0116776, doi:10.1371/journal.pone.0116776",
        "A threshold network of 16,000 genes in 590 individuals.",
        [
            ("Tesla K20c, all genes", "8.0 s; about 80 times as fast as R on one thread"),
            ("Tesla K20c, half the genes filtered out", "2.1 s; over 63 times as fast as R on one thread"),
        ],
    ),
    Paper(
        "Probabilistic Boolean networks, 2016",
        "Mizera, Pang and Yuan (2016)",
        "Steady-state probabilities by the two-state rule.",
        [("Tesla K80 against their sequential program", "231 to 345 times as fast")],
    ),
]
HINT = (
    "History, not gpubio's results: other programs, on the hardware of their day, each against a baseline of its "
    "authors' choosing. Dividing one of these times by one of ours would mostly measure the years in between."
)


class PublishedView:
    title = "Published"

    def __init__(self) -> None:
        self.text = ipywidgets.HTML("".join(map(_account, PAPERS)))
        self.widget = markup.with_hint(HINT, self.text)

    def draw(self) -> None:
        """History does not change."""


def _account(paper: Paper) -> str:
    rows = pd.DataFrame(paper.figures, columns=["What they ran", "What they reported"])
    return "<br>" + markup.headline(paper.subject, paper.work) + markup.table(rows) + markup.hint(f"{paper.citation}.")
