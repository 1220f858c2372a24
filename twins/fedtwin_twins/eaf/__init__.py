"""The electric arc furnace. docs/eaf.md describes it."""
