"""An experiment day by day: its outcomes and scorecards as of each, and what new data makes due."""
