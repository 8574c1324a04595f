from .examples import example
from .expression import Expression, read_expression
from .network import Network
from .pipeline import build
from .samples import sample_tree

__all__ = ["Expression", "Network", "build", "example", "read_expression", "sample_tree"]
