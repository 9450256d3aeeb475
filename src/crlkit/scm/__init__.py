"""Structural causal models with explicit noise."""
