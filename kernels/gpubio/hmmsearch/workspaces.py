"""pyhmmer's pipelines, kept from one search to the next.

A pipeline refers to itself, so only the garbage collector can free it, and that cannot see its megabytes of matrices.
"""

import contextlib
import gc
from collections.abc import Iterator, Mapping
from typing import Any

from pyhmmer.easel import Alphabet
from pyhmmer.plan7 import Pipeline

_idle: list[Pipeline] = []


@contextlib.contextmanager
def borrowed(settings: Mapping[str, Any]) -> Iterator[Pipeline]:
    try:
        pipeline = _idle.pop()
    except IndexError:
        pipeline = Pipeline(Alphabet.amino())
    for name, value in settings.items():
        setattr(pipeline, name, value)
    yield pipeline
    pipeline.clear()
    _idle.append(pipeline)


def discard() -> None:
    """Free their matrices, which never shrink."""
    _idle.clear()
    gc.collect()
