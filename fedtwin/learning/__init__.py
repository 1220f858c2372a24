"""Learning from one plant's heats: `fit`, `evaluate`, `predict`, and the refits that a running server makes.

A new model replaces the one in use only through the *gate*, a comparison on heats that neither was fitted to.
"""
