"""The contents of a unit's screen, which `fedtwin_ui.pages.unit_screen` puts together.

`arc_furnace`, `ladle_furnace`, `heat_treatment_batch` and `plug_in_twin` each turn the state of one kind of twin into
the screen's advice, tiles and plot. The other modules are the screen's further views, which appear as tabs.
"""
