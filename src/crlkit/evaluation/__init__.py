"""Encode a dataset, score it and test counterfactuals."""
