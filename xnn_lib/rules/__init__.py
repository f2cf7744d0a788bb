"""Rules and scorecards as data, their Shapley values, and the searches that find rules."""
