"""A probabilistic Boolean network, as it was read."""

from dataclasses import dataclass
from typing import NamedTuple

from gpubio.pbn.data.circuit import VARIABLE, Circuit
from gpubio.runtime.errors import counted
from gpubio.runtime.files.paths import AnyPath


class Predictor(NamedTuple):
    probability: float
    literal: int


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Nodes and their rules. Made by ``read_model``, ``example`` or ``random_network``, and never changed."""

    name: str
    nodes: tuple[str, ...]
    _circuit: Circuit
    """Variable i is node i. Add gates only to a copy."""
    _predictors: tuple[tuple[Predictor, ...], ...]
    """For each node, with positive probabilities that sum to 1. An input has none."""
    notes: tuple[str, ...] = ()
    _sha256: str = ""
    """All that a checkpoint knows the network by."""
    _perturbation: float | None = None
    _update: str | None = None
    """These two are what the file asks for, if it does: a probability, and "sync" or "async"."""
    _non_perturbed: tuple[int, ...] = ()
    _initial_levels: tuple[tuple[int, int], ...] = ()
    """Nodes, each with the 0 or 1 that the file starts it at. An input among them is fixed there."""

    @property
    def inputs(self) -> tuple[str, ...]:
        """The nodes without a rule, which keep their value unless noise flips it."""
        return tuple(node for node, predictors in zip(self.nodes, self._predictors, strict=True) if not predictors)

    @property
    def initial_levels(self) -> dict[str, int]:
        """Where the file starts its nodes, if it says. An input among them stays there, whatever the noise."""
        return {self.nodes[node]: level for node, level in self._initial_levels}

    @property
    def _fixed_inputs(self) -> dict[int, int]:
        """The initial levels that no rule changes. Some programs give an input a rule that repeats its value."""
        gates = self._circuit.gates

        def is_input(node: int) -> bool:
            return all(not p.literal & 1 and gates[p.literal >> 1] == (VARIABLE, node) for p in self._predictors[node])

        return {node: level for node, level in self._initial_levels if is_input(node)}

    def to_text(self, dialect: str = "bnet") -> str:
        """The rules as "bnet" (BoolNet's text, with probabilities if there are any) or as "assa" (ASSA-PBN, named)."""
        from gpubio.pbn.writing import model_text

        return model_text(self, dialect)

    def write(self, path: AnyPath, dialect: str = "bnet") -> None:
        """Write ``to_text`` to a file."""
        from gpubio.runtime.files import inputs, output
        from gpubio.runtime.files.output import Format

        text = self.to_text(dialect)
        is_bnet = dialect.strip().lower() == "bnet"
        form = Format("BoolNet's text", (".bnet",)) if is_bnet else Format("ASSA-PBN's text", (".pbn", ".txt"))
        output.write(path, [text], form, inputs.with_checksum(self._sha256))

    def __repr__(self) -> str:
        sizes = [(len(self.nodes), "node"), (len(self.inputs), "input"), (sum(map(len, self._predictors)), "rule")]
        return f"{self.name}: " + ", ".join(counted(*size) for size in sizes)
