"""The physics of `recrystallisation`."""
