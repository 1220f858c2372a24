"""Vickers indentations in a micrograph: a finder proposes, an outliner segments, and edges place the corners."""
