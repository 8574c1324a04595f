"""Everything that a person sees, and no science: the apps, the plots, and the report on a saved result."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
