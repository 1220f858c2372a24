"""The model of the `recipe` twin: regression on a table of trials, with no physics."""
