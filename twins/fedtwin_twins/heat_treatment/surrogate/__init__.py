"""The model of `recipe`: regression on a table of trials, with no physics."""
