"""The plots, as Plotly's plain dictionaries: building its objects would take longer than the twin does."""

from fedtwin_ui.figures.furnace import energy_balance, furnace_course
from fedtwin_ui.figures.ladle import ladle_course
from fedtwin_ui.figures.parts import Figure, blank

__all__ = ["Figure", "blank", "energy_balance", "furnace_course", "ladle_course"]
