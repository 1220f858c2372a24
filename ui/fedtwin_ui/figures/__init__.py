"""The plots of the pages and reports.

Each plot is a plain dictionary in Plotly's format, because building Plotly's own objects would take longer than running
the twin. A "lane" is one of several plots that are stacked over the same time axis. A "course" is what a twin
calculates for a heat over time.
"""

from fedtwin_ui.figures.arc_furnace import arc_furnace_course, energy_balance
from fedtwin_ui.figures.common import Figure, empty_figure
from fedtwin_ui.figures.ladle_furnace import ladle_course

__all__ = ["Figure", "arc_furnace_course", "empty_figure", "energy_balance", "ladle_course"]
