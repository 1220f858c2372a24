"""Hardness: its scales, and reading it from an indentation."""
