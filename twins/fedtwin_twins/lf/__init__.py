"""The two twins of the ladle furnace (LF), where liquid steel is heated and alloyed between tapping and casting.

The package `temperature` predicts the bath's temperature and advises on arcing. The package `chemistry` predicts the
steel's analysis and advises on additions. Both read a heat's events through `event_log`, and the readings of the heats
before it through `earlier_readings`.
"""
