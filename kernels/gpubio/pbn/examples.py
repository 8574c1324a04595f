"""Published networks that come with the package."""

import dataclasses
from pathlib import Path

from gpubio.pbn.model import Model
from gpubio.pbn.reading import read_model
from gpubio.runtime import checks

EXAMPLES = ("cell_cycle", "leukemia")


def example(name: str = "cell_cycle") -> Model:
    """A published Boolean network, to try the analyses on.

    Args:
        name: "cell_cycle" is the mammalian cell cycle of Faure et al. (2006): 10 nodes, with the input CycD.
            "leukemia" is survival signaling in T-LGL leukemia, after Zhang et al. (2008): 60 nodes, with the inputs
            Stimuli, Stimuli2, IL15, PDGF, CD45 and TAX and the outputs Apoptosis and Proliferation.

    Returns:
        The network.
    """
    name = checks.choice("name", name, [known.replace("_", "-") for known in EXAMPLES]).replace("-", "_")
    return dataclasses.replace(read_model(Path(__file__).parent / "data" / f"{name}.bnet"), name=name)
