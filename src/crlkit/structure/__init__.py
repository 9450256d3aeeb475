"""Estimate a causal graph from labels, and check a given one against them."""
