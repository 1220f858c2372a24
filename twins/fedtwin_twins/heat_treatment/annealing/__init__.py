"""The physics of the `recrystallisation` twin: the temperatures of an anneal, and the JMAK kinetics."""
