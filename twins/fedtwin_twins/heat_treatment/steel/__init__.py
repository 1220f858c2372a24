"""The metallurgy of low-alloy steel, and the models of the `quench` and `temper` twins that are built on it."""
