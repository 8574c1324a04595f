"""The network as users hold it: reading it, looking into it, and writing it."""

import dataclasses
from typing import TYPE_CHECKING, Any

from gpubio.pbn.data.network import Network
from gpubio.pbn.reading.expressions import parse_queries
from gpubio.pbn.reading.source import read_network
from gpubio.runtime.files.paths import AnyPath

if TYPE_CHECKING:
    import pandas as pd


class Model(Network):
    """A network's nodes and rules, which never change. ``read_model``, ``example`` and ``random_network`` make one."""

    @property
    def links(self) -> "pd.DataFrame":
        """A row for each node that a rule reads: ``source``, ``target`` and ``sign``.

        The sign is "activates", "inhibits" or "either", over all of the target's rules.
        """
        import pandas as pd

        from gpubio.pbn.method.influences import signed_links

        rows = [(self.nodes[source], self.nodes[target], sign) for source, target, sign in signed_links(self)]
        return pd.DataFrame(rows, columns=["source", "target", "sign"])

    @property
    def settings(self) -> dict[str, Any]:
        """The options that the file itself sets, of ``perturbation``, ``update`` and ``non_perturbed``."""
        non_perturbed = [self.nodes[node] for node in self._non_perturbed]
        settings = {"perturbation": self._perturbation, "update": self._update, "non_perturbed": non_perturbed or None}
        return {name: value for name, value in settings.items() if value is not None}

    def nodes_in(self, query: str) -> list[str]:
        """The nodes that a query, such as "CycB & !Cdh1", reads."""
        parsed = parse_queries(self, [query])
        return [self.nodes[node] for node in parsed.circuit.support(parsed.literals)]

    def to_text(self, dialect: str = "bnet") -> str:
        """The rules as "bnet" (BoolNet's text, with probabilities if there are any) or as "assa" (ASSA-PBN, named)."""
        from gpubio.pbn import writing

        return writing.network_text(self, dialect)

    def write(self, path: AnyPath, dialect: str = "bnet") -> None:
        """Write the text of ``to_text`` to a file."""
        from gpubio.pbn import writing

        writing.write_network(self, path, dialect)


def read_model(source: Model | AnyPath) -> Model:
    """Read a Boolean network or a probabilistic one.

    The format is recognised from the content: BoolNet's text (.bnet, also written ``a = b & c, 0.5`` or
    ``a *= b and not c``), ASSA-PBN's named and table formats, or SBML-qual with levels 0 and 1. Files may be
    compressed. A name that is used but has no rule becomes an input.

    Args:
        source: The path of a file, or the rules themselves as text. A ``Model`` is returned as it is.

    Returns:
        The network, with its nodes in the order of their first definition.

    Raises:
        InputError: The file is missing or is not such a network. The message gives the line.
    """
    if isinstance(source, Model):
        return source
    network = read_network(source)
    return Model(**{field.name: getattr(network, field.name) for field in dataclasses.fields(network)})
