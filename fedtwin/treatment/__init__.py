"""The entry points for heat treatment: `fedtwin.optimise` and `fedtwin.quench`.

These modules check what the user asks, load a plant's model or else the priors, and call the twins and the optimiser in
`fedtwin_twins.heat_treatment`.
"""
