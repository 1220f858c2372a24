"""The plots of the pages and reports.

Each plot is a plain dictionary in Plotly's format, because building Plotly's own objects would take longer than running
the twin. A "lane" is one of several plots that are stacked over the same time axis. A "course" is what a twin
calculates for a heat over time.
"""

from fedtwin_ui.figures.furnace import energy_balance, furnace_course
from fedtwin_ui.figures.ladle import ladle_course
from fedtwin_ui.figures.parts import Figure, blank

__all__ = ["Figure", "blank", "energy_balance", "furnace_course", "ladle_course"]
