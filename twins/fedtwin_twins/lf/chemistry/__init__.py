"""`lf-chemistry`: the analysis of the steel in a ladle furnace. docs/lf-chemistry.md describes it."""
