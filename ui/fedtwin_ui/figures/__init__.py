"""The plots of the pages and reports.

Each plot is a plain dictionary in Plotly's format, because building Plotly's own objects would take longer than running
the twin. A "lane" is one of several plots that are stacked over the same time axis.
"""

from fedtwin_ui.figures.common import Figure, empty_figure

__all__ = ["Figure", "empty_figure"]
