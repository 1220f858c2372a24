"""The hardness laboratory's commands: measure Vickers indentations, store the readings, and adapt the networks.

The image analysis itself is in `fedtwin_twins.hardness.vickers`. This package connects it to files and to a plant.
"""
