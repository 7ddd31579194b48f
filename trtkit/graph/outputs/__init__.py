"""Comparing the outputs of two models: tolerances, numeric differences and task metrics."""
