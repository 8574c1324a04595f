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


def test_a_table_of_several_analyses_or_an_unknown_rival_is_refused():
    with pytest.raises(InputError, match="Give the curves of one analysis"):
        plots.speedup.times(bench.recorded())
    with pytest.raises(InputError, match="against is 'TPU'"):
        plots.speedup.speedups(bench.recorded("pbn"), against="TPU")
