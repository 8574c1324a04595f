from .api import build, sample_tree
from .examples.golub import example
from .reading.expression import Expression, read_expression
from .result.network import Network

__all__ = ["Expression", "Network", "build", "example", "read_expression", "sample_tree"]
