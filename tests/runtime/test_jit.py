import os
import subprocess
import sys

import pytest

from gpubio.runtime import jit

SCRIPT = """
import sys
import numpy as np
from gpubio.runtime.jit import kernel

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
