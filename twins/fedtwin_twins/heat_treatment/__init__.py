"""Twins of heat treatment, and the optimiser that serves them all."""
