"""Figures of a profile search: logos, the funnel of filters, domains along proteins, and jackhmmer's rounds."""

from gpubio_widgets.plots.hmmsearch.iterations import rounds
from gpubio_widgets.plots.hmmsearch.profiles import funnel, logo
from gpubio_widgets.plots.hmmsearch.proteins import architectures, domains
from gpubio_widgets.plots.hmmsearch.report import report_sections

__all__ = ["architectures", "domains", "funnel", "logo", "report_sections", "rounds"]
