"""Which regions make up a Smoldyn compartment: all that can be seen from its points, past none of its surfaces."""

import numpy as np

from gpubio.cell import validation
from gpubio.cell.parts import Release
from gpubio.cell.reading.smoldyn_regions import as_point
from gpubio.cell.reading.smoldyn_script import Ball, Compartment, Rectangle, Script
from gpubio.cell.space import Space
from gpubio.runtime.errors import InputError, quoted

NEGLIGIBLE = 0.01  # of a region


class Compartments:
    def __init__(self, script: Script, space: Space):
        self.script = script
        self.space = space
        self.samples = [self._sample(index) for index in range(len(space.names))]
        self.found: dict[str, set[int]] = {}

    def regions(self, name: str) -> set[int]:
        if name not in self.found:
            self.found[name] = self._find(name)
        return self.found[name]

    def within_boundaries(self, regions: set[int]) -> set[int]:
        """Smoldyn makes molecules only there, however far the surfaces reach."""
        low, high = self.script.corners()
        inside = {i: np.all((self.samples[i] >= low) & (self.samples[i] <= high), axis=1) for i in regions}
        return self._mostly(inside, "The space within the boundaries", "Move them so that they hold all surfaces.")

    def _sample(self, index: int) -> np.ndarray:
        box = Release("", 0, as_point(self.space.lows[index]), as_point(self.space.highs[index]))
        points = validation.trial_points(box)
        if self.space.radius[index]:
            # A thin shell may hold none of those, so add points just under its outer face.
            offsets = points[:64] - self.space.centre(index)
            offsets *= 0.99999 * self.space.radius[index] / np.linalg.norm(offsets, axis=1, keepdims=True)
            points = np.concatenate([points, self.space.centre(index) + offsets])
        return points[self.space.region_at(points) == index]

    def _find(self, name: str) -> set[int]:
        compartment = self.script.compartments[name]
        seen = {index: self._seen(compartment, points) for index, points in enumerate(self.samples)}
        regions = self._mostly(
            seen,
            f"The compartment {quoted(name)}, which is what its points can see,",
            "Add points, or build it from others with 'compartment andnot'.",
        )
        for operator, other in compartment.logic:
            operand = set(seen) - self.regions(other) if operator.endswith("not") else self.regions(other)
            results = {"equal": operand, "and": regions & operand, "or": regions | operand, "xor": regions ^ operand}
            regions = results[operator.removesuffix("not")]
        return regions

    def _seen(self, compartment: Compartment, points: np.ndarray) -> np.ndarray:
        panels: list[Rectangle | Ball] = [*self.script.rectangles, *self.script.balls]
        seen = np.zeros(len(points), bool)
        for eye in np.array(compartment.points):
            hidden = [_hides(panel, eye, points) for panel in panels if panel.surface in compartment.surfaces]
            seen |= ~np.any(hidden, axis=0)
        return seen

    def _mostly(self, inside: dict[int, np.ndarray], what: str, remedy: str) -> set[int]:
        shares = {index: flags.mean() for index, flags in inside.items() if len(flags)}
        for index, share in shares.items():
            if min(share, 1 - share) > NEGLIGIBLE:
                text = f"{what} takes in {share:.0%} of the region {quoted(self.space.names[index])}"
                raise InputError(f"{text}, and only whole regions are supported. {remedy}")
        return {index for index, share in shares.items() if share > 0.5}


def _hides(panel: Rectangle | Ball, eye: np.ndarray, points: np.ndarray) -> np.ndarray:
    rays = points - eye
    with np.errstate(divide="ignore", invalid="ignore"):
        if isinstance(panel, Rectangle):
            along = (panel.low[panel.axis] - eye[panel.axis]) / rays[:, panel.axis]
            hits = eye + along[:, None] * rays
            within = np.delete((hits >= panel.low) & (hits <= panel.high), panel.axis, 1).all(1)
            return within & (along > 0) & (along < 1)
        centre = np.array(panel.centre)
        if np.linalg.norm(eye - centre) < panel.radius:
            return np.linalg.norm(points - centre, axis=1) > panel.radius
        nearest = np.clip(rays @ (centre - eye) / (rays**2).sum(1), 0, 1)
        return np.linalg.norm(eye + nearest[:, None] * rays - centre, axis=1) < panel.radius
