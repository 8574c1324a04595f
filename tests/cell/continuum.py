"""The diffusion equation among faces by finite volumes, with D = 1. It shares no code with the particles."""

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from gpubio.cell import Face

INSTANT = 1e9  # µm/s


def _flows(model, source, target, width):
    """Between two neighbouring cells: the speeds at which the first one's molecules leave it, and arrive."""
    if source == target:
        return 1 / width, 1 / width
    own = model.species[0].regions or [region.name for region in model.regions]
    faces = {(face.source, face.target): face for face in model.faces}
    forth, back = (
        faces.get(way, Face("", *way, INSTANT * (way[1] in own))) for way in ((source, target), (target, source))
    )
    out, home = (face.permeability or INSTANT * face.absorbs for face in (forth, back))
    half = 2 / width  # diffusion across half a cell, in series with the face
    stays = 0 if forth.absorbs else half / (half + home)
    lost = 1 if forth.absorbs or back.absorbs else stays
    leaves = out * lost * half / (half + out * lost)
    return leaves, leaves * stays / lost


def _amounts(model, names, volumes, links, width, start, time):
    """By region, after ``time``, of an even start in one. ``links`` has both cells and the area of each face."""
    one, other, areas = (np.concatenate([links[i], links[j]]) for i, j in ((0, 1), (1, 0), (2, 2)))
    regions, numbers = np.unique(names, return_inverse=True)
    speeds = np.array([[_flows(model, source, target, width) for target in regions] for source in regions])
    leaves, arrives = speeds[numbers[one], numbers[other]].T * areas / volumes[one]
    size = len(names)
    rates = sparse.csr_array((arrives, (other, one)), (size, size)) - sparse.diags_array(np.bincount(one, leaves, size))
    ends = linalg.expm_multiply(rates * time, volumes * (names == start) / volumes[names == start].sum())
    return dict(zip(regions, np.bincount(numbers, ends), strict=True))


def among_spheres(model, start, time, cells=100):
    """They are concentric, and the first is the largest."""
    width = model.regions[0].radius / cells
    radii = width * np.arange(cells + 1)
    names = np.full(cells, "", object)
    for sphere in model.regions:
        names[radii[:-1] + width / 2 < sphere.radius] = sphere.name
    links = np.arange(cells - 1), np.arange(1, cells), radii[1:-1] ** 2
    return _amounts(model, names, np.diff(radii**3) / 3, links, width, start, time)


def _on_grid(model, start, time, width, axes):
    room = model.regions[0]
    middles = np.meshgrid(
        *(np.arange(room.low[a] + width / 2, room.high[a], width) for a in range(axes)), indexing="ij"
    )
    names, cells = np.full(middles[0].shape, "", object), np.arange(middles[0].size).reshape(middles[0].shape)
    for box in model.regions:
        names[np.all([(box.low[a] < x) & (x < box.high[a]) for a, x in enumerate(middles)], axis=0)] = box.name
    one, other = (np.concatenate([np.delete(cells, end, axis).ravel() for axis in range(axes)]) for end in (-1, 0))
    return _amounts(
        model, names.ravel(), np.full(cells.size, width), (one, other, np.ones(len(one))), width, start, time
    )


def among_boxes(model, start, time, width, axes):
    """The first fills reflecting walls, and only the first ``axes`` matter.

    An edge spoils the grid's order of accuracy, so the limit is taken from three grids (Aitken's rule).
    """
    coarse, middle, fine = (_on_grid(model, start, time, width * factor, axes) for factor in (4, 2, 1))
    last, before = ({name: b[name] - a[name] for name in fine} for a, b in ((middle, fine), (coarse, middle)))
    return {name: fine[name] + (last[name] and last[name] ** 2 / (before[name] - last[name])) for name in fine}
