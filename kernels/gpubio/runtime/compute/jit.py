"""The options of every Numba kernel.

Kernels are serial and release the GIL; ``threads.Threads`` spreads them over cores. That compiles several times
faster than ``parallel=True``, lets Cancel act between ranges, and is safe when two analyses run at once, which
aborts the process under Numba's fallback threading layer.

Numba's cache notices changes in a kernel's own file only. Here it also watches the modules that the file imports names
from, and theirs in turn if they are compiled too.
"""

import contextlib
import functools
import glob
import hashlib
import pickle
import re
import secrets
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core import event
from numba.core.runtime import rtsys

from gpubio.runtime import PACKAGE_FOLDER
from gpubio.runtime.compute import compilation

Function = TypeVar("Function", bound=Callable[..., object])


_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_REORDER_SUMS = {"reassoc", "contract", "nsz"}
_HOLDS_KERNELS = re.compile(rf"^from ({re.escape(__name__)}|numba)".encode(), re.M)
_LOADS_WITHOUT_COMPILER = numba.__version__.startswith("0.68.")  # the releases whose internals this was checked with


def kernel(function: Function) -> Function:
    """Compile with exact IEEE arithmetic."""
    return _compile(function)


def lean_kernel(function: Function) -> Function:
    """As ``kernel``, for one that allocates nothing. Not counting references to its arrays makes short loops quick."""
    return _compile(function, _nrt=False)


def summing_kernel(function: Function) -> Function:
    """Compile a kernel whose sums may be reordered, so that they can be vectorised. NaN keeps its meaning."""
    return _compile(function, fastmath=_REORDER_SUMS)


def helper(function: Function) -> Function:
    """As ``summing_kernel``, for a function that only kernels call and that allocates nothing.

    It compiles sooner, and does not count references to its arrays. Threads would contend for those counters.
    """
    return _compile(function, fastmath=_REORDER_SUMS, no_cpython_wrapper=True, _nrt=False)


def exact_helper(function: Function) -> Function:
    """As ``helper``, with exact IEEE arithmetic."""
    return _compile(function, no_cpython_wrapper=True, _nrt=False)


def inlined(function: Function) -> Function:
    """As ``exact_helper``, for a function whose values must stay in registers, such as SIMD vectors."""
    return _compile(function, no_cpython_wrapper=True, _nrt=False, forceinline=True)


def _compile(function: Function, **options: object) -> Function:
    compiled = numba.njit(**_OPTIONS, **options)(function)
    if not hasattr(compiled, "enable_caching"):  # under NUMBA_DISABLE_JIT
        return compiled
    try:
        compiled.enable_caching()
    except RuntimeError:  # no folder can be written, so each process compiles for itself
        return compiled
    cache = compiled._cache
    cache._cache_file._source_stamp = _checksum_of_sources(Path(function.__code__.co_filename))
    # A full disk or another user's cache file costs a compilation, and must not cost the run.
    cache._guard_against_spurious_io_errors = functools.partial(contextlib.suppress, OSError)
    cache._cache_file._load_index = functools.partial(_index_or_nothing, cache._cache_file._load_index)
    if _LOADS_WITHOUT_COMPILER:
        cache._cache_file.save = functools.partial(_save_under_new_name, cache._cache_file)
        cache.load_overload = functools.partial(_load_cached, cache)
    return compiled


def _index_or_nothing(load_index: Callable[[], dict[Any, str]]) -> dict[Any, str]:
    """The index that an earlier release left may name a class that has moved, and a crash may have cut it short."""
    try:
        return load_index()
    except (ImportError, AttributeError, EOFError, pickle.UnpicklingError):
        return {}


def _save_under_new_name(files: Any, key: Any, code: Any) -> None:
    """Numba numbers its files from 1, so two processes that compile at once could each get the other's code."""
    known = files._load_index()
    if not known:
        for outdated in Path(files._cache_path).glob(glob.escape(files._index_name.removesuffix("nbi")) + "*.nbc"):
            outdated.unlink(missing_ok=True)
    name = files._data_name(secrets.randbits(48))
    files._save_data(name, code)
    files._save_index(known | {key: name})


def _load_cached(cache: Any, signature: Any, context: Any) -> Any:
    """Numba would first import its whole compiler, and SciPy, which takes a tenth of a short command's time.

    Machine code needs only Numba's allocator, unless it hashes strings, which no kernel does.
    """
    rtsys.initialize(context)
    with cache._guard_against_spurious_io_errors():
        return cache._load_overload(signature, context)
    return None


@functools.cache
def _checksum_of_sources(own: Path) -> str:
    watched = {own: own.read_bytes()}
    waiting = [own]
    while waiting:
        for path in _imported_by(watched[waiting.pop()]) - watched.keys():
            watched[path] = path.read_bytes()
            if _HOLDS_KERNELS.search(watched[path]):
                waiting.append(path)
    return hashlib.sha256(b"".join(watched[path] for path in sorted(watched))).hexdigest()


@functools.cache
def _imported_by(source: bytes) -> set[Path]:
    """Imports are absolute. The name that is imported may be a module itself, and its source may be a package."""
    paths = set()
    for module, names in re.findall(r"^from gpubio\.([\w.]+) import (\([^)]*|.*)", source.decode(), re.M):
        base = PACKAGE_FOLDER.joinpath(*module.split("."))
        paths |= {base.with_suffix(".py"), base / "__init__.py"}
        paths |= {base / f"{name}.py" for name in re.findall(r"\w+", names)}
    return {path for path in paths if path.is_file()}


class _CompileListener(event.Listener):
    def on_start(self, _: event.Event) -> None:
        compilation.started()

    def on_end(self, _: event.Event) -> None:
        compilation.ended()


event.register("numba:compile", _CompileListener())
