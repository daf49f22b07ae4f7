"""The search space of a paper strategy."""
