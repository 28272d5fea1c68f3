"""Fit the model of operators to public timings, and score it."""
