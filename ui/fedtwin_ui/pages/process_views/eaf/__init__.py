"""The arc furnace's own part of its screen: in History, a past heat is shown by its energy balance."""

from typing import Final

from fedtwin_ui.pages.process_views.eaf.energy_balance import show_energy_balance

SHOW_PAST_HEAT: Final = show_energy_balance
