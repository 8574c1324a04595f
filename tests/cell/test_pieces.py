"""Which models' checkpoints hold pieces of the first method."""

import json

import pytest

from gpubio import cell
from gpubio.cell import Model, Reaction, Species, Sphere
from gpubio.runtime.jobs.checkpoint import ABOUT_FILE

BALL = Sphere("ball", (0, 0, 0), 1)


def binding(diffusion=1, **space):
    species = Species("A", count=9), Species("B", count=9, diffusion=diffusion)
    return Model(species, [Reaction(("A", "B"), (), 0.01)], **space)


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (binding(), 1),
        (binding(0, walls="periodic"), 1),
        (binding(0), 2),
        (binding(regions=[BALL]), 2),
        (binding(walls="absorbing"), 2),
    ],
    ids=["box", "fixed without walls", "fixed", "sphere", "absorbing"],
)
def test_the_method_is_raised_only_where_pieces_differ(tmp_path, model, method):
    cell.simulate(model, time=0.01, dt=0.001, checkpoint=tmp_path, progress=False)
    assert json.loads((tmp_path / ABOUT_FILE).read_text()).get("method", 1) == method
