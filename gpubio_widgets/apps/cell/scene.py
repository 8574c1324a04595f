"""The rotatable view of the particles."""

import itertools
from collections.abc import Mapping
from typing import Any

import k3d
import numpy as np
import pandas as pd

from gpubio import cell
from gpubio.cell.data.geometry import Space
from gpubio_widgets.apps.cell.groups import COLOURS, Group
from gpubio_widgets.shell import theme

HEIGHT = 440
OTHERS = "#c3c9d0"
CUT_SHARE = 0.25  # of the depth, along y, that a cut keeps
BOX_EDGES = np.array([(a, a | bit) for a in range(8) for bit in (1, 2, 4) if not a & bit], np.uint32)
NOWHERE = np.zeros((0, 3), np.float32)


def corners_of(model: cell.Model) -> np.ndarray:
    """The lowest and the highest, in µm."""
    space = Space(model.regions, model.bounds, model.walls)
    return np.array([space.low, space.high], float)


class Scene:
    """No name is given to k3d, which would typeset it."""

    def __init__(self) -> None:
        self.plot = k3d.plot(
            HEIGHT, antialias=0, grid_visible=False, menu_visibility=False, camera_auto_fit=False, camera_fov=30
        )
        self.plot.grid_auto_fit = False
        self.plot.camera_mode = "orbit"
        self.plot.layout.width = "100%"
        # One cloud for each colour, so that a frame changes only positions.
        self.clouds = {colour: k3d.points(NOWHERE, color=_code(colour), shader="flat") for colour in (OTHERS, *COLOURS)}
        self.plot.objects = list(self.clouds.values())
        self._outlines: list[Any] = []
        self._geometry: object = None
        self._corners = np.zeros((2, 3))

    @property
    def has_others(self) -> bool:
        """Whether particles of no group are on show."""
        return len(self.clouds[OTHERS].positions) > 0

    def show_space(self, model: cell.Model | None) -> None:
        if self._geometry == (geometry := model and (model.regions, model.bounds)):
            return
        self._geometry = geometry
        old = self._outlines
        self._outlines = [] if model is None else [_outline(region) for region in model.regions]
        self.plot.objects = [*self.clouds.values(), *self._outlines]
        self.plot.object_ids = [one.id for one in self.plot.objects]
        for outline in old:
            outline.close()
        if model is not None:
            self._corners = low, high = corners_of(model)
            centre = (low + high) / 2
            size = float(np.linalg.norm(high - low))
            self.plot.grid = [*low, *high]
            distance = 2.3 * (high - low)[[0, 2]].max() + (high - low)[1] / 2  # at which the near face fills the view
            self.plot.camera = [*centre + distance * np.array([0.15, -1, 0.15]), *centre, 0, 0, 1]
            for colour, cloud in self.clouds.items():
                cloud.point_size = size * (0.004 if colour == OTHERS else 0.007)

    def show_particles(self, frame: pd.DataFrame | None, groups: Mapping[str, Group], is_cut: bool) -> None:
        positions = NOWHERE
        colours = np.array([], str)
        if frame is not None:
            if not any(len(cloud.positions) for cloud in self.clouds.values()):
                self._list_outlines_again()
            low, high = self._corners[:, 1]
            frame = frame[(frame["y"] - (low + high) / 2).abs() <= CUT_SHARE * (high - low) / 2] if is_cut else frame
            colour_of = {name: group.colour for group in groups.values() for name in group.species}
            colours = np.array([colour_of.get(name, OTHERS) for name in frame["species"].cat.categories])
            positions = frame[["x", "y", "z"]].to_numpy(np.float32)
            colours = colours[frame["species"].cat.codes]
        for colour, cloud in self.clouds.items():
            if not np.array_equal(cloud.positions, own := positions[colours == colour]):
                cloud.positions = own

    def _list_outlines_again(self) -> None:
        """A busy page may have been told of them before they had arrived, and then k3d never draws them."""
        self.plot.object_ids = [cloud.id for cloud in self.clouds.values()]
        self.plot.object_ids = [one.id for one in self.plot.objects]


def _outline(region: cell.Box | cell.Sphere) -> Any:
    if isinstance(region, cell.Sphere):
        centre = np.array([region.centre], np.float32)
        look = {"opacity": 0.07, "mesh_detail": 12, "roughness": 1}
        return k3d.points(centre, color=_code(theme.BLUE), point_size=2 * region.radius, shader="mesh", **look)
    corners = np.array(list(itertools.product(*zip(region.low, region.high, strict=True))), np.float32)
    return k3d.lines(corners, BOX_EDGES, indices_type="segment", color=_code(OTHERS), shader="simple")


def _code(colour: str) -> int:
    return int(colour[1:], 16)
