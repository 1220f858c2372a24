"""The ladle furnace."""
