"""Explanations, their plots and their faithfulness metrics. Nothing here imports an estimator."""
