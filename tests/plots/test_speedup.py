import pandas as pd
import pytest

from gpubio import InputError, bench
from gpubio_widgets import plots
from tests.plots.checking import check_saving


def test_the_recorded_curves(tmp_path):
    curves = bench.recorded("epistasis")
    assert {"Epistasis", "Size, SNPs", "Time, seconds", "GPU"} <= set(
        check_saving(plots.speedup.times(curves), tmp_path)
    )
    assert "Speed-up over one thread" in check_saving(plots.speedup.speedups(curves, against="one thread"), tmp_path)


def test_the_gpus_gains_are_those_at_the_largest_size_that_all_ran(tmp_path):
    curves = bench.recorded("pbn").query("size == size.min()")
    curves = curves.assign(
        seconds=curves["contestant"].map({"baseline": 800, "one thread": 6, "all threads": 1, "GPU": 2})
    )
    both = pd.concat([curves.assign(size=5, seconds=1), curves.assign(size=70), curves.assign(size=900).head(3)])
    assert {"400×", "3.0×", "0.5×", "size 70"} <= set(check_saving(plots.speedup.gpu_gains(both), tmp_path))
    with pytest.raises(InputError, match="no size that all four"):
        plots.speedup.gpu_gains(curves.head(3))


def test_a_table_of_several_analyses_or_an_unknown_rival_is_refused():
    with pytest.raises(InputError, match="Give the curves of one analysis"):
        plots.speedup.times(bench.recorded())
    with pytest.raises(InputError, match="against is 'TPU'"):
        plots.speedup.speedups(bench.recorded("pbn"), against="TPU")
