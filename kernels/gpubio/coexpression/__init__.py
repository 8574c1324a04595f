"""Gene co-expression networks: WGCNA's weighted networks and FastGCN's thresholded ones."""

from gpubio.coexpression.examples import example
from gpubio.coexpression.expression import Expression, read_expression
from gpubio.coexpression.network import Network
from gpubio.coexpression.pipeline import build
from gpubio.coexpression.samples import sample_tree

__all__ = ["Expression", "Network", "build", "example", "read_expression", "sample_tree"]
