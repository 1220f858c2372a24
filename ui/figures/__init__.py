"""The plots, as Plotly's plain dictionaries: building its objects would take longer than the twin does."""

from ui.figures.furnace import energy_balance, furnace_course
from ui.figures.ladle import ladle_course
from ui.figures.parts import Figure, blank

__all__ = ["Figure", "blank", "energy_balance", "furnace_course", "ladle_course"]
