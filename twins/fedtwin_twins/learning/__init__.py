"""Learning that every twin shares: the two learners, intervals, scores and the gate."""
