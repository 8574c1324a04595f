import os
import shutil
import subprocess
import sys

import pytest

from gpubio.runtime import PACKAGE_FOLDER
from gpubio.runtime.compute import jit

SCRIPT = """
import sys
import numpy as np
from gpubio.runtime.compute.jit import kernel

@kernel
def doubled(values):
    return 2 * values

print(doubled(np.arange(3)), sum(doubled.stats.cache_hits.values()), "numba.np.arraymath" in sys.modules)
print(doubled(np.arange(int(sys.argv[1])) / 2) if len(sys.argv) > 1 else "")
"""


@pytest.mark.skipif(not jit._LOADS_WITHOUT_COMPILER, reason="this release of Numba loads kernels in its own way")
def test_a_cached_kernel_loads_without_the_compiler_which_still_works_afterwards(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}

    def lines(*arguments):
        return subprocess.check_output([sys.executable, script, *arguments], env=environment, text=True).splitlines()

    assert lines()[0] == "[0 2 4] 0 True"
    assert lines("2") == ["[0 2 4] 1 False", "[0. 1.]"]


def test_a_change_in_any_file_that_a_kernel_inlines_invalidates_its_cache(tmp_path):
    """The kernel is in outer.py. It calls a function of middle.py, which uses a constant of either kind of module."""
    package = tmp_path / "gpubio"
    shutil.copytree(PACKAGE_FOLDER / "runtime", package / "runtime", ignore=shutil.ignore_patterns("__pycache__"))
    decorators = f"from {jit.__name__} import inlined, kernel\n"
    sources = {
        "__init__.py": "",
        "a/__init__.py": "",
        "a/cpu/__init__.py": "TENS = 10\n",
        "a/constants.py": "UNITS = 1\n",
        "a/cpu/middle.py": decorators + "from gpubio.a.constants import UNITS\nfrom gpubio.a.cpu import TENS\n"
        "@inlined\ndef total():\n    return 100 + TENS + UNITS\n",
        "a/cpu/outer.py": decorators + "from gpubio.a.cpu import middle\n"
        "@kernel\ndef answer():\n    return middle.total()\n",
    }
    for name, source in sources.items():
        (package / name).parent.mkdir(parents=True, exist_ok=True)
        (package / name).write_text(source)
    script = "from gpubio.a.cpu.outer import answer; print(answer(), sum(answer.stats.cache_hits.values()))"
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}

    def answer_and_cache_hits():
        return subprocess.check_output([sys.executable, "-B", "-c", script], env=environment, text=True).strip()

    assert answer_and_cache_hits() == "111 0"
    assert answer_and_cache_hits() == "111 1"
    for name, expected in (("a/constants.py", "112 0"), ("a/cpu/__init__.py", "122 0"), ("a/cpu/middle.py", "222 0")):
        (package / name).write_text(sources[name].replace(" 1", " 2"))
        assert answer_and_cache_hits() == expected


def test_the_cache_of_a_release_whose_classes_lay_elsewhere_is_replaced(tmp_path):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    script = tmp_path / "script.py"
    for home in ("earlier", "later"):
        module = tmp_path / f"{home}.py"
        module.write_text("import collections\nPair = collections.namedtuple('Pair', 'a b')\n")
        script.write_text(
            f"from {home} import Pair\nfrom {jit.__name__} import kernel\n"
            "@kernel\ndef total(pair):\n    return pair.a + pair.b\nprint(total(Pair(1, 2)))\n"
        )
        assert subprocess.check_output([sys.executable, "-B", script], env=environment, text=True) == "3\n"
        module.unlink()


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on the size of files")
@pytest.mark.parametrize("cache", ["has no folder", "is full"])
def test_a_cache_that_cannot_be_written_does_not_stop_a_run(tmp_path, cache):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))\n"
    (script := tmp_path / "script.py").write_text(limit * (cache == "is full") + SCRIPT)
    (blocked := tmp_path / "__pycache__").touch()
    home = blocked if cache == "has no folder" else tmp_path
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "HOME": str(home)}
    environment |= {"NUMBA_CACHE_DIR": str(home / "cache"), "XDG_CACHE_HOME": str(home / "cache")}
    assert subprocess.check_output([sys.executable, "-B", script], env=environment, text=True).startswith("[0 2 4] 0")


@pytest.mark.gpu
def test_nor_does_cupys(tmp_path):
    (blocked := tmp_path / "file").touch()
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "CUPY_CACHE_DIR": str(blocked / "cache")}
    script = "from gpubio import pbn; print(pbn.time_course(pbn.example(), device='gpu').run.device['kind'])"
    assert subprocess.check_output([sys.executable, "-c", script], env=environment, text=True) == "gpu\n"
