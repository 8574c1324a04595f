"""Every figure of every app, as a function from a result to a HoloViews object.

Each analysis has a submodule, as in ``plots.pbn.probabilities(result)``. A figure needs no widgets. It shows in a
notebook, and ``save`` writes it as HTML, SVG or PNG without a browser.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
