"""The physics and the learners of `quench` and `temper`."""
