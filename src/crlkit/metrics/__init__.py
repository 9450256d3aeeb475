"""Scores of codes against factors, over NumPy arrays."""
