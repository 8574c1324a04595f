"""Every public figure refuses the wrong thing with a message."""

import pandas as pd
import pytest

from gpubio import InputError, pbn
from gpubio_widgets import plots

TAKE_A_PATH = {"logo", "network", "network_layout"}
FIGURES = [
    pytest.param(getattr(module, name), id=f"{module.__name__.rpartition('.')[2]}.{name}")
    for module in (plots.align, plots.cell, plots.coexpression, plots.epistasis, plots.hmmsearch, plots.pbn)
    for name in module.__all__
    if name != "NetworkLayout"
] + [plots.speedup.times, plots.speedup.speedups, plots.speedup.gpu_gains]


@pytest.mark.parametrize("draw", FIGURES)
def test_a_path_an_object_and_a_strange_table_are_refused(draw):
    with pytest.raises(InputError, match="liver" if draw.__name__ in TAKE_A_PATH else r"gpubio.load\('liver'\)"):
        draw("liver")
    for wrong in (object(), None, pd.DataFrame({"strange": [1]})):
        with pytest.raises(InputError):
            draw(wrong)


def test_the_message_names_what_is_taken_and_what_was_given():
    with pytest.raises(InputError, match=r"orders takes an epistasis\.Models\. It was given a pbn\.Model\."):
        plots.epistasis.orders(pbn.example())
